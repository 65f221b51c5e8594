"""docs/guarantees.md cites only tests that exist."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_every_cited_test_exists():
    files = [*ROOT.glob("tests/test_*.py"), *ROOT.glob("crates/*/tests/**/*.rs")]
    known = {file.name for file in files}
    known.update(name for file in files for name in re.findall(r"(?:def|fn) (\w+)", file.read_text()))
    cited = set(
        re.findall(r"`(\w+\.(?:py|rs)|(?:[a-z0-9]+_){3}\w+)`", (ROOT / "docs/guarantees.md").read_text())
    )
    assert len(cited) > 30
    assert cited - known == set()
