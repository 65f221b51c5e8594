"""Plays a script on a new table, and holds each maintenance to the rule."""

from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from string import Template
from typing import TypeVar

from support import unique
from support.commits import Json
from support.iceberg import assert_whole
from support.plans import SERVER_SIDE
from support.random_sql import engines
from support.random_sql.filters import Filter
from support.random_sql.isolation import EngineCrash, Isolated
from support.random_sql.maintainer import Maintainer
from support.random_sql.pyiceberg_engine import PyIcebergEngine
from support.random_sql.rule import Reading, Rule, Write, Writers
from support.random_sql.schema import Shape
from support.random_sql.script import Maintain, Run, Step
from support.rest import Rest, ok, table_path
from support.server import Server
from support.spark import Spark

Answer = TypeVar("Answer")
NO_TABLE = Shape(version=0, columns={}, partitioning={}, history=[])
BREACHES_SHOWN = 6


class Stage:
    """The server and the engines that all trials share. The server runs with `SERVER_FLAGS`."""

    def __init__(self, server: Server, spark: Spark) -> None:
        self.access = server.access
        self.rest, self.maintainer, self.namespace = Rest(self.access), Maintainer(server), unique("ns")
        self.rest.create_namespace(self.namespace)
        self._embedded = {
            "duckdb": Isolated(engines.DuckDbEngine, self.access),
            "clickhouse": Isolated(engines.ClickHouseEngine, self.access),
            "pyiceberg": Isolated(PyIcebergEngine, self.access),
        }
        self.engines: dict[str, engines.Engine] = {
            **self._embedded,
            "spark": engines.SparkEngine(spark, self.access, {}),
            "spark-served": engines.SparkEngine(spark, self.access, SERVER_SIDE),
        }
        self.threads = ThreadPoolExecutor(len(self.engines))

    def close(self) -> None:
        self.threads.shutdown()
        for engine in self._embedded.values():
            engine.close()


@dataclass
class Trial:
    """`tally` counts what happened, by keys such as `("duckdb", "Delete", "committed")`."""

    stage: Stage
    table: str = ""
    shape: Shape = NO_TABLE
    tally: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    # Each step so far, and what came of it.
    log: list[tuple[Step, str]] = field(default_factory=list)
    _metadata: Json = field(default_factory=dict)
    _writers: Writers = field(default_factory=Writers)
    _row_writers_at: dict[int, dict[int, Write]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.table = f"{self.stage.namespace}.{unique('t')}"

    def play(self, steps: Iterable[Step]) -> None:
        """Fails with the script so far if a maintenance breaks the rule."""
        for step in steps:
            if isinstance(step, Run):
                self._run(step)
            elif breaches := self._maintain(step):
                raise AssertionError("\n".join([*breaches[:BREACHES_SHOWN], self.script()]))

    def script(self) -> str:
        return "\n".join(["[", *(f"    {step!r},  # {outcome}" for step, outcome in self.log), "]"])

    def selected(self, engine: str, where: Filter) -> list[int]:
        """The ids that the engine finds with this filter."""
        found = self._attempt(engine, lambda it: it.matches(self.table, [where]))
        return [] if isinstance(found, Exception) else sorted(found[0])

    def _run(self, run: Run) -> None:
        ancestors = {f"back{steps}": id_ for steps, id_ in enumerate(self.shape.history)}
        text = Template(run.text).safe_substitute(ancestors)
        error = self._attempt(run.engine, lambda it: it.execute(self.table, text))
        is_new, committed = not self._metadata, self._refresh()
        if committed and is_new:
            self.stage.maintainer.hold(self.table)
        if committed:
            self._writers.record(len(self.log), run, self.shape)
            self._follow_snapshot()
        outcome = "committed" if committed else "refused" if error else "idle"
        self.tally[run.engine, run.kind, outcome] += 1
        self.log.append((run, f"{outcome}: {_brief(error)}" if error else outcome))

    def _maintain(self, step: Maintain) -> list[str]:
        maintainer, history = self.stage.maintainer, self.shape.history
        before = self._read(step)
        rule = Rule(before, self._writers, step.filters)
        compact = maintainer.compact_on_request if step.how == "request" else maintainer.compact_in_background
        complaints = compact(self.table)
        if step.expire:
            complaints += maintainer.expire_everything(self.table)
        changed = self._refresh()
        self._follow_snapshot()
        outcome = "compacted" if self.shape.history[:1] != history[:1] else "idle"
        self.tally["maintenance", step.how, outcome] += 1
        blind = {name: it.rows for name, it in before.items() if isinstance(it.rows, Exception)}
        self.log.append((step, "; ".join([outcome, *(f"{n}: {_brief(it)}" for n, it in blind.items())])))
        for engine, reading in before.items():
            for question, answer in (("rows", reading.rows), ("filters", reading.matches)):
                self.tally[
                    engine, question, "unanswered" if isinstance(answer, Exception) else "answered"
                ] += 1

        # It is right to complain about a table that one of its own writers cannot read.
        breaches = [] if any(it.engine in blind for it in self._writers.rows.values()) else complaints
        if step.expire and "pyiceberg" in before.keys() - blind.keys():
            breaches += self._lost_files()
        if changed or step.expire:
            for engine, after in self._read(step).items():
                breaches += rule.breaches(engine, after)
        return breaches

    def _lost_files(self) -> list[str]:
        """The engines would not miss them: they have caches, and a read restores a file from the trash."""
        try:
            assert_whole(self.stage.access, self.table)
        except UnicodeDecodeError:
            # PyIceberg cannot list a manifest in which ClickHouse gave binary partition values as text.
            return []
        except AssertionError as error:
            return [str(error)]
        return []

    def _read(self, step: Maintain) -> dict[str, Reading]:
        def read(engine: str) -> Reading:
            return Reading(
                self._attempt(engine, lambda it: it.rows(self.table, self.shape)),
                self._attempt(engine, lambda it: it.matches(self.table, step.filters)),
            )

        return dict(zip(step.readers, self.stage.threads.map(read, step.readers), strict=True))

    def _attempt(self, engine: str, call: Callable[[engines.Engine], Answer]) -> Answer | Exception:
        try:
            return call(self.stage.engines[engine])
        except EngineCrash as crash:
            self.tally[engine, "process", "crashed"] += 1
            return crash
        except Exception as error:
            return error

    def _refresh(self) -> bool:
        """Loads the table, and says whether it has changed."""
        reply = self.stage.rest.get(table_path(*self.table.split(".")))
        if reply.status_code == 404 and not self._metadata:
            return False
        earlier, self._metadata = self._metadata, ok(reply)["metadata"]
        self.shape = Shape.of(self._metadata)
        return bool(self._metadata != earlier)

    def _follow_snapshot(self) -> None:
        """Remembers who wrote the rows of the current snapshot. After a rollback, recalls that instead."""
        known = next((it for it in self.shape.history if it in self._row_writers_at), None)
        if self.shape.history and known == self.shape.history[0]:
            self._writers.rows = self._row_writers_at[self.shape.history[0]]
        for snapshot in self.shape.history:
            self._row_writers_at.setdefault(snapshot, self._writers.rows)


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
