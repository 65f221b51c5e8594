"""The manual's text, for tests that hold it to the product."""

import re

from support import ROOT


def section(page: str, heading: str) -> str:
    """What stands under a heading of docs/PAGE.md, its subsections included."""
    text = (ROOT / "docs" / f"{page}.md").read_text()
    start = re.search(rf"^(#+) {re.escape(heading)}\n", text, re.MULTILINE)
    assert start, f"{page}.md has no heading {heading!r}"
    return re.split(rf"^#{{1,{len(start[1])}}} ", text[start.end() :], flags=re.MULTILINE)[0]


def snippets(text: str, language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
