"""House rules: which crate may use which, and links in the manual."""

import re
import tomllib

import pytest

from support import ROOT, manual

PURE = {"metadata", "manifest", "scan", "snapshot", "auth", "lance", "etag"}
ALLOWED = {
    "metadata": set(),
    "manifest": set(),
    "auth": set(),
    "lance": set(),
    "etag": set(),
    "store": set(),
    "blob": set(),
    "scan": {"metadata", "manifest"},
    "snapshot": {"metadata", "manifest", "scan"},
    "objects": {"store", "blob", "etag"},
    "records": {"auth", "metadata", "store", "blob", "objects"},
    "access": {"auth", "store", "blob", "records"},
    "catalog": PURE | {"store", "blob", "objects", "records", "access", "rows", "formats", "rewrite"},
    "backup": {"store", "blob", "objects"},
    "api": {"catalog", "backup", "jobs", "auth", "metadata", "formats"},
    "rewrite": {"metadata", "manifest", "rows", "snapshot", "etag"},
    "rows": {"metadata", "manifest", "scan", "snapshot"},
    "formats": {"metadata", "manifest", "scan", "rows"},
    "jobs": PURE | {"catalog", "rows", "formats"},
}
CRATES = sorted(path.name for path in (ROOT / "crates").iterdir())
PAGES = [ROOT / "README.md", ROOT / "tests" / "README.md", *manual.PAGES]


def dependencies(folder):
    return set(tomllib.loads((folder / "Cargo.toml").read_text()).get("dependencies", {}))


@pytest.mark.parametrize("crate", CRATES)
def test_a_crate_uses_only_the_layers_below_it(crate):
    used = dependencies(ROOT / "crates" / crate)
    assert used & set(CRATES) <= ALLOWED[crate]
    assert crate in ("rows", "formats", "rewrite") or not used & {"parquet", "iceberg"}, (
        "these are slow to build"
    )
    assert crate not in PURE | {"rows", "formats"} or "tokio" not in used


@pytest.mark.parametrize("folder", [".", "bench", *(f"crates/{crate}" for crate in CRATES)])
def test_every_dependency_is_used(folder):
    source = "".join(path.read_text() for path in (ROOT / folder / "src").rglob("*.rs"))
    names = {name: name.replace("-", "_") for name in dependencies(ROOT / folder)}
    assert [name for name, word in names.items() if not re.search(rf"\b{word}::", source)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", target.read_text()), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in manual.PAGES if f"({page.relative_to(ROOT)})" not in readme] == []


# The page of clients has a heading for each engine.
@pytest.mark.parametrize("name", [page.stem for page in manual.PAGES if page.parent.name != "docs"])
def test_a_snippet_names_its_engine(name):
    snippets = [code for language, code in manual.blocks(manual.page(name)) if language in ("sql", "python")]
    assert [code for code in snippets if not re.match(r"(#|--) \w", code)] == []
