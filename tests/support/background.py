"""Background maintenance, at a moment that the test chooses."""

from typing import Any

from support import aws, eventually
from support.server import Server

BUCKET = "arn:aws:s3tables:us-east-1:000000000000:bucket/warehouse"


def compaction_status(server: Server, table: str) -> dict[str, Any]:
    """What GetTableMaintenanceJobStatus says of the table's last compaction."""
    namespace, name = table.split(".")
    reply = aws.client(server.access, "s3tables").get_table_maintenance_job_status(
        tableBucketARN=BUCKET, namespace=namespace, name=name
    )
    return dict(reply["status"]["icebergCompaction"])


def compact_in_background(server: Server, table: str) -> None:
    """Waits for one successful background compaction of a table that has had a commit since the last.

    The server is restarted with no quiet time and then as it was, so that no writer races a job.
    """
    flags, last = server.flags, compaction_status(server, table)
    server.flags = [*flags, "--maintenance-quiet", "0s"]
    server.restart()
    eventually(lambda: compaction_status(server, table) != last)
    server.flags = flags
    server.restart()
    status = compaction_status(server, table)
    assert status["status"] == "Successful", status
