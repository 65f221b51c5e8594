"""Maintenance between random statements of four engines changes no answer. See tests/README.md."""

import os
from collections import Counter
from contextlib import closing

import pytest

from support.random_sql.generator import Generator
from support.random_sql.maintainer import SERVER_FLAGS
from support.random_sql.script import EMBEDDED, Maintain, Run
from support.random_sql.trial import Stage, Trial

WRITERS = ("duckdb", "clickhouse", "pyiceberg", "spark")
# With fewer seeds than this, an engine may well have had no turn.
ENOUGH_SEEDS = 5


def seeds():
    spans = (
        it.rpartition("..") for it in os.environ.get("FLOEBERG_ROWS_SEEDS", str(ENOUGH_SEEDS)).split(",")
    )
    return [seed for first, _, end in spans for seed in range(int(first or 0), int(end))]


@pytest.fixture(scope="module")
def stage(start_shared_server, spark):
    with closing(Stage(start_shared_server(*SERVER_FLAGS), spark)) as shared:
        yield shared


def total(tally, who=None, what=None, outcome=None):
    """The sum of the counts whose keys match."""
    wanted = (who, what, outcome)
    return sum(n for key, n in tally.items() if all(a in (None, b) for a, b in zip(wanted, key, strict=True)))


def test_no_answer_changes(stage):
    tally, failed = Counter(), []
    for seed in seeds():
        trial = Trial(stage)
        try:
            trial.play(Generator(seed, trial).steps())
            print(f"Seed {seed} passed", flush=True)
        except AssertionError as failure:
            failed.append(seed)
            print(f"Seed {seed} failed: {failure}", flush=True)
        tally += trial.tally
    print(*(f"{count:6} {' '.join(key)}" for key, count in sorted(tally.items())), sep="\n")
    assert not failed, f"these seeds failed, as shown in the output: {failed}"

    if len(seeds()) >= ENOUGH_SEEDS:
        for engine in WRITERS:
            assert total(tally, engine, outcome="committed") > total(tally, engine, outcome="refused"), engine
            assert total(tally, engine, outcome="answered"), engine
        # Some engines write tables that others cannot read.
        assert total(tally, outcome="answered") > total(tally, outcome="unanswered")
        assert total(tally, what="Delete", outcome="committed") >= len(seeds())
        assert total(tally, outcome="compacted") >= len(seeds())


def replay(stage, *steps):
    """Plays a script in which every statement must commit, and every compaction too."""
    trial = Trial(stage)
    trial.play(steps)
    assert all(outcome.startswith(("committed", "compacted")) for _, outcome in trial.log), trial.script()
    return trial


def ids(trial, engine):
    return sorted(row["id"] for row in trial.stage.engines[engine].rows(trial.table, trial.shape))


@pytest.mark.parametrize("version", [2, 3])
def test_a_delete_whose_partition_value_has_the_type_of_an_earlier_spec(stage, version):
    create = (
        "CREATE TABLE $t (id bigint, d date, b boolean) PARTITIONED BY (d) WITH ('format-version' = '{}')"
    )
    trial = replay(
        stage,
        Run("duckdb", create.format(version)),
        Run("duckdb", "INSERT INTO $t SELECT n, '2024-02-29', true FROM range(3) AS r(n)", ids=range(3)),
        Run("duckdb", "ALTER TABLE $t SET PARTITIONED BY (b)"),
        Run("duckdb", "DELETE FROM $t WHERE id = 1", ids=[1]),
        Maintain(),
    )
    assert [ids(trial, engine) for engine in EMBEDDED] == [[0, 2]] * 3


def test_a_delete_that_clickhouse_files_under_the_wrong_spec(stage):
    trial = replay(
        stage,
        Run("duckdb", "CREATE TABLE $t (id bigint, i int)"),
        Run("duckdb", "INSERT INTO $t SELECT n, 7 FROM range(3) AS r(n)", ids=range(3)),
        Run("duckdb", "ALTER TABLE $t SET PARTITIONED BY (i)"),
        Run("clickhouse", "ALTER TABLE $t DELETE WHERE id = 1", ids=[1], kind="Delete"),
        Maintain(),
    )
    assert [ids(trial, engine) for engine in EMBEDDED] == [[0, 2]] * 3


@pytest.mark.parametrize("value", ["6161", "ff80"], ids=["text", "not-text"])
def test_binary_partition_values_that_clickhouse_declares_as_text(stage, value):
    rows = f"SELECT toInt64(number) AS id, unhex('{value}') AS b FROM numbers(4)"
    trial = replay(
        stage,
        Run("duckdb", "CREATE TABLE $t (id bigint, b blob) PARTITIONED BY (b)"),
        Run("clickhouse", f"INSERT INTO $t {rows}", ids=range(4)),
        Run("clickhouse", "ALTER TABLE $t DELETE WHERE id = 1", ids=[1], kind="Delete"),
        Run("clickhouse", "ALTER TABLE $t DELETE WHERE id = 2", ids=[2], kind="Delete"),
        Maintain(),
    )
    assert ids(trial, "clickhouse") == [0, 3]


def test_a_delete_whose_binary_partition_value_is_filed_under_a_spec_of_text(stage):
    trial = replay(
        stage,
        Run("duckdb", "CREATE TABLE $t (id bigint, b blob, s string) PARTITIONED BY (b)"),
        Run("pyiceberg", "t.append(rows(t, range(0, 30), {'b': ['80'], 's': ['x']}))", ids=range(30)),
        Run("duckdb", "ALTER TABLE $t SET PARTITIONED BY (s)"),
        Run("duckdb", "DELETE FROM $t WHERE id = 1", ids=[1]),
        Maintain(),
    )
    assert [len(ids(trial, engine)) for engine in EMBEDDED] == [29] * 3
