"""Real clients whose commit applies but whose reply never arrives.

Whatever a client then does, resend or clean up, the table stays whole and holds the change once.
"""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow as pa
import pytest

from support import duck, iceberg, unique
from support.clickhouse import ClickHouse
from support.proxy import FAULTS, Proxy

BEFORE = [(1, 10), (2, 20)]
AFTER = {"insert": [(1, 10), (2, 20), (3, 30)], "update": [(1, 11), (2, 21)], "delete": [(2, 20)]}
SQL = {
    "insert": "INSERT INTO {} VALUES (3, 30)",
    "update": "UPDATE {} SET x = x + 1",
    "delete": "DELETE FROM {} WHERE id = 1",
}
CLICKHOUSE_SQL = SQL | {
    "update": "ALTER TABLE {} UPDATE x = x + 1 WHERE true",
    "delete": "ALTER TABLE {} DELETE WHERE id = 1",
}

ONCE = [
    pytest.param(None, 0, id="control"),
    *(pytest.param(fault, 1, id=f"{fault}-once") for fault in FAULTS),
]
ALWAYS = [pytest.param(fault, math.inf, id=f"{fault}-always") for fault in FAULTS]
each_change = pytest.mark.parametrize("change", AFTER)
each_fault = pytest.mark.parametrize(("fault", "times"), ONCE + ALWAYS)


def arrow(pairs):
    return pa.Table.from_pylist([{"id": id_, "x": x} for id_, x in pairs])


class Trial:
    """A new table that holds `BEFORE`, and one change to it through a proxy that loses replies."""

    def __init__(self, server, proxy, change, fault, times):
        self.server, self.proxy, self.change, self.fault = server, proxy, change, fault
        self.access, self.namespace = server.access.at(proxy.url), unique("ns")
        self.name = f"{self.namespace}.t"
        catalog = iceberg.catalog(server.access)
        catalog.create_namespace(self.namespace)
        self.table = catalog.create_table(self.name, arrow(BEFORE).schema)
        self.table.append(arrow(BEFORE))
        proxy.lose_replies(fault, times)

    def succeeds(self, write):
        """Runs `write`, checks the table, and returns whether the client reported success."""
        failure = None
        try:
            write()
        except Exception as error:
            failure = error
        commits = self.proxy.commits()
        assert commits, failure
        assert commits[0].lost == bool(self.fault)
        # A 4xx would tell the client that nothing was stored.
        assert all(commit.status in (200, 204) for commit in commits)
        iceberg.assert_whole(self.server.access, self.name)
        held = self.table.refresh().scan().to_arrow().to_pylist()
        assert sorted((row["id"], row["x"]) for row in held) == AFTER[self.change]
        return not failure


@pytest.fixture
def trial(server, proxy, change, fault, times):
    return Trial(server, proxy, change, fault, times)


@each_change
@each_fault
def test_duckdb(trial, change, times):
    with duck.connect(trial.access) as db:
        assert trial.succeeds(lambda: db.execute(SQL[change].format(f"lake.{trial.name}"))) == (times <= 1)


@each_change
@each_fault
def test_pyiceberg(trial, change, fault):
    table = iceberg.catalog(trial.access).load_table(trial.name)

    def increment():
        read = table.scan().to_arrow().to_pylist()
        table.overwrite(arrow((row["id"], row["x"] + 1) for row in read))

    write = {
        "insert": lambda: table.append(arrow([(3, 30)])),
        "update": increment,
        "delete": lambda: table.delete("id = 1"),
    }[change]
    # PyIceberg never resends, so it can only report that it does not know.
    assert trial.succeeds(write) == (fault is None)


@each_change
@each_fault
def test_spark(trial, spark, change, fault, times):
    # By default Java tries six times, over half a minute.
    lake = spark.add_catalog(trial.access, properties={"rest.client.max-retries": "1"})
    succeeded = trial.succeeds(lambda: spark.sql(SQL[change].format(f"{lake}.{trial.name}")))
    # After its last 5xx, Java loads the table and finds its snapshot. After its last reset it gives up.
    assert succeeded == ((fault, times) != ("reset", math.inf))
    assert len({commit.headers["Idempotency-Key"] for commit in trial.proxy.commits()}) == 1


def clickhouse_succeeds(trial):
    with closing(ClickHouse(trial.access)) as session:
        statement = CLICKHOUSE_SQL[trial.change].format(session.table(trial.namespace))
        return trial.succeeds(lambda: session.sql(statement))


@each_change
@pytest.mark.parametrize(("fault", "times"), ONCE)
def test_clickhouse(trial):
    assert clickhouse_succeeds(trial)


def test_clickhouse_gives_up_and_cannot_delete_its_live_files(server):
    def run(change, fault):
        with closing(Proxy(server.port)) as proxy:
            assert not clickhouse_succeeds(Trial(server, proxy, change, fault, math.inf)), (change, fault)
            assert {each.status for each in proxy.exchanges if each.method == "DELETE"} == {403}

    # ClickHouse resends for half a minute whatever its settings say, so these wait side by side.
    cases = list(itertools.product(AFTER, FAULTS))
    with ThreadPoolExecutor(len(cases)) as pool:
        list(pool.map(run, *zip(*cases, strict=True)))
