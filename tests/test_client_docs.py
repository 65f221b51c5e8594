"""The snippets of docs/clients.md, run as they are printed."""

import duckdb

from support import duck, manual

SECTIONS = ["Connecting", "PyIceberg", "DuckDB", "Spark", "ClickHouse", "Polars"]
SECTIONS += ["Planning on the server", "Lance"]


def test_every_snippet_writes_to_one_table(start_server, spark, monkeypatch):
    for name, value in start_server().access.env().items():
        monkeypatch.setenv(name, value)
    # Nothing is downloaded: Spark joins the session that has its jars, and DuckDB gets its extensions here.
    db = duck.with_extensions()
    monkeypatch.setattr(duckdb, "connect", lambda: db)

    scope = {}
    for heading in SECTIONS:
        [snippet] = manual.snippets(manual.section("clients", heading), "python")
        exec(snippet, scope)

    assert sorted(scope["visits"]["writer"]) == ["ClickHouse", "DuckDB", "Polars", "PyIceberg", "Spark"]
    assert scope["planned"]["writer"].to_pylist() == ["Spark"]
    assert scope["vectors"].to_arrow()["writer"].to_pylist() == ["PyIceberg"]
