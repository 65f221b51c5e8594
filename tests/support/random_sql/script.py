"""The steps of a script. Their `repr` is Python, so that a failure can be pasted into a test."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal

from support.random_sql.filters import Filter

EMBEDDED = ("duckdb", "clickhouse", "pyiceberg")


class _Terse:
    """Shows the first two fields by position, and the others only where they are set."""

    def __repr__(self) -> str:
        shown = [
            repr(getattr(self, it.name)) if at < 2 else f"{it.name}={getattr(self, it.name)!r}"
            for at, it in enumerate(fields(self))  # type: ignore[arg-type]
            if at < 2 or getattr(self, it.name) != it.default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, repr=False)
class Run(_Terse):
    """A statement, which makes its engine the writer of the rows with `ids`, or of a `column`.

    In `text`, `$t` is the table and `$back2` is the id of the current snapshot's grandparent.
    """

    engine: str
    text: str
    ids: Sequence[int] = ()
    column: str | None = None
    kind: str = "other"


@dataclass(frozen=True, repr=False)
class Maintain(_Terse):
    """Asks `readers` the same questions before and after a compaction.

    One in the background leaves files with few deletes alone, which one on request never does.
    With `expire`, all history and every unreferenced file go too.
    """

    how: Literal["request", "background"] = "request"
    readers: Sequence[str] = EMBEDDED
    filters: Sequence[Filter] = ()
    expire: bool = False


Step = Run | Maintain
