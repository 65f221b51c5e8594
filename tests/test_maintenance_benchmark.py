"""The benchmark of compaction still runs and passes its own checks. No time or size is asserted."""

import runpy

from support import ROOT


def test_the_benchmark_runs_at_a_small_size(start_server, spark):
    measure = runpy.run_path(str(ROOT / "bench" / "compaction.py"))["measure"]
    figures = dict(measure(start_server(), lambda: spark, files=6, rows=50))
    assert figures["Table"] == "6 files, 0 MB; 1 after compaction"
