"""The benchmark of compaction still runs and passes its own checks. No time or size is asserted."""

import runpy

from support import ROOT
from support.server import URGENT


def test_the_benchmark_runs_at_a_small_size(start_server, spark):
    measure = runpy.run_path(str(ROOT / "bench" / "compaction.py"))["measure"]
    figures = dict(measure(start_server(), lambda: spark, files=6, rows=50))
    assert figures["Table"] == "6 files, 0 MB; 1 after compaction"


def test_the_benchmark_of_streams_runs_at_a_small_size(start_server, spark):
    parts, server = runpy.run_path(str(ROOT / "bench" / "streams.py")), start_server(env=URGENT)
    server.run("namespace", "create", "bench")
    assert "four engines agree" in dict(parts["stream"](server, lambda: spark, seconds=3, rows=50))["Stream"]
    [(name, _)] = parts["amplification"](server, appends=3, rows=50)
    assert "during 3 appends" in name
    [(name, _)] = parts["first_delete"](server, snapshots=20)
    assert "after 2 and 20 commits" in name
