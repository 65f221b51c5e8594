"""Real clients whose commit applies but whose reply never arrives.

Whatever a client then does, resend, rebuild or clean up, the table stays whole and holds the change once.
"""

import math
from contextlib import closing

import pyarrow as pa
import pytest

from support import duck, iceberg
from support.clickhouse import ClickHouse
from support.proxy import FAULTS

BEFORE = [(1, 10), (2, 20)]
AFTER = {"insert": [(1, 10), (2, 20), (3, 30)], "update": [(1, 11), (2, 21)], "delete": [(2, 20)]}
SQL = {
    "insert": "INSERT INTO {} VALUES (3, 30)",
    "update": "UPDATE {} SET x = x + 1",
    "delete": "DELETE FROM {} WHERE id = 1",
}

pytestmark = [
    pytest.mark.parametrize(
        ("fault", "times"),
        [
            pytest.param(None, 0, id="control"),
            *(pytest.param(fault, 1, id=f"{fault}-once") for fault in FAULTS),
            *(pytest.param(fault, math.inf, id=f"{fault}-always") for fault in FAULTS),
        ],
    ),
    pytest.mark.parametrize("change", AFTER),
]


def arrow(pairs):
    return pa.Table.from_pylist([{"id": id_, "x": x} for id_, x in pairs])


@pytest.fixture
def through_proxy(server, proxy):
    return server.access.at(proxy.url)


@pytest.fixture
def attempt(server, proxy, catalog, namespace, change, fault, times):
    """Makes the table `t`. `attempt(write)` runs the change under the fault, checks the table, and returns
    whether the client reported success."""
    table = catalog.create_table(f"{namespace}.t", arrow(BEFORE).schema)
    table.append(arrow(BEFORE))

    def run(write):
        proxy.lose_replies(fault, times)
        failure = None
        try:
            write()
        except Exception as error:
            failure = error
        commits = proxy.commits()
        assert commits, failure
        assert commits[0].status in (200, 204) and commits[0].lost == bool(fault)
        # A 4xx would tell the client that nothing was stored.
        assert {commit.status for commit in commits if commit.body == commits[0].body} == {commits[0].status}
        iceberg.assert_whole(server.access, f"{namespace}.t")
        held = table.refresh().scan().to_arrow().to_pylist()
        assert sorted((row["id"], row["x"]) for row in held) == AFTER[change]
        assert fault or not failure, failure
        return not failure

    return run


def test_duckdb(attempt, through_proxy, namespace, change, times):
    with duck.connect(through_proxy) as db:
        succeeded = attempt(lambda: db.execute(SQL[change].format(f"lake.{namespace}.t")))
    assert succeeded == (times <= 1)


def test_clickhouse(attempt, through_proxy, namespace, change, times):
    statement = {
        "insert": SQL["insert"],
        "update": "ALTER TABLE {} UPDATE x = x + 1 WHERE true",
        "delete": "ALTER TABLE {} DELETE WHERE id = 1",
    }[change]
    with closing(ClickHouse(through_proxy)) as session:
        session.sql("SET http_retry_initial_backoff_ms = 1, http_retry_max_backoff_ms = 2")
        succeeded = attempt(lambda: session.sql(statement.format(session.table(namespace))))
    assert succeeded == (times <= 1)


def test_pyiceberg(attempt, through_proxy, namespace, change, fault):
    table = iceberg.catalog(through_proxy).load_table(f"{namespace}.t")

    def increment():
        read = table.scan().to_arrow().to_pylist()
        table.overwrite(arrow((row["id"], row["x"] + 1) for row in read))

    write = {
        "insert": lambda: table.append(arrow([(3, 30)])),
        "update": increment,
        "delete": lambda: table.delete("id = 1"),
    }[change]
    # PyIceberg never resends, so it can only report that it does not know.
    assert attempt(write) == (fault is None)


def test_spark(attempt, through_proxy, spark, namespace, change, fault):
    lake = spark.add_catalog(through_proxy)
    succeeded = attempt(lambda: spark.sql(SQL[change].format(f"{lake}.{namespace}.t")))
    # After a 5xx, Java looks for its snapshot. After a reset it gives up.
    assert succeeded == (fault != "reset")
