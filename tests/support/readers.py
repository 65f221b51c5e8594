"""Five engines on one server."""

from contextlib import closing

from support import duck, iceberg
from support.access import Access
from support.clickhouse import ClickHouse
from support.spark import Spark
from support.trino import Trino


class Readers:
    def __init__(self, access: Access, spark: Spark, trino: Trino) -> None:
        self.access, self.spark, self.trino = access, spark, trino
        self.in_spark, self.in_trino = spark.add_catalog(access), trino.add_catalog(access)

    def read(self, table: str, columns: str, snapshot: int | None = None) -> dict[str, list[tuple[str, ...]]]:
        """The sorted rows, as text, by engine. `columns` are plain names."""
        forms = [
            " VERSION AS OF {}",
            " FOR VERSION AS OF {}",
            " AT (VERSION => {})",
            " SETTINGS iceberg_snapshot_id = {}",
        ]
        past = [form.format(snapshot) if snapshot else "" for form in forms]
        names, select = [it.strip() for it in columns.split(",")], f"SELECT {columns} FROM"
        self.spark.sql(f"REFRESH TABLE {self.in_spark}.{table}")
        scan = (
            iceberg.catalog(self.access)
            .load_table(table)
            .scan(selected_fields=tuple(names), snapshot_id=snapshot)
        )
        with duck.connect(self.access) as db, closing(ClickHouse(self.access)) as clickhouse:
            found = {
                "spark": self.spark.sql(f"{select} {self.in_spark}.{table}{past[0]}"),
                "trino": self.trino.sql(f"{select} {self.in_trino}.{table}{past[1]}"),
                "duckdb": db.execute(f"{select} lake.{table}{past[2]}").fetchall(),
                "clickhouse": clickhouse.sql(f"{select} {clickhouse.table(*table.split('.'))}{past[3]}"),
                "pyiceberg": [tuple(row[it] for it in names) for row in scan.to_arrow().to_pylist()],
            }
        return {
            engine: sorted(tuple("null" if it is None else str(it) for it in row) for row in rows)
            for engine, rows in found.items()
        }

    def agree(self, table: str, columns: str, snapshot: int | None = None) -> list[tuple[str, ...]]:
        """The rows, which all five must give."""
        found = self.read(table, columns, snapshot)
        assert found == dict.fromkeys(found, found["spark"])
        return found["spark"]
