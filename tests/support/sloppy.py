"""Plain tables on disk, and the ways in which other writers get their bookkeeping wrong."""

import json
from collections.abc import Callable
from pathlib import Path

import fastavro
from pyiceberg.catalog.sql import SqlCatalog

from support.commits import Json
from support.moving import local


def sql_catalog(folder: Path, uri: str = "", name: str = "old") -> SqlCatalog:
    """PyIceberg's SQL catalog, with its files in `folder`/warehouse."""
    folder.mkdir(exist_ok=True)
    return SqlCatalog(
        name, uri=uri or f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}/warehouse"
    )


def edit_avro(path: str, change: Callable[[Json], None]) -> None:
    with local(path).open("rb") as file:
        reader = fastavro.reader(file)
        header, records = dict(reader.metadata), list(reader)
    for record in records:
        assert isinstance(record, dict)
        change(record)
    schema, _ = json.loads(header.pop("avro.schema")), header.pop("avro.codec", None)
    with local(path).open("wb") as file:
        fastavro.writer(file, schema, records, metadata=header)


def edit_json(path: str, change: Callable[[Json], object]) -> None:
    document = json.loads(local(path).read_text())
    change(document)
    local(path).write_text(json.dumps(document))
