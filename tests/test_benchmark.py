"""The benchmark still runs and passes its own checks. No time or size is asserted."""

import subprocess
from pathlib import Path

from support import required_env
from support.cluster import upstream
from support.server import environment

WORKLOADS = ["load", "commit_one", "commit_many", "load_long", "commit_long"]
WORKLOADS += ["put_small", "get_small", "put_large", "get_large"]


def test_every_workload_runs_at_a_small_size(tmp_path):
    server = Path(required_env("FLOEBERG_BIN"))
    options = ["--server", server, "--dir", tmp_path, "--seconds", "0.05", "--rounds", "1", "--shrink", "500"]
    done = subprocess.run([server.with_name("floeberg-bench"), *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [line.strip("| ").split(" | ") for line in done.stdout.splitlines() if line.startswith("|")]
    assert [row[0].strip("`") for row in rows if row[-1].endswith("%")] == WORKLOADS
    assert rows[-1][0].startswith("One page of a listing")
    assert list(tmp_path.iterdir()) == []


def test_it_runs_on_postgres_and_s3(cluster, tmp_path):
    server, workloads = Path(required_env("FLOEBERG_BIN")), ["load", "commit_many", "put_large"]
    options = ["--server", server, "--dir", tmp_path, "--seconds", "0.05", "--rounds", "1", "--shrink", "100"]
    command = [server.with_name("floeberg-bench"), *options, *cluster.flags[:4], *workloads]
    done = subprocess.run(command, env=environment(upstream().env()), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(f"`{name}`" in done.stdout for name in workloads) and cluster.blobs()
