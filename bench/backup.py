"""What a continuous backup to MinIO costs, and what a backup of an unchanged database sends."""

import argparse
import os
import statistics
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from bench.cases import cpu_seconds
from support import ROOT
from support.backups import Backup, new_table
from support.cluster import metrics, new_key
from support.server import Server

WORKLOADS = ["commit_one", "commit_many", "put_small", "put_large"]
OBJECT_BYTES = 60_000


def speed(home: Path, options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    """The load generator measures its own server, which has no backup, and ours beside it as a peer."""
    for workload in WORKLOADS:
        with tempfile.TemporaryDirectory(dir=home) as folder, ExitStack() as cleanup:
            minio = [str(ROOT / "scripts/minio"), "start", f"{folder}/minio"]
            os.environ["FLOEBERG_TEST_S3"] = subprocess.check_output(minio, text=True).strip()
            pid = int(Path(folder, "minio/pid").read_text())
            cleanup.callback(subprocess.run, [minio[0], "stop", minio[2]])
            backup = Backup("s3", Path(folder), new_key(Path(folder, "key")), Server)
            server = Server(Path(folder), [f"--backup={backup.url}", backup.key], env=backup.env()).start()
            cleanup.callback(server.kill)
            lags, before = load(server, workload, Path(folder), options), cpu_seconds(server.process.pid)
            p99 = statistics.quantiles(lags * 2, n=100, method="inclusive")[98]
            cpu = f"{before:.1f} s of CPU in the server and {cpu_seconds(pid):.1f} s in MinIO"
            yield f"`{workload}` with a backup", f"lag of {p99:.2f} s at p99; {cpu}"


def load(server: Server, workload: str, home: Path, options: argparse.Namespace) -> list[float]:
    """Returns the lags that were seen while the server had something to ship."""
    access, done, lags = server.access, threading.Event(), []
    peer = f"With --backup,uri={access.uri},warehouse=warehouse,credential={access.credential}"
    peer += f",s3.endpoint={access.url},s3.bucket={new_table(server).bucket}"
    peer += f",s3.access-key-id={access.access_key},s3.secret-access-key={access.secret_key}"

    def sample() -> None:
        first, busy_until, sent = None, 0, 0.0
        while not done.wait(0.1):
            now = metrics(server)
            lags.append(now["backup_lag_seconds"])
            if now["backup_sent_bytes_total"] != sent:
                first, busy_until, sent = first or len(lags), len(lags), now["backup_sent_bytes_total"]
        lags[:] = lags[(first or 1) - 1 : busy_until] or [metrics(server)["backup_lag_seconds"]]

    command = [options.generator, workload, "--dir", home, f"--peer={peer}"]
    for name in "server", "seconds", "rounds", "shrink":
        command += [f"--{name}", str(getattr(options, name))]
    with ThreadPoolExecutor() as pool:
        sampler = pool.submit(sample)
        try:
            subprocess.run(command, check=True)
        finally:
            done.set()
        sampler.result()
    return lags


def unchanged(home: Path, options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    server, folder, sizes = Server(home / "unchanged").start(), home / "backup", [0]
    try:
        table, count = new_table(server), max(10, (2 << 30) // OBJECT_BYTES // options.shrink)
        table.put("first", b"")
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda number: table.put(str(number), os.urandom(OBJECT_BYTES)), range(count)))
        for _ in range(2):
            server.run("backup", folder)
            sizes.append(sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()))
    finally:
        server.kill()
    first, second = sizes[1], sizes[2] - sizes[1]
    yield (
        "A second backup of an unchanged database",
        f"{second:,} bytes after {first:,}: {second / first:.3%}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "server", "generator", "dir":
        parser.add_argument(f"--{name}", type=Path, required=True)
    for name, default in ("seconds", 5.0), ("rounds", 3), ("shrink", 1):
        parser.add_argument(f"--{name}", type=type(default), default=default)
    options = parser.parse_args()
    os.environ["FLOEBERG_BIN"] = str(options.server)
    with tempfile.TemporaryDirectory(dir=options.dir) as home:
        rows = [*speed(Path(home), options), *unchanged(Path(home), options)]
    print("\n| Figure | Measured |\n|---|---|")
    for name, figure in rows:
        print(f"| {name} | {figure} |")


if __name__ == "__main__":
    main()
