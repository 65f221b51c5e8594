"""The command line of a script whose parts each measure a new server with default settings."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from support import aws
from support.background import BUCKET
from support.server import URGENT, Server

Figures = list[tuple[str, str]]
Parts = Mapping[str, Callable[[Server], Figures]]


def disable_compaction(server: Server, name: str) -> None:
    table = {"tableBucketARN": BUCKET, "namespace": "bench", "name": name}
    api = aws.client(server.access, "s3tables")
    api.put_table_maintenance_configuration(**table, type="icebergCompaction", value={"status": "disabled"})


def cpu_seconds(pid: int) -> float:
    """Of all threads, those that have ended included. The number is Linux's id for a process's CPU clock."""
    return time.clock_gettime(~pid << 3 | 2)


def main(description: str | None, make_parts: Callable[[Path, int], Parts]) -> None:
    """`make_parts` is given a folder for its files, and the number by which to divide every size."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--server", default="target/release/floeberg", help="the binary to measure")
    parser.add_argument("--dir", default="target", help="where the server keeps its files")
    parser.add_argument("--shrink", type=int, default=1, help="divides every size and time")
    options = parser.parse_args()
    os.environ.update(FLOEBERG_BIN=options.server, AWS_EC2_METADATA_DISABLED="true")
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", FLOEBERG_POSTGRES_SYNC="on")

    print("| Case | Result |\n|---|---|")
    with tempfile.TemporaryDirectory(dir=options.dir) as directory:
        home = Path(directory).resolve()
        parts = make_parts(home, options.shrink)
        for part in options.parts or parts:
            server = Server(home / part, env=URGENT).start()
            try:
                server.run("namespace", "create", "bench")
                print(*(f"| {name} | {value} |" for name, value in parts[part](server)), sep="\n", flush=True)
            finally:
                server.stop()
