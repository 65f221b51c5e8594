"""One table as Spark, DuckDB, PyIceberg and ClickHouse read it."""

from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import Table

from support import files
from support.clickhouse import ClickHouse
from support.iceberg import assert_whole
from support.maintenance import maintain
from support.server import Server
from support.spark import Spark

MERGE_ON_READ = "'write.delete.mode'='merge-on-read', 'write.update.mode'='merge-on-read'"


class Lake:
    """The table `t` of one namespace, in every engine."""

    def __init__(
        self,
        server: Server,
        namespace: str,
        spark: Spark,
        duckdb: DuckDBPyConnection,
        catalog: RestCatalog,
        clickhouse: ClickHouse,
    ) -> None:
        self.server, self.spark, self.duckdb = server, spark, duckdb
        self.catalog, self.clickhouse = catalog, clickhouse
        self.name = f"{namespace}.t"
        self.in_spark = f"{spark.add_catalog(server.access)}.{self.name}"
        self.in_duckdb, self.in_clickhouse = f"lake.{self.name}", clickhouse.table(namespace)

    def load(self) -> Table:
        table: Table = self.catalog.load_table(self.name)
        return table

    def load_in_java(self) -> Any:
        """The table as an object of Apache's Java library, in Spark's JVM."""
        session: Any = self.spark.session
        utilities = session._jvm.org.apache.iceberg.spark.Spark3Util
        return utilities.loadIcebergTable(session._jsparkSession, self.in_spark)

    def delete_by_equality(self, column: str, field_id: int, keys: pa.Array) -> None:
        field = pa.field(column, keys.type, metadata={"PARQUET:field_id": str(field_id)})
        self.commit_deletes(pa.table([keys], pa.schema([field])), field_id)

    def commit_deletes(self, rows: pa.Table, key: int | None = None) -> None:
        """Commits a delete file with Java's library: by equality in the field `key`, or else by position."""
        session: Any = self.spark.session
        table, body = self.load_in_java(), files.parquet(rows)
        table.refresh()
        file = session._jvm.org.apache.iceberg.FileMetadata.deleteFileBuilder(table.spec())
        ids = session.sparkContext._gateway.new_array(session._jvm.int, 1)
        ids[0] = key or 0
        file = (file.ofEqualityDeletes(ids) if key else file.ofPositionDeletes()).withRecordCount(len(rows))
        file = file.withPath(files.upload(self.load(), body)).withFileSizeInBytes(len(body))
        table.newRowDelta().addDeletes(file.build()).commit()

    def run(self, *statements: str) -> None:
        """Runs statements in Spark, with `$t` for the table."""
        for statement in statements:
            self.spark.sql(statement.replace("$t", self.in_spark))

    def read(self, engine: str, columns: str, snapshot: int | None = None) -> list[str]:
        """The rows as text, so that NaN equals NaN and the two zeros differ."""
        if engine == "spark":
            past = f" VERSION AS OF {snapshot}" if snapshot else ""
            found = self.spark.sql(f"SELECT {columns} FROM {self.in_spark}{past}")
        elif engine == "duckdb":
            past = f" AT (VERSION => {snapshot})" if snapshot else ""
            query = self.duckdb.execute(f"SELECT {columns} FROM {self.in_duckdb}{past}")
            found = query.to_arrow_table().to_pylist()
        elif engine == "clickhouse":
            past = f" SETTINGS iceberg_snapshot_id = {snapshot}" if snapshot else ""
            found = self.clickhouse.sql(f"SELECT {columns} FROM {self.in_clickhouse}{past}")
        else:
            found = self.load().scan(snapshot_id=snapshot).to_arrow().to_pylist()
        return sorted(map(repr, found))

    def assert_unchanged_by_maintenance(self, count: int, **columns: str) -> dict[str, tuple[int, int]]:
        """Compacts, then expires all that can go. `columns` names the engines, and what each reads."""

        def read(snapshot: int | None = None) -> dict[str, list[str]]:
            return {engine: self.read(engine, wanted, snapshot) for engine, wanted in columns.items()}

        def read_history() -> list[list[str]]:
            readers = [(it, wanted if it == "clickhouse" else "*") for it, wanted in columns.items()]
            return [self.read(*reader, it.snapshot_id) for it in table.snapshots() for reader in readers]

        def named() -> dict[str, int]:
            return {name: ref.snapshot_id for name, ref in self.load().refs().items() if name != "main"}

        table, now = self.load(), read()
        assert {engine: len(found) for engine, found in now.items()} == dict.fromkeys(columns, count)
        refs = named()
        kept = set(refs.values())
        past, history = {snapshot: read(snapshot) for snapshot in kept}, read_history()

        counts = maintain(self.server, self.name)
        assert counts["data files"][1] < counts["data files"][0] and counts["delete files"][1] == 0
        assert (read(), read_history()) == (now, history)

        assert maintain(self.server, self.name, "--older-than", "0s")["snapshots"][1] == len(kept) + 1
        assert (read(), {snapshot: read(snapshot) for snapshot in kept}) == (now, past)
        assert named() == refs
        assert_whole(self.server.access, self.name)
        return counts
