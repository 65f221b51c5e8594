"""Runs a release's binary, and records what it stores and what it offers."""

import lzma
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from releases import contents, routes
from support import eventually, interface, release
from support.postgres import OwnPostgres
from support.release import Release
from support.server import Server, floeberg

# Commands whose JSON is recorded. Each must run on a fresh copy of the stored data, in this order.
REPORTS = (
    "bucket list",
    "namespace list",
    "table list",
    "table list --dropped",
    "table show healthy.v2",
    "table history healthy.v2",
    "table owner healthy.v2",
    "table links healthy.v2",
    "user list",
    "key list reader",
    "grant list reader",
    "account list",
    "check --deep",
    "maintain healthy.v2 --only compaction",
    "bucket create another",
    "namespace create another",
    "user create another",
    "key create another",
    "account create another",
    "table undrop healthy.dropped",
    "table rename healthy.v3 healthy.renamed",
    "table drop healthy.renamed",
    "table purge healthy.renamed --yes",
)


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Leaves out what belongs to the machine that made the archive."""
    if member.name in ("data/address", "data/lock"):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def record_stored(recording: Release, server: Server) -> None:
    backup = server.data.parent / "backup"
    recording.record("contents", contents.fill(server) | {"tables": release.tables(server)})
    server.run("backup", backup)
    assert server.stop() == 0
    with tarfile.open(recording.archive, "w:xz") as archive:
        for folder in (server.data, backup):
            archive.add(folder, folder.name, filter=anonymous)


def record_postgres(recording: Release, home: Path) -> None:
    """`home` has the folders of the archive."""
    with closing(OwnPostgres()) as database:
        place = ["--data", str(home / "restored"), "--database", database.url]
        floeberg("restore", home / "backup", *place, "--master-key-file", home / "data/master.key")
        dump = subprocess.check_output(["pg_dump", "--no-owner", "--no-privileges", database.url])
    # Later versions of pg_dump add commands that earlier ones of psql do not know.
    lines = [it for it in dump.splitlines(True) if not it.startswith((b"\\restrict", b"\\unrestrict"))]
    recording.database.write_bytes(lzma.compress(b"".join(lines)))
    recording.record("postgres", {"storage-identity": (home / "restored/blobs/identity").read_text()})


def record_interface(recording: Release, server: Server) -> None:
    server.flags += release.PROMPT_RECLAIM
    server.start()
    reports = [{"command": it, "fields": sorted(interface.json_fields(server, it))} for it in REPORTS]
    eventually(lambda: "floeberg_reclaimed_total kind" in interface.metrics(server))
    offered = {
        "commands": sorted(interface.commands()),
        "json": reports,
        "metrics": sorted(interface.metrics(server)),
        "routes": [it for it in routes.candidates(server.access) if interface.is_served(server.access, it)],
    }
    recording.record("interface", offered)


def main(name: str) -> None:
    recording = Release(name)
    recording.archive.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        server = Server(Path(home), release.TIMELESS).start()
        try:
            record_stored(recording, server)
            record_postgres(recording, Path(home))
            record_interface(recording, server)
        finally:
            server.kill()


if __name__ == "__main__":
    main(sys.argv[1])
