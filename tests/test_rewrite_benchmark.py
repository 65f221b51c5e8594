"""The benchmark of `rewrite-path` still runs and passes its own checks. No time or size is asserted."""

import runpy
from pathlib import Path

from support import ROOT, moving, required_env

BENCHMARK = str(ROOT / "bench" / "rewrite_path.py")


def test_it_runs_beside_spark_at_a_small_size(spark, tmp_path):
    measure = runpy.run_path(BENCHMARK)["measure"]
    lines = list(measure(spark, Path(required_env("FLOEBERG_BIN")), tmp_path, shrink=500, rounds=1))
    assert [line.split(" | ")[:2] for line in lines[2:]] == [["| 2", "200"], ["| 2", "2,000"]]


def test_a_manifest_of_many_blocks_changes_only_in_its_paths(tmp_path):
    metadata = runpy.run_path(BENCHMARK)["make_table"](tmp_path / "t", snapshots=1, files=1000)
    moving.rewrite_path(metadata, str(tmp_path / "t"), "s3://b", tmp_path / "staging", env={})
    old, new = (moving.avro(it.read_bytes()) for it in sorted(tmp_path.glob("*/metadata/m-*"), reverse=True))
    assert len(new[1]) == 1000
    assert repr(new) == repr(old).replace(f"file:{tmp_path}/t", "s3://b")
