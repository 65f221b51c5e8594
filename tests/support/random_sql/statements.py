"""Statements, before an engine's dialect gives them words. Every table has the key column `id`."""

from dataclasses import dataclass

from support.random_sql.filters import Filter
from support.random_sql.schema import Columns, Kind, Term
from support.random_sql.values import Value


@dataclass(frozen=True)
class Rows:
    """A row for each id. The values of each column repeat: a row takes the one at `id % len(values)`."""

    ids: range
    values: dict[str, list[Value]]


@dataclass(frozen=True)
class Create:
    columns: Columns
    partitioning: list[Term]
    properties: dict[str, str]


@dataclass(frozen=True)
class Insert:
    rows: Rows


@dataclass(frozen=True)
class AddFile:
    """Registers a Parquet file that has no field ids."""

    rows: Rows


@dataclass(frozen=True)
class Merge:
    """Replaces the rows with these ids, and inserts those that are new."""

    rows: Rows


@dataclass(frozen=True)
class Delete:
    where: list[int] | Filter


@dataclass(frozen=True)
class Update:
    ids: list[int]
    column: str
    value: Value


@dataclass(frozen=True)
class AddColumn:
    path: str
    kind: Kind
    default: Value = None


@dataclass(frozen=True)
class DropColumn:
    path: str


@dataclass(frozen=True)
class RenameColumn:
    path: str
    name: str


@dataclass(frozen=True)
class PromoteColumn:
    path: str
    kind: str


@dataclass(frozen=True)
class MoveColumnFirst:
    path: str


@dataclass(frozen=True)
class Repartition:
    """Removes the partition field named `drop`, adds the term `add`, or does both."""

    drop: str | None
    add: Term | None


@dataclass(frozen=True)
class Sort:
    term: Term
    descending: bool
    nulls_first: bool


@dataclass(frozen=True)
class Upgrade:
    version: int


@dataclass(frozen=True)
class Rollback:
    snapshots: int


@dataclass(frozen=True)
class Tidy:
    """One of Spark's own maintenance procedures."""

    procedure: str


ColumnChange = AddColumn | DropColumn | RenameColumn | PromoteColumn | MoveColumnFirst
RowChange = Insert | AddFile | Merge | Delete | Update
Statement = Create | RowChange | ColumnChange | Repartition | Sort | Upgrade | Rollback | Tidy
