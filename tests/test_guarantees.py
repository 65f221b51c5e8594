"""tests/README.md names tests for each promise of docs/design/guarantees.md, and only tests that exist."""

import re

from support import ROOT, manual

LISTED = (ROOT / "tests" / "README.md").read_text()


def test_every_cited_test_exists():
    files = [*ROOT.glob("tests/test_*.py"), *ROOT.glob("crates/*/tests/**/*.rs")]
    known = {file.name for file in files}
    known.update(name for file in files for name in re.findall(r"(?:def|fn) (\w+)", file.read_text()))
    cited = set(re.findall(r"`(\w+\.(?:py|rs)|(?:[a-z0-9]+_){3}\w+)`", LISTED))
    assert len(cited) > 30
    assert cited - known == set()


def test_every_promise_has_its_tests():
    promises = set(re.findall(r"^## (.*)", manual.page("guarantees"), re.MULTILINE))
    assert promises - set(re.findall(r"^### (.*)", LISTED, re.MULTILINE)) == {"What an answer means"}
