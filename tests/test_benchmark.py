"""The benchmark still runs and passes its own checks. No time or size is asserted."""

import json
import re
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from support import ROOT, required_env
from support.cluster import upstream
from support.server import environment

WORKLOADS = [
    "load",
    "commit_one",
    "commit_many",
    "commit_one_duckdb",
    "commit_many_duckdb",
    "load_long",
    "commit_long",
]
WORKLOADS += ["put_small", "get_small", "put_large", "get_large"]
FIGURE = re.compile(r"[\d,.]+(/s| MB/s| ms| s) \([\d.]+x\)")


def benchmark(directory, *arguments, program=(ROOT / "scripts" / "benchmark",)):
    options = ["--server", required_env("FLOEBERG_BIN"), "--dir", directory, "--seconds", "0.05"]
    command = [*program, *options, "--rounds", "1", "--shrink", "500", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert list(directory.iterdir()) == []
    return done.stdout


def generator(directory, *arguments):
    program = Path(required_env("FLOEBERG_BIN")).with_name("floeberg-bench")
    return benchmark(directory, *arguments, program=[program])


def column(output, heading):
    """The cells under this heading in every table that has it, by the first cell of their row."""
    cells = {}
    for table in re.findall(r"(?:^\|.*\n)+", output, re.MULTILINE):
        headings, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
        if heading in headings:
            cells |= {row[0].strip("`"): row[headings.index(heading)] for row in rows}
    return cells


def test_every_workload_runs_at_a_small_size(tmp_path):
    output = generator(tmp_path)
    assert list(column(output, "Share of the floor")) == WORKLOADS
    assert re.match("One page of a listing, among .* objects", list(column(output, "Measured"))[-1])


def test_the_command_measures_minio_and_a_catalog_at_a_url(start_server, tmp_path):
    access = start_server().access
    other = f"Other,uri={access.uri},warehouse=warehouse,credential={access.credential}"
    parts = ["speed", "users", "idle"]
    output = benchmark(tmp_path, *parts, "--peers", "minio", "--peer", other, "--patience", "100")
    catalog, plain, sealed = (column(output, name) for name in ("Other", "MinIO", "MinIO with SSE-S3"))
    assert list(catalog)[:7] == WORKLOADS[:7] and list(plain) == list(sealed) == WORKLOADS[7:], output
    work = [" ".join(title.split()[:2]) for title in list(catalog)[7:]]
    assert work == ["PyIceberg appends", "DuckDB inserts", "DuckDB scans"]
    assert all(FIGURE.fullmatch(cell) for peer in (catalog, plain, sealed) for cell in peer.values()), output
    assert "Idle memory" in column(output, "Measured")


def test_the_fairness_parts_run(tmp_path):
    cells = column(benchmark(tmp_path, "fairness", "--peers", "none"), "p99 of a commit")
    assert len(cells) == 7 and all(FIGURE.fullmatch(cell) for cell in cells.values()), cells


def test_the_scans_part_runs(tmp_path):
    cells = column(benchmark(tmp_path, "scans", "--peers", "none"), "Result")
    assert "1.00x" in cells["Local files"] and "in the server" in cells["Floeberg, just after the upload"]


def test_the_backup_part_runs(tmp_path):
    output = benchmark(tmp_path, "backup", "--peers", "none")
    assert output.count("at p99") == 4 and "A second backup of an unchanged database" in output, output
    assert all(FIGURE.fullmatch(cell) for cell in column(output, "With --backup").values()), output


class Forgetful(BaseHTTPRequestHandler):
    """A catalog that acknowledges every commit and keeps none."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers["content-length"]))
        body = json.dumps({"metadata": {"location": "s3://bucket/t"}}).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))

    do_POST = do_GET


@pytest.fixture
def forgetful():
    with ThreadingHTTPServer(("127.0.0.1", 0), Forgetful) as catalog:
        threading.Thread(target=catalog.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{catalog.server_port}"
        catalog.shutdown()


def test_peers_that_lose_commits_or_refuse_are_shown_as_such(server, forgetful, tmp_path):
    peers = [f"--peer=Forgetful,uri={forgetful}", f"--peer=Closed,uri={server.access.uri},token=wrong"]
    output = generator(tmp_path, "commit_one", "commit_long", *peers)
    assert list(column(output, "Forgetful").values()) == ["wrong result"] * 2
    assert list(column(output, "Closed").values()) == ["error"] * 2
    assert "a table holds 0 snapshots" in output and "the server answered 401" in output


def test_a_peer_that_hangs_is_shown_as_such(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        peer = f"Silent,uri=http://127.0.0.1:{silent.getsockname()[1]}"
        output = benchmark(
            tmp_path, "load", "pyiceberg_append", "--peers", "none", "--peer", peer, "--patience", "0.2"
        )
    assert list(column(output, "Silent").values()) == ["hung"] * 2


def test_it_runs_on_postgres_and_s3(cluster, tmp_path):
    server, workloads = Path(required_env("FLOEBERG_BIN")), ["load", "commit_many", "put_large"]
    options = ["--server", server, "--dir", tmp_path, "--seconds", "0.05", "--rounds", "1", "--shrink", "100"]
    command = [server.with_name("floeberg-bench"), *options, *cluster.flags[:4], *workloads]
    done = subprocess.run(command, env=environment(upstream().env()), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(f"`{name}`" in done.stdout for name in workloads) and cluster.blobs()


def test_the_parts_on_rows_run(tmp_path):
    assert len(column(benchmark(tmp_path, "rows", "--peers", "none"), "Result")) == 10


@pytest.mark.parametrize(("group", "cases"), [("clones", 4), ("privacy", 6)])
def test_the_parts_on_copies_and_personal_data_run(tmp_path, group, cases):
    assert len(column(benchmark(tmp_path, group, "--peers", "none"), "Result")) == cases


def test_the_parts_on_nodes_run(tmp_path):
    output = benchmark(tmp_path, "nodes", "--peers", "none")
    assert len(column(output, "Result")) == 4 and output.count("| `commit_many`") == 3
