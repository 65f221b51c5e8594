"""Fills a server with one of each thing that a release stores.

The tables of the namespace `damaged` are those whose rows the compaction of commit 8334dda changed.
"""

import json
import random

import pyarrow as pa
from pyiceberg.table import Table

from support import aws, commits, duck, files, iceberg, lance_api
from support.background import BUCKET, compact_in_background
from support.commits import Json
from support.iceberg import ARROW_SCHEMA, rows
from support.maintenance import maintain
from support.release import NAMESPACES
from support.rest import Rest, ok
from support.server import Server

# Just too large to be kept in the database.
BLOB_BYTES = 66_000


class Filler:
    def __init__(self, server: Server) -> None:
        self.server, self.rest = server, Rest(server.access)
        self.catalog = iceberg.catalog(server.access)
        self.s3, self.s3tables = aws.client(server.access), aws.client(server.access, "s3tables")

    def sql(self, name: str, *statements: str) -> None:
        with duck.connect_among_writers(self.server.access) as db:
            for statement in statements:
                db.execute(statement.replace("$t", f"lake.{name}"))

    def compact(self, name: str) -> None:
        maintain(self.server, name, "--only", "compaction")

    def appended(self, name: str, version: int = 2) -> Table:
        properties = {"format-version": str(version)}
        table: Table = self.catalog.create_table(name, ARROW_SCHEMA, properties=properties)
        table.append(rows("a", "b"))
        table.append(rows("c", "d", first_id=2))
        return table

    def healthy_tables(self) -> None:
        v1 = self.appended("healthy.v1", 1)
        v1.manage_snapshots().create_tag(v1.snapshots()[0].snapshot_id, "first").commit()
        self.compact("healthy.v1")
        blob = random.Random(0).randbytes(BLOB_BYTES)
        self.s3.put_object(Bucket=aws.split(v1.location())[0], Key="large", Body=blob)
        for version in (2, 3):
            self.sql(
                name := f"healthy.v{version}",
                f"CREATE TABLE $t (id int, s text) PARTITIONED BY (s) WITH ('format-version' = {version})",
                "INSERT INTO $t SELECT range, 'p' || range % 2 FROM range(20)",
                "UPDATE $t SET id = -id WHERE id IN (3, 4)",
            )
            self.compact(name)
            self.sql(name, "DELETE FROM $t WHERE id = 5")

    def misfiled_deletes(self, name: str) -> None:
        self.sql(
            name,
            "CREATE TABLE $t (id int, ts timestamp) PARTITIONED BY (year(ts))",
            "INSERT INTO $t SELECT range, timestamp '2024-01-01' + to_days(range::int) FROM range(100)",
            "ALTER TABLE $t SET PARTITIONED BY (day(ts))",
            "DELETE FROM $t WHERE id % 10 = 0",
            "UPDATE $t SET id = -id WHERE id = 51",
        )
        self.compact(name)

    def empty_references(self, name: str) -> None:
        self.sql(
            name,
            "CREATE TABLE $t (id int, p int) PARTITIONED BY (p)",
            "INSERT INTO $t SELECT range, range // 100 FROM range(600)",
            *(f"DELETE FROM $t WHERE id = {key}" for key in (0, 100, 200, 300)),
        )
        upgrade = {"action": "upgrade-format-version", "format-version": 3}
        ok(self.rest.table(*name.split(".")).commit([], [upgrade]))
        self.sql(name, "DELETE FROM $t WHERE id = 400")
        # Only the background job merges the delete manifests and leaves the data files as they are.
        compact_in_background(self.server, name)
        self.sql(name, "DELETE FROM $t WHERE id = 401")
        self.compact(name)

    def stale_mapping(self, name: str) -> None:
        table = self.catalog.create_table(name, ARROW_SCHEMA)
        table.add_files([files.upload(table, files.parquet(rows("a")))])
        self.sql(name, "ALTER TABLE $t ADD COLUMN v bigint")
        unmapped = rows("b", first_id=1).append_column("v", pa.array([42]))
        table.refresh().add_files([files.upload(table, files.parquet(unmapped))])
        self.compact(name)

    def view(self) -> Json:
        query = {"type": "sql", "sql": "SELECT * FROM v2", "dialect": "spark"}
        version = {"version-id": 1, "timestamp-ms": 1, "schema-id": 0, "summary": {}, "default-namespace": []}
        view = {"name": "v", "schema": commits.SCHEMA, "view-version": version | {"representations": [query]}}
        return dict(ok(self.rest.post("namespaces/healthy/views", view))["metadata"])

    def dropped_table(self) -> None:
        """Its data files are then deleted, as Spark does, and so lie in the trash."""
        paths = iceberg.data_files(self.appended("healthy.dropped"))
        self.disable_maintenance()
        self.catalog.drop_table("healthy.dropped")
        for bucket, key in map(aws.split, paths):
            self.s3.delete_object(Bucket=bucket, Key=key)

    def reader(self) -> Json:
        self.server.run("user", "create", "reader")
        self.server.run("grant", "read", "reader", "--table", "healthy.v1")
        key = json.loads(self.server.run("key", "create", "reader", "--json").stdout)
        return {name: key[name] for name in ("access-key-id", "secret-access-key")}

    def disable_maintenance(self) -> None:
        """Otherwise what a later release finds would depend on the date."""
        off = {"tableBucketARN": BUCKET, "value": {"status": "disabled"}}
        self.s3tables.put_table_bucket_maintenance_configuration(type="icebergUnreferencedFileRemoval", **off)
        for namespace, name in (it for space in NAMESPACES for it in self.catalog.list_tables(space)):
            for job in ("icebergCompaction", "icebergSnapshotManagement"):
                self.s3tables.put_table_maintenance_configuration(
                    namespace=namespace, name=name, type=job, **off
                )


def fill(server: Server) -> Json:
    """Returns what a test needs to know beyond the tables."""
    filler = Filler(server)
    for namespace in NAMESPACES:
        filler.catalog.create_namespace(namespace)
    filler.empty_references("damaged.empty_references")
    filler.misfiled_deletes("damaged.misfiled_deletes")
    filler.stale_mapping("damaged.stale_mapping")
    filler.healthy_tables()
    filler.dropped_table()
    lance_api.new_namespace(server.access, "vectors").child("t").write([1, 2, 3])
    return {"view": filler.view(), "reader": filler.reader()}
