"""The rule of the random statements refuses what it should, so that their passing means something."""

import pytest

from support.random_sql.filters import Filter
from support.random_sql.rule import Reading, Rule, Writers
from support.random_sql.schema import Shape
from support.random_sql.script import Run
from support.random_sql.sql import COUNT

SEVENS = Filter("i", "int", "=", "7")
KEPT, DELETED = {"id": 0, "i": 7, "_row_id": 10}, {"id": 1, "i": 8, "_row_id": 11}


def reading(*rows, found=(0,)):
    return Reading(list(rows), {COUNT: [len(rows)], 0: list(found)})


def breaches(engine, after):
    """Spark inserted two rows, and DuckDB deleted one in a way that Spark does not see."""
    writers, shape = Writers(), Shape(3, {}, {}, [])
    writers.record(0, Run("spark", "INSERT", ids=[0, 1]), shape)
    writers.record(1, Run("duckdb", "DELETE", ids=[1], kind="Delete"), shape)
    before = {"duckdb": reading(KEPT), "spark": reading(KEPT, DELETED)}
    return list(Rule(before, writers, [SEVENS]).breaches(engine, after))


def test_an_answer_may_stay_or_move_toward_the_writers():
    assert not breaches("spark", reading(KEPT, DELETED))
    assert not breaches("spark", reading(KEPT))


@pytest.mark.parametrize(
    "after",
    [
        pytest.param(reading(KEPT, DELETED), id="a deleted row is back"),
        pytest.param(reading(), id="a row is lost"),
        pytest.param(reading(KEPT, KEPT), id="a row is doubled"),
        pytest.param(reading(KEPT | {"i": None}), id="a value is lost"),
        pytest.param(reading(KEPT | {"_row_id": 12}), id="a row has a new id"),
        pytest.param(reading(KEPT, found=()), id="a filter misses a row"),
        pytest.param(Reading([KEPT], {COUNT: [2], 0: [0]}), id="the count is wrong"),
        pytest.param(Reading(OSError(), OSError()), id="the table is unreadable"),
    ],
)
def test_any_other_change_is_a_breach(after):
    assert breaches("duckdb", after)
