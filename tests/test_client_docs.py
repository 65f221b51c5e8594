"""The snippets of docs/clients.md, run as they are printed."""

import re

import duckdb

from support import ROOT, duck


def test_every_snippet_writes_to_one_table(start_server, spark, monkeypatch):
    for name, value in start_server().access.env().items():
        monkeypatch.setenv(name, value)
    # Nothing is downloaded: Spark joins the session that has its jars, and DuckDB gets its extensions here.
    db = duck.with_extensions()
    monkeypatch.setattr(duckdb, "connect", lambda: db)

    scope = {}
    for snippet in re.findall(r"```python\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL):
        exec(snippet, scope)

    assert sorted(scope["visits"]["writer"]) == ["ClickHouse", "DuckDB", "PyIceberg", "Spark"]
