"""PyIceberg, behind the interface of `engines`."""

from collections.abc import Sequence
from string import Template

from support import iceberg
from support.access import Access
from support.random_sql import cached_io, calls
from support.random_sql.engines import Matches, Row, plain_rows
from support.random_sql.filters import Filter
from support.random_sql.schema import Shape


class PyIcebergEngine:
    def __init__(self, access: Access) -> None:
        self._catalog = iceberg.catalog(access, properties=cached_io.properties(access))

    def execute(self, table: str, text: str) -> None:
        loaded = {} if text.startswith("create(") else {"t": self._catalog.load_table(table)}
        exec(Template(text).substitute(t=table), calls.scope() | loaded | {"catalog": self._catalog})

    def rows(self, table: str, shape: Shape) -> list[Row]:
        return plain_rows(self._catalog.load_table(table).scan().to_arrow(), shape)

    def matches(self, table: str, filters: Sequence[Filter]) -> Matches:
        loaded = self._catalog.load_table(table)
        scans = (loaded.scan(calls.predicate(it), selected_fields=("id",)) for it in filters)
        return {at: scan.to_arrow()["id"].to_pylist() for at, scan in enumerate(scans)}
