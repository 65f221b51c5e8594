"""The manual's text, for tests that hold it to the product."""

import re

from support import ROOT

PAGES = sorted((ROOT / "docs").rglob("*.md"))


def page(name: str) -> str:
    """The text of NAME.md, in whichever folder of docs/ it is."""
    [path] = [path for path in PAGES if path.stem == name]
    return path.read_text()


def section(name: str, heading: str) -> str:
    """What stands under a heading of a page, its subsections included."""
    text = page(name)
    start = re.search(rf"^(#+) {re.escape(heading)}\n", text, re.MULTILINE)
    assert start, f"{name}.md has no heading {heading!r}"
    rest = text[start.end() :]
    # A comment in a snippet looks like a heading.
    marks = re.finditer(rf"```.*?```|^#{{1,{len(start[1])}}} ", rest, re.MULTILINE | re.DOTALL)
    return rest[: next((mark.start() for mark in marks if mark[0].startswith("#")), None)]


def blocks(text: str) -> list[tuple[str, str]]:
    """The language and the code of each snippet."""
    return re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL)


def snippets(text: str, language: str) -> list[str]:
    return [code for its_language, code in blocks(text) if its_language == language]
