"""Conditions on one column, and which rows they should select."""

import math
import operator
from typing import Any, NamedTuple

from support.random_sql.values import native, plain

COMPARISONS = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Filter(NamedTuple):
    """`test` is one of `COMPARISONS` with a `value`, or `null`, `not null` or `nan`."""

    path: str
    kind: str
    test: str
    value: str | None = None

    def selects(self, row: dict[str, Any], *, nan_is_greatest: bool) -> bool:
        cell: Any = row
        for name in self.path.split("."):
            cell = None if cell is None else cell[name]
        if cell is None or self.test in ("null", "not null"):
            return self.test == ("null" if cell is None else "not null")
        is_nan = isinstance(cell, float) and math.isnan(cell)
        if self.test == "nan":
            return is_nan
        if is_nan and nan_is_greatest:
            return self.test in ("<>", ">", ">=")
        return bool(COMPARISONS[self.test](cell, plain(native(self.value, self.kind), self.kind)))
