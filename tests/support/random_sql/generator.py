"""Makes a seed's script, a step at a time, to fit what the table has become."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random

from support.random_sql import statements as s
from support.random_sql import tables
from support.random_sql.calls import PyIcebergCalls
from support.random_sql.filters import COMPARISONS, Filter
from support.random_sql.schema import Shape, Struct, family, paths
from support.random_sql.script import EMBEDDED, Maintain, Run, Step
from support.random_sql.sql import ClickHouseSql, DuckDbSql, SparkSql, Sql
from support.random_sql.trial import Trial
from support.random_sql.values import POOLS, Value, random_value

DIALECTS: dict[str, Sql | PyIcebergCalls] = {
    "duckdb": DuckDbSql(),
    "clickhouse": ClickHouseSql(),
    "pyiceberg": PyIcebergCalls(),
    "spark": SparkSql(),
}
# A seed takes its writers from here in turn, so that any run of seeds covers them evenly.
# Spark costs several times what the others do, so it joins only where it is named: after a `+`, only to read.
CASTS = [
    *["duckdb", "spark duckdb", "duckdb clickhouse pyiceberg", "pyiceberg"],
    *["clickhouse", "duckdb", "duckdb pyiceberg", "duckdb clickhouse"],
    *["duckdb", "spark", "clickhouse pyiceberg", "duckdb pyiceberg"],
    *["duckdb", "duckdb clickhouse pyiceberg", "pyiceberg", "duckdb clickhouse"],
    *["duckdb", "spark duckdb clickhouse pyiceberg", "duckdb pyiceberg", "clickhouse pyiceberg"],
    *["duckdb", "duckdb clickhouse pyiceberg", "duckdb pyiceberg", "clickhouse"],
    *["duckdb", "duckdb clickhouse pyiceberg +spark", "duckdb pyiceberg", "pyiceberg"],
    *["duckdb"],
]
FILTERS = 2
# Of the creation and the first insert, which an engine may refuse.
TRIES = 4
Statements = Sequence[s.Statement]


class Generator:
    def __init__(self, seed: int, trial: Trial) -> None:
        self._rng, self._trial = Random(seed), trial
        cast = CASTS[seed % len(CASTS)].split()
        self._writers = [name for name in cast if not name.startswith("+")]
        # ClickHouse is costly to ask, so it reads only some of the tables that it did not write.
        self._readers = [
            it for it in EMBEDDED if it != "clickhouse" or it in cast or self._rng.random() < 0.4
        ]
        self._readers += ["spark"] if {"spark", "+spark"} & set(cast) else []
        if "spark" in self._readers and self._rng.random() < 0.3:
            self._readers.append("spark-served")
        self._in_background = self._rng.random() < 0.25
        self._next_id = self._last_deleted = 0
        self._live: list[int] = []
        self._used: dict[str, list[str]] = {}

    @property
    def _shape(self) -> Shape:
        return self._trial.shape

    def steps(self) -> Iterator[Step]:
        rng = self._rng
        # Each seed keeps to a few kinds of change, so that they meet each other often.
        changes = [self._add, self._drop, self._rename, self._promote, self._move, self._sort, self._rollback]
        changes += [self._upgrade, self._tidy, self._repartition]
        changes = [*rng.sample(changes, 3), self._repartition]
        writes = [self._insert, self._delete, self._delete_where, self._update, self._merge, self._add_file]
        writes = [*rng.sample(writes, 3), self._insert, self._delete]
        in_background = self._in_background

        yield from self._start()
        if in_background:
            yield from self._prepare_background()
        for round_ in range(2 if in_background or rng.random() < 0.3 else 1):
            for _ in range(rng.choice([0, 0, 0, 1]) if in_background else rng.randint(1, 3 - 2 * round_)):
                yield from self._any(changes)
                yield from self._any(writes)
            # A delete, or else a second file, gives the compaction something to do.
            yield from self._runs(self._delete() if in_background or rng.random() < 0.6 else self._insert())
            yield Maintain(
                "background" if in_background and (round_ == 0 or rng.random() < 0.5) else "request",
                self._readers,
                [self._filter() for _ in range(FILTERS)],
                expire=rng.random() < 0.25,
            )

    def _start(self) -> Iterator[Run]:
        for _ in range(TRIES):
            if not self._shape.columns:
                create = tables.random_table(self._rng, self._writers, self._readers)
                if self._in_background and self._rng.random() < 0.5:
                    create = replace(create, partitioning=[tables.BY_DOZENS])
                yield from self._runs([create])
        for _ in range(TRIES):
            if not self._shape.history:
                self._live = []
                yield from self._runs(self._insert())

    def _prepare_background(self) -> Iterator[Run]:
        """Background compaction waits for five manifests of a kind, or five files in a partition."""
        if {"duckdb", "clickhouse", "spark"} & set(self._writers) and self._rng.random() < 0.8:
            yield from self._runs([s.Delete([id_]) for id_ in self._some_ids(4)])
            yield from self._runs(self._upgrade() if self._rng.random() < 0.75 else [])
        else:
            yield from self._runs([s.Delete(self._some_ids(1))])
            for _ in range(4):
                yield from self._runs(self._insert())

    def _any(self, makers: Sequence[Callable[[], Statements]]) -> Iterator[Run]:
        """The first of some random choices that fits the table and its writers."""
        for make in self._rng.sample(makers, len(makers)):
            runs = self._runs(make())
            if first := next(runs, None):
                yield first
                yield from runs
                return

    def _runs(self, statements: Statements) -> Iterator[Run]:
        for statement in statements:
            # PyIceberg makes the changes of metadata that none of the writers has words for.
            stand_in = [] if isinstance(statement, s.RowChange | s.ColumnChange) else ["pyiceberg"]
            for engine in self._rng.sample(self._writers, len(self._writers)) + stand_in:
                if text := DIALECTS[engine].text(statement, self._shape):
                    ids = self._ids(engine, statement)
                    yield Run(engine, text, ids, _column(statement), type(statement).__name__)
                    break

    def _ids(self, engine: str, statement: s.Statement) -> Sequence[int]:
        """The rows that the statement writes. They join or leave those that later statements aim at."""
        match statement:
            case s.Insert(rows) | s.AddFile(rows) | s.Merge(rows):
                self._live = sorted({*self._live, *rows.ids})
                self._next_id = max(self._next_id, rows.ids.stop)
                return rows.ids
            case s.Delete(where):
                ids = self._trial.selected(engine, where) if isinstance(where, Filter) else where
                self._live = [it for it in self._live if it not in ids]
                self._last_deleted = max(ids, default=0)
                return ids
            case s.Update(ids):
                return ids
        return ()

    def _rows(self, ids: range) -> s.Rows:
        values = {
            name: [random_value(self._rng, kind) for _ in range(self._rng.randint(1, 3))]
            for name, kind in self._shape.columns.items()
            if name != "id"
        }
        # Rows land in the partitions of earlier ones more often if they share their values.
        for name, new in values.items():
            kind = self._shape.columns[name]
            if isinstance(kind, str):
                used = self._used.setdefault(family(kind), [])
                if used and self._rng.random() < 0.7:
                    new[0] = self._rng.choice(used)
                used += [it for it in new if isinstance(it, str)]
        return s.Rows(ids, values)

    def _new_rows(self) -> s.Rows:
        # In the background a file is kept, with its deletes, as long as most of its rows are left.
        first = [48] if self._in_background else [12, 18, 24]
        count = self._rng.choice([1, 3, 6, 12] if self._live else first)
        return self._rows(range(self._next_id, self._next_id + count))

    def _some_ids(self, count: int) -> list[int]:
        return sorted(self._rng.sample(self._live, min(count, len(self._live))))

    def _filter(self) -> Filter:
        rng, primitives = self._rng, self._shape.primitives()
        sources = [path for _, path in self._shape.partitioning.values() if path in primitives]
        path = rng.choice([*primitives, *(it for it in primitives if it != "id"), *sources, *sources])
        kind = primitives[path]
        pool = [str(it) for it in self._live] if path == "id" else self._used.get(family(kind))
        value = rng.choice(pool or POOLS[family(kind)])
        test = rng.choice([*COMPARISONS, "=", "=", "=", "null", "null", "not null"])
        if test not in COMPARISONS:
            return Filter(path, kind, test)
        return Filter(path, kind, "nan") if value == "NaN" else Filter(path, kind, test, value)

    def _insert(self) -> Statements:
        return [s.Insert(self._new_rows())]

    def _add_file(self) -> Statements:
        # The first makes the name mapping. A second could meet a stale one, which is rightly reported.
        return [] if self._trial.tally["pyiceberg", "AddFile", "committed"] else [s.AddFile(self._new_rows())]

    def _merge(self) -> Statements:
        return [s.Merge(self._rows(range(max(self._next_id - 2, 0), self._next_id + 2)))]

    def _delete(self) -> Statements:
        ids = self._some_ids(1 if self._in_background else self._rng.choice([1, 1, 2, 4]))
        # This row has the values and the dozen of the last that was deleted, so it is often in the same file.
        neighbour = self._last_deleted + (6 if self._last_deleted % 12 < 6 else -6)
        if neighbour in self._live and (self._in_background or self._rng.random() < 0.5):
            ids = sorted({neighbour, *ids[1:]})
        return [s.Delete(ids)] if ids else []

    def _delete_where(self) -> Statements:
        return [s.Delete(self._filter())]

    def _update(self) -> Statements:
        columns = [it for it in self._shape.columns.items() if it[0] != "id"]
        if not columns or not self._live:
            return []
        name, kind = self._rng.choice(columns)
        return [s.Update(self._some_ids(self._rng.choice([1, 3])), name, random_value(self._rng, kind))]

    def _path(self) -> str:
        return self._rng.choice([path for path, _ in paths(self._shape.columns) if path != "id"])

    def _free_name(self, parent: str) -> str:
        """The first that is free, which is often one that another column had."""
        taken = dict(paths(self._shape.columns))
        return next(name for name in tables.NAMES if parent + name not in taken)

    def _add(self) -> Statements:
        rng = self._rng
        structs = [f"{path}." for path, kind in paths(self._shape.columns) if isinstance(kind, Struct)]
        parent = rng.choice(["", *structs])
        kind = tables.random_kind(rng, self._shape.version, self._readers)
        default: Value = None
        if self._shape.version >= 3 and "duckdb" in self._writers and isinstance(kind, str):
            default = random_value(rng, kind)
        return [s.AddColumn(parent + self._free_name(parent), kind, default)]

    def _drop(self) -> Statements:
        path = self._path()
        parent = path.rpartition(".")[0]
        kinds = dict(paths(self._shape.columns))
        siblings = [it for it in kinds if it.rpartition(".")[0] == parent and it not in ("id", path)]
        if not siblings or any(source.startswith(path) for _, source in self._shape.partitioning.values()):
            return []
        return [s.DropColumn(path), *([s.AddColumn(path, kinds[path])] if self._rng.random() < 0.5 else [])]

    def _rename(self) -> Statements:
        path = self._path()
        parent, dot, _ = path.rpartition(".")
        return [s.RenameColumn(path, self._free_name(parent + dot))]

    def _promote(self) -> Statements:
        narrow = [it for it in self._shape.primitives().items() if it[1] in tables.PROMOTIONS]
        if not narrow:
            return []
        path, kind = self._rng.choice(narrow)
        return [s.PromoteColumn(path, tables.PROMOTIONS[kind])]

    def _move(self) -> Statements:
        return [s.MoveColumnFirst(self._path())]

    def _repartition(self) -> Statements:
        rng, now = self._rng, self._shape.partitioning
        drop = rng.choice(list(now)) if now and (len(now) > 1 or rng.random() < 0.85) else None
        add = tables.random_term(rng, self._shape.primitives(), self._writers)
        if add[1] in (path for name, (_, path) in now.items() if name != drop) or add in now.values():
            return [s.Repartition(drop, None)] if drop else []
        return [s.Repartition(drop, None if drop and rng.random() < 0.3 else add)]

    def _sort(self) -> Statements:
        term = tables.random_term(self._rng, self._shape.primitives(), self._writers)
        return [s.Sort(term, descending=self._rng.random() < 0.5, nulls_first=self._rng.random() < 0.5)]

    def _upgrade(self) -> Statements:
        return [s.Upgrade(self._shape.version + 1)] if self._shape.version < 3 else []

    def _rollback(self) -> Statements:
        ancestors = len(self._shape.history) - 1
        return [s.Rollback(self._rng.randint(1, min(ancestors, 3)))] if ancestors > 0 else []

    def _tidy(self) -> Statements:
        procedures = ["rewrite_manifests", "rewrite_position_delete_files", "rewrite_data_files"]
        return [s.Tidy(self._rng.choice(procedures))]


def _column(statement: s.Statement) -> str | None:
    """The column that the statement changes, by the name that it has afterwards."""
    if isinstance(statement, s.RenameColumn) and "." not in statement.path:
        return statement.name
    return statement.path.partition(".")[0] if isinstance(statement, s.ColumnChange) else None
