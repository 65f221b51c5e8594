"""The rule: maintenance changes no engine's answer, except toward what the row's writer read before."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from support.random_sql.engines import Matches, Row
from support.random_sql.filters import Filter
from support.random_sql.schema import Shape
from support.random_sql.script import Run
from support.random_sql.sql import COUNT, LINEAGE

# The others compare as IEEE 754 does.
NAN_IS_GREATEST = ("duckdb", "spark", "spark-served")
# PyIceberg cannot filter by a UUID that is a partition value. With DuckDB's manifests it finds no row,
# and with Java's and the server's it raises this.
UUID_PARTITION_ERROR = "not supported between instances of 'UUID' and 'bytes'"


@dataclass(frozen=True)
class Reading:
    """One engine's answers. An error stands in place of an answer that it could not give."""

    rows: list[Row] | Exception
    matches: Matches | Exception


class Write(NamedTuple):
    number: int
    engine: str
    is_delete: bool
    # ClickHouse files a delete under the current partition spec, even if the row's file is under another, and
    # then goes on reading the row. Java finds the delete by the path in it. The row was meant to go.
    is_misfiled: bool


@dataclass
class Writers:
    """The last statement that wrote each row, and each column."""

    rows: dict[int, Write] = field(default_factory=dict)
    columns: dict[str, Write] = field(default_factory=dict)

    def record(self, number: int, run: Run, shape: Shape) -> None:
        is_misfiled = run.engine == "clickhouse" and shape.has_other_specs
        write = Write(number, run.engine, run.kind == "Delete", is_misfiled)
        self.rows = self.rows | dict.fromkeys(run.ids, write)
        if run.column:
            self.columns[run.column] = write


class Rule:
    def __init__(self, before: dict[str, Reading], writers: Writers, filters: Sequence[Filter]) -> None:
        self._before, self._writers, self._filters = before, writers, filters

    def breaches(self, engine: str, after: Reading) -> Iterator[str]:
        before = self._before[engine]
        if not isinstance(before.rows, Exception):
            if isinstance(after.rows, Exception):
                yield f"{engine} can no longer read the table: {after.rows}"
                return
            yield from self._rows(engine, before.rows, after.rows)
        if not isinstance(before.matches, Exception):
            if isinstance(after.matches, Exception):
                if UUID_PARTITION_ERROR not in str(after.matches):
                    yield f"{engine} can no longer filter the table: {after.matches}"
                return
            yield from self._matches(engine, before.matches, after.matches)

    def _rows(self, engine: str, before: list[Row], after: list[Row]) -> Iterator[str]:
        for id_ in dict.fromkeys(row["id"] for row in before + after):
            old, new = _with_id(before, id_), _with_id(after, id_)
            if any(row.get(LINEAGE[0], 0) is None for row in old):
                # A row from before format v3 gets its lineage at the next commit, whoever makes that.
                old, new = _without_lineage(old), _without_lineage(new)
            if _texts(old) != _texts(new) and not self._is_toward_writer(id_, old, new):
                yield f"{engine} read {old}, and now reads {new}; its writer read {self._meant(id_)}"

    def _is_toward_writer(self, id_: int, old: list[Row], new: list[Row]) -> bool:
        meant = self._meant(id_)
        if meant is None:
            # An id is one row. An engine that missed the delete of an update saw the row's old version too.
            return len(old) > len(new) == 1 and _texts(new) <= _texts(old)
        if len(new) != len(old) and len(new) != len(meant):
            return False
        for column in new[0] if new else ():
            cells = _cells(new, column)
            if cells <= _cells(old, column) or cells == _cells(meant, column):
                continue
            # The writer may be an engine that does not show lineage.
            if column not in LINEAGE or old or column in meant[0]:
                return False
        return True

    def _matches(self, engine: str, before: Matches, after: Matches) -> Iterator[str]:
        if before.get(COUNT) != after.get(COUNT):
            [old], [new] = before[COUNT], after[COUNT]
            meant = sum(len(self._meant(id_) or ()) for id_ in self._writers.rows)
            if not _is_between(new, old, meant):
                yield f"{engine} counted {old} rows, and now counts {new}; their writers read {meant}"
        for at, where in enumerate(self._filters):
            was, now = Counter(before[at]), Counter(after[at])
            changed = (id_ for id_ in was | now if now[id_] != was[id_])
            wrong = [id_ for id_ in changed if now[id_] != self._selected(engine, where, id_)]
            if wrong:
                yield (
                    f"for {where}, {engine} found {sorted(before[at])}, and now finds {sorted(after[at])}; "
                    f"the writer of row {wrong[0]} read {self._meant(wrong[0])}"
                )

    def _selected(self, engine: str, where: Filter, id_: int) -> int | None:
        """How many rows with this id the filter selects from what their writer read, or else this engine."""
        meant = self._meant(id_)
        if meant is None:
            meant = self._read(engine, id_)
        if meant is None:
            return None
        return sum(where.selects(row, nan_is_greatest=engine in NAN_IS_GREATEST) for row in meant)

    def _meant(self, id_: int) -> list[Row] | None:
        """The rows with this id as their writer read them, if it could.

        A column that was changed after the row was written is as the engine that changed it read it.
        """
        write = self._writers.rows.get(id_)
        if write is None:
            return None
        meant = self._read(write.engine, id_)
        # A delete says what it meant even if it left its own engine unable to read the table.
        if write.is_delete and (meant is None or write.is_misfiled):
            return []
        if meant is None:
            return None
        for column, change in self._writers.columns.items():
            theirs = self._read(change.engine, id_) or []
            if change.number > write.number and len(theirs) == len(meant):
                meant = [
                    a | {column: b[column]} if column in b else a for a, b in zip(meant, theirs, strict=True)
                ]
        return meant

    def _read(self, engine: str, id_: int) -> list[Row] | None:
        rows = self._before[engine].rows
        return None if isinstance(rows, Exception) else _with_id(rows, id_)


def _with_id(rows: list[Row], id_: int) -> list[Row]:
    return [row for row in rows if row["id"] == id_]


def _without_lineage(rows: list[Row]) -> list[Row]:
    return [{name: cell for name, cell in row.items() if name not in LINEAGE} for row in rows]


def _texts(values: Sequence[Any]) -> Counter[str]:
    """As text, NaN equals NaN and the two zeros differ."""
    return Counter(map(repr, values))


def _cells(rows: list[Row], column: str) -> Counter[str]:
    return _texts([row.get(column) for row in rows])


def _is_between(number: int, one: int, other: int) -> bool:
    return min(one, other) <= number <= max(one, other)
