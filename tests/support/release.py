"""What an earlier release stored and offered, as `scripts/record-release` keeps it in tests/releases."""

import hashlib
import json
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support import ROOT, aws, duck
from support.commits import Json
from support.rest import Rest, ok
from support.server import Server

FOLDER = ROOT / "tests" / "releases"
# The recorded tables have their maintenance disabled. With this, nothing else in them comes of age either.
TIMELESS = ("--trash-retention", "36500d")
# So that what a command purges soon shows in the metrics.
PROMPT_RECLAIM = ("--reclaim-interval", "200ms")
# The namespaces of Iceberg tables.
NAMESPACES = ("healthy", "damaged")


@dataclass(frozen=True)
class Release:
    name: str

    @property
    def archive(self) -> Path:
        """The folders `data` and `backup`. They share most of their bytes, so together they pack smaller."""
        return FOLDER / self.name / "stored.tar.xz"

    @property
    def database(self) -> Path:
        """A dump of the PostgreSQL database into which the release restored its backup."""
        return FOLDER / self.name / "postgres.sql.xz"

    def recorded(self, what: str) -> Any:
        return json.loads((FOLDER / self.name / f"{what}.json").read_text())

    def record(self, what: str, value: object) -> None:
        (FOLDER / self.name / f"{what}.json").write_text(json.dumps(value, indent=1, sort_keys=True) + "\n")

    def unpack(self, server: Server) -> Path:
        """Stops the server and gives it the release's data directory. Returns the path of the backup."""
        server.stop()
        shutil.rmtree(server.data)
        with tarfile.open(self.archive) as archive:
            archive.extractall(server.data.parent, filter="data")
        server.flags += TIMELESS
        return server.data.parent / "backup"


RELEASES = [Release(path.parent.name) for path in sorted(FOLDER.glob("*/stored.tar.xz"))]


def digest(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:16]


def tables(server: Server) -> Json:
    """Each table's metadata file, its objects and the rows of each snapshot, as clients get them."""
    rest, s3, found = Rest(server.access), aws.client(server.access), {}
    with duck.connect_among_writers(server.access) as db:
        for namespace in NAMESPACES:
            for listed in ok(rest.get(f"namespaces/{namespace}/tables"))["identifiers"]:
                table, name = rest.table(namespace, listed["name"]), f"{namespace}.{listed['name']}"
                keys = aws.keys(s3, table.bucket)
                bodies = (key.encode() + aws.read(s3, f"{table.location}/{key}") for key in keys)
                snapshots = []
                for it in sorted(table.first["metadata"]["snapshots"], key=lambda it: it["timestamp-ms"]):
                    query = (
                        f"SELECT t::text FROM lake.{name} t AT (VERSION => {it['snapshot-id']}) ORDER BY 1"
                    )
                    rows = [row for (row,) in db.execute(query).fetchall()]
                    snapshots.append(
                        {
                            "id": it["snapshot-id"],
                            "operation": it["summary"]["operation"],
                            "rows": len(rows),
                            "digest": digest("\n".join(rows).encode()),
                        }
                    )
                found[name] = {
                    "metadata-location": table.first["metadata-location"],
                    "objects": {"count": len(keys), "digest": digest(b"".join(bodies))},
                    "snapshots": snapshots,
                }
    return found
