"""The interface of an engine, and those that speak SQL. None is left to look for storage on AWS."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from string import Template
from typing import Any, Protocol

import duckdb
import pyarrow as pa

from support import duck
from support.access import Access
from support.clickhouse import ClickHouse
from support.random_sql.filters import Filter
from support.random_sql.schema import Shape
from support.random_sql.sql import COUNT, ClickHouseSql, DuckDbSql, SparkSql, Sql
from support.random_sql.values import plain
from support.spark import Spark

Row = dict[str, Any]
# The ids that each filter selects, by the filter's number. Under `COUNT` is the number of all rows.
Matches = dict[int, list[int]]


class Engine(Protocol):
    def execute(self, table: str, text: str) -> None: ...
    def rows(self, table: str, shape: Shape) -> list[Row]: ...
    def matches(self, table: str, filters: Sequence[Filter]) -> Matches: ...


def plain_rows(found: pa.Table, shape: Shape) -> list[Row]:
    return [
        {n: plain(it, shape.columns.get(n, "long")) for n, it in row.items()} for row in found.to_pylist()
    ]


class SqlEngine(ABC):
    sql: Sql

    @abstractmethod
    def query(self, table: str, text: str) -> pa.Table: ...

    def execute(self, table: str, text: str) -> None:
        self.query(table, text)

    def rows(self, table: str, shape: Shape) -> list[Row]:
        return plain_rows(self.query(table, self.sql.rows(shape)), shape)

    def matches(self, table: str, filters: Sequence[Filter]) -> Matches:
        found = [tuple(row.values()) for row in self.query(table, self.sql.matches(filters)).to_pylist()]
        return {at: [it for question, it in found if question == at] for at in (COUNT, *range(len(filters)))}


class DuckDbEngine(SqlEngine):
    sql = DuckDbSql()

    def __init__(self, access: Access) -> None:
        self._access = access
        self._connect()

    def _connect(self) -> None:
        self._db = duck.connect_among_writers(self._access)
        self._db.execute("SET threads = 1; SET GLOBAL unsafe_iceberg_ignore_sort_order = true")
        self._db.execute("SET GLOBAL ignore_target_file_size_for_partitioned_tables = true")
        # No file is ever overwritten, so none need be asked for twice.
        self._db.execute(
            "SET enable_http_metadata_cache = true; SET validate_external_file_cache = 'NO_VALIDATION'"
        )

    def query(self, table: str, text: str) -> pa.Table:
        try:
            # Some errors leave a transaction open, so each statement has a connection of its own.
            with self._db.cursor() as cursor:
                return cursor.execute(Template(text).substitute(t=f"lake.{table}")).to_arrow_table()
        except duckdb.Error as error:
            # After such an error the database answers nothing more.
            if isinstance(error, duckdb.FatalException) or "INTERNAL" in str(error):
                self._connect()
            raise


class ClickHouseEngine(SqlEngine):
    sql = ClickHouseSql()

    def __init__(self, access: Access) -> None:
        self._session = ClickHouse(access)
        self._session.sql(
            "SET max_threads = 1, s3_retry_attempts = 1, output_format_arrow_string_as_string = 0"
        )

    def query(self, table: str, text: str) -> pa.Table:
        return self._session.arrow(Template(text).substitute(t=self._session.table(*table.split("."))))


class SparkEngine(SqlEngine):
    sql = SparkSql()

    def __init__(self, spark: Spark, access: Access, properties: dict[str, str]) -> None:
        self._session = spark.session
        storage = {"s3.endpoint": access.url, "client.region": access.region}
        self._catalog = spark.add_catalog(access, properties=storage | properties)

    def execute(self, table: str, text: str) -> None:
        self._frame(table, text)

    def query(self, table: str, text: str) -> pa.Table:
        return self._frame(table, text).toArrow()

    def _frame(self, table: str, text: str) -> Any:
        return self._session.sql(
            Template(text).substitute(t=f"{self._catalog}.{table}", catalog=self._catalog)
        )
