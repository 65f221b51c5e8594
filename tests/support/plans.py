"""Scan plans as plain values, from the server and from PyIceberg, and random filters to compare them by."""

import random
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pyiceberg import expressions
from pyiceberg.expressions import BooleanExpression
from pyiceberg.table import FileScanTask

from support.commits import Json
from support.rest import RestTable, ok

# Each data file with its delete files.
Plan = dict[str, set[str]]

SERVER_SIDE = {"scan-planning-mode": "server"}

_COMPARISONS = ("EqualTo", "NotEqualTo", "LessThan", "LessThanOrEqual", "GreaterThan", "GreaterThanOrEqual")


def pages(table: RestTable, request: Json) -> Iterator[Json]:
    """The reply to a plan, then that to each of its plan tasks."""
    pending = [ok(table.rest.post(f"{table.path}/plan", request))]
    while pending:
        yield (page := pending.pop())
        for task in page.get("plan-tasks", ()):
            pending.append(ok(table.rest.post(f"{table.path}/tasks", {"plan-task": task})))


def served(table: RestTable, request: Json) -> Plan:
    plan: Plan = {}
    for page in pages(table, request):
        for task in page["file-scan-tasks"]:
            path, references = task["data-file"]["file-path"], task.get("delete-file-references", ())
            assert path not in plan, f"{path} was planned twice"
            plan[path] = {page["delete-files"][at]["file-path"] for at in references}
    return plan


def of_tasks(tasks: Iterable[FileScanTask]) -> Plan:
    return {task.file.file_path: {file.file_path for file in task.delete_files} for task in tasks}


def two_valued(filter_: Any, floating: Container[str], negated: bool = False) -> BooleanExpression:
    """What `filter_` means in the spec, put for PyIceberg. In the spec, a null passes `not (x < 5)`."""
    kind = type(filter_).__name__
    if kind == "Not":
        return two_valued(filter_.child, floating, not negated)
    if kind in ("And", "Or"):
        left, right = (two_valued(side, floating, negated) for side in (filter_.left, filter_.right))
        return left & right if (kind == "And") != negated else left | right
    result: BooleanExpression = ~filter_ if negated else filter_
    if negated and kind.startswith(("Less", "Greater")):
        for test in ("IsNull", "IsNaN") if filter_.term.name in floating else ("IsNull",):
            result |= getattr(expressions, test)(filter_.term)
    return result


def random_filter(
    rng: random.Random, values: Mapping[str, Sequence[Any]], depth: int = 2
) -> BooleanExpression:
    """A filter over the columns of `values`, whose constants it draws from there."""
    kind, arguments = _random_node(rng, values, depth)
    built: BooleanExpression = getattr(expressions, kind)(*arguments)
    return built


def _random_node(
    rng: random.Random, values: Mapping[str, Sequence[Any]], depth: int
) -> tuple[str, list[Any]]:
    if depth and rng.random() < 0.6:
        kind = rng.choice(("And", "And", "Or", "Not"))
        return kind, [random_filter(rng, values, depth - 1) for _ in range(1 if kind == "Not" else 2)]
    column = rng.choice(list(values))
    value, roll = rng.choice(values[column]), rng.random()
    if roll < 0.1:
        return rng.choice(("IsNull", "NotNull")), [column]
    if roll < 0.3:
        return rng.choice(("In", "In", "NotIn")), [column, rng.choices(values[column], k=3)]
    if roll < 0.5 and isinstance(value, float):
        return rng.choice(("IsNaN", "NotNaN")), [column]
    if roll < 0.6 and isinstance(value, str):
        return rng.choice(("StartsWith", "NotStartsWith")), [column, value[: rng.randint(1, len(value))]]
    return rng.choice(_COMPARISONS), [column, value]
