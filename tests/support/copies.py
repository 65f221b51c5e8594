"""A server on either store, with DuckDB and the command line, for tests of history and copies."""

import json
from pathlib import Path
from typing import Any

from support import aws, duck, identities
from support.commits import Json
from support.rest import Rest
from support.server import Server, floeberg

REPLICATION = {"Service": "replication.s3tables.amazonaws.com"}


class Site:
    """It has the namespaces `n` and `dev`. `n.t` got the ids 0 to 99, and then lost those below 10."""

    def __init__(self, server: Server, version: int = 2) -> None:
        self.server, self.rest = server, Rest(server.access)
        self.db = duck.connect_among_writers(server.access)
        self.rest.create_namespace("n")
        self.rest.create_namespace("dev")
        self.sql(f"CREATE TABLE lake.n.t (id BIGINT, s VARCHAR) WITH ('format-version' = '{version}')")
        self.sql("INSERT INTO lake.n.t SELECT range, 's' || range FROM range(100)")
        self.sql("DELETE FROM lake.n.t WHERE id < 10")

    def sql(self, statement: str) -> list[tuple[Any, ...]]:
        return self.db.execute(statement).fetchall()

    def ids(self, table: str, at: str = "") -> list[int]:
        return [row[0] for row in self.sql(f"SELECT id FROM lake.{table} {at} ORDER BY id")]

    def run(self, *args: str | Path) -> str:
        return self.server.run(*args).stdout

    def json(self, *args: str | Path) -> Any:
        return json.loads(self.run(*args, "--json"))

    def refusal(self, *args: str | Path, user: identities.User | None = None) -> str:
        done = floeberg(*args, env=(user or self.server).access.env(), check=False)
        assert done.returncode, done.stdout
        return done.stderr

    def metadata(self, table: str) -> Json:
        return self.rest.table(*table.split(".")).metadata()

    def snapshots(self, table: str) -> list[str]:
        """Their ids, the oldest first."""
        return [str(snapshot["snapshot-id"]) for snapshot in self.metadata(table)["snapshots"]]

    def usage(self) -> dict[str, Json]:
        """By `namespace.table`."""
        spaces = [space for bucket in self.json("usage")["buckets"] for space in bucket["namespaces"]]
        return {
            f"{'.'.join(it['namespace'])}.{table['name']}": table for it in spaces for table in it["tables"]
        }

    def purge(self, table: str) -> None:
        self.run("table", "drop", table)
        self.run("table", "purge", table, "--yes")


def replicate_to(role: str, *buckets: str) -> Json:
    """A configuration of replication."""
    return {
        "role": role,
        "rules": [{"destinations": [{"destinationTableBucketARN": arn} for arn in buckets]}],
    }


def replication_role(server: Server, *statements: Json) -> str:
    rights = statements or (identities.allow("s3tables:*"),)
    return identities.create_role(server.access, identities.trust(REPLICATION), *rights)


def replica_status(server: Server, table_arn: str) -> list[Json]:
    return list(
        aws.client(server.access, "s3tables").get_table_replication_status(tableArn=table_arn)["destinations"]
    )
