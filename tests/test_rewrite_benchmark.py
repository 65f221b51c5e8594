"""The benchmark of `rewrite-path` still runs and passes its own checks. No time or size is asserted."""

import runpy
from pathlib import Path

from support import ROOT, required_env


def test_it_runs_beside_spark_at_a_small_size(spark, tmp_path):
    measure = runpy.run_path(str(ROOT / "bench" / "rewrite_path.py"))["measure"]
    lines = list(measure(spark, Path(required_env("FLOEBERG_BIN")), tmp_path, shrink=500, rounds=1))
    assert [line.split(" | ")[:2] for line in lines[2:]] == [["| 2", "200"], ["| 2", "2,000"]]
