"""PyIceberg, behind the interface of `engines`."""

from collections.abc import Sequence
from string import Template
from typing import Any

from support import iceberg
from support.access import Access
from support.random_sql import cached_io, calls
from support.random_sql.engines import Matches, Row, plain_rows
from support.random_sql.filters import Filter
from support.random_sql.schema import Kind, List, Map, Shape, Struct


def _empty_as_null(value: Any, kind: Kind) -> Any:
    """PyIceberg reads a null list or map of structs as empty, unless the file lacks the column."""
    match kind:
        case List(Struct()) | Map(Struct()):
            return value or None
        case Struct(fields) if value:
            return {name: _empty_as_null(it, fields.get(name, "long")) for name, it in value.items()}
    return value


class PyIcebergEngine:
    def __init__(self, access: Access) -> None:
        self._catalog = iceberg.catalog(access, properties=cached_io.properties(access))

    def execute(self, table: str, text: str) -> None:
        loaded = {} if text.startswith("create(") else {"t": self._catalog.load_table(table)}
        exec(Template(text).substitute(t=table), calls.scope() | loaded | {"catalog": self._catalog})

    def rows(self, table: str, shape: Shape) -> list[Row]:
        found = plain_rows(self._catalog.load_table(table).scan().to_arrow(), shape)
        return [_empty_as_null(row, Struct(shape.columns)) for row in found]

    def matches(self, table: str, filters: Sequence[Filter]) -> Matches:
        loaded = self._catalog.load_table(table)
        scans = (loaded.scan(calls.predicate(it), selected_fields=("id",)) for it in filters)
        return {at: scan.to_arrow()["id"].to_pylist() for at, scan in enumerate(scans)}
