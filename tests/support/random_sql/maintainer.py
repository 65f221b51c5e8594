"""Maintenance at the moment that a script chooses, on request or in the background."""

import json
from typing import Any

from support import aws, eventually
from support.background import BUCKET
from support.server import Server

COMPACTION, EXPIRY = "icebergCompaction", "icebergSnapshotManagement"
ORPHANS = "icebergUnreferencedFileRemoval"
# Background compaction then starts as soon as it is enabled for a table.
SERVER_FLAGS = ("--maintenance-quiet", "0s")


class Maintainer:
    """Each job gives the failures and skips that it reported."""

    def __init__(self, server: Server) -> None:
        self._server, self._s3tables = server, aws.client(server.access, "s3tables")
        self._s3tables.put_table_bucket_maintenance_configuration(
            tableBucketARN=BUCKET, type=ORPHANS, value={"status": "disabled"}
        )

    def hold(self, table: str) -> None:
        """Keeps background work from a new table."""
        self._configure(table, COMPACTION, "disabled")
        self._configure(table, EXPIRY, "disabled")

    def compact_on_request(self, table: str) -> list[str]:
        return self._maintain(table, "--only", "compaction")

    def compact_in_background(self, table: str) -> list[str]:
        def status() -> Any:
            return self._s3tables.get_table_maintenance_job_status(**_address(table))["status"][COMPACTION]

        def has_ended() -> bool:
            now = status()
            return now["status"] in ("Successful", "Failed") and now["lastRunTimestamp"] != earlier

        earlier = status().get("lastRunTimestamp")
        self._configure(table, COMPACTION, "enabled")
        eventually(has_ended)
        ended = status()
        self._configure(table, COMPACTION, "disabled")
        return [] if ended["status"] == "Successful" else [f"background compaction reported {ended}"]

    def expire_everything(self, table: str) -> list[str]:
        runs = [self._maintain(table, "--only", job, "--older-than", "0s") for job in ("expiry", "orphans")]
        return [complaint for run in runs for complaint in run]

    def _configure(self, table: str, job: str, status: str) -> None:
        self._s3tables.put_table_maintenance_configuration(
            **_address(table), type=job, value={"status": status}
        )

    def _maintain(self, table: str, *flags: str) -> list[str]:
        done = self._server.run("maintain", table, "--json", *flags, check=False)
        if done.returncode:
            output = (done.stdout + done.stderr).split()
            return [f"maintain ended with {done.returncode}: {' '.join(output)}"]
        jobs = json.loads(done.stdout)["jobs"]
        return [f"maintain reported {job}" for job in jobs if "done" not in job["outcome"] or "left" in job]


def _address(table: str) -> dict[str, str]:
    namespace, name = table.split(".")
    return {"tableBucketARN": BUCKET, "namespace": namespace, "name": name}
