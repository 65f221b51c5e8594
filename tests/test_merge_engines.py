"""DuckDB, ClickHouse and Spark append to one table, and none of them is refused."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support import duck
from support.clickhouse import ClickHouse
from support.iceberg import assert_whole, values
from support.maintenance import maintain
from support.proxy import FAULTS, is_commit

each_version = pytest.mark.parametrize("version", [2, 3])


class Lake:
    """A partitioned table that merges appends, and the engines that write its format, behind the proxy."""

    def __init__(self, server, proxy, namespace, spark, catalog, version, db, clickhouse):
        self.server, self.spark, self.catalog, self.version = server, spark, catalog, version
        self.name = f"{namespace}.t"
        self.in_spark = f"{spark.add_catalog(server.access.at(proxy.url))}.{self.name}"
        spark.sql(
            f"""CREATE TABLE {self.in_spark} (id bigint, s string) USING iceberg PARTITIONED BY (id)
            TBLPROPERTIES ('format-version'='{version}', 'floeberg.commit.merge-appends'='true',
            'commit.retry.num-retries'='0', 'commit.manifest.min-count-to-merge'='3')"""
        )
        self.engines = {
            "duckdb": lambda statement: db.execute(statement.format(f"lake.{self.name}")).fetchall(),
            "clickhouse": lambda statement: clickhouse.sql(statement.format(clickhouse.table(namespace))),
            "spark": lambda statement: spark.sql(statement.format(self.in_spark)),
        }
        self.written = []

    def insert(self, engine, value):
        """Adds a row to each of two partitions."""
        self.engines[engine](f"INSERT INTO {{}} VALUES (0, '{value}'), (1, '{value}')")
        self.written += [value, value]

    def assert_each_row_is_there_once(self):
        table, expected = self.catalog.load_table(self.name), sorted(self.written)
        assert values(table) == expected
        for engine, run in self.engines.items():
            assert sorted(s for (s,) in run("SELECT s FROM {}")) == expected, engine
            assert run("SELECT count(*) FROM {} WHERE id = 1") == [(len(expected) // 2,)], engine
        summary, files = table.current_snapshot().summary, [task.file for task in table.scan().plan_files()]
        totals = [int(summary[f"total-{what}"]) for what in ("records", "data-files", "files-size")]
        assert totals == [len(expected), len(files), sum(file.file_size_in_bytes for file in files)]
        if self.version == 3:
            ids = {id_ for (id_,) in self.engines["spark"]("SELECT _row_id FROM {}")}
            assert len(ids) == len(expected) and max(ids) < table.metadata.next_row_id
        assert_whole(self.server.access, self.name)


@pytest.fixture
def lake(server, proxy, namespace, spark, catalog, version):
    access = server.access.at(proxy.url)
    with duck.connect_among_writers(access) as db, closing(ClickHouse(access)) as clickhouse:
        yield Lake(server, proxy, namespace, spark, catalog, version, db, clickhouse)


@each_version
def test_each_engine_loses_a_race_and_is_merged(lake, proxy, duckdb):
    def rival():
        duckdb.execute(f"INSERT INTO lake.{lake.name} VALUES (0, 'rival'), (1, 'rival')")
        lake.written += ["rival", "rival"]

    proxy.before_commit = rival
    # The first of these is a first append. By the last, Spark merges manifests of its own accord.
    order = sorted(lake.engines)
    for engine in order:
        lake.insert(engine, engine)
    assert [commit.status < 300 for commit in proxy.commits()] == [True] * len(order)
    # Spark deletes those of its files that the committed snapshot does not name.
    assert {each.status for each in proxy.exchanges if each.method == "DELETE"} <= {204}
    lake.assert_each_row_is_there_once()
    numbers = lake.spark.sql(f"SELECT sequence_number FROM {lake.in_spark}.entries WHERE status < 2")
    assert sorted(number for (number,) in numbers) == sorted([*range(1, 2 * len(order) + 1)] * 2)


@each_version
def test_engines_append_together_under_compaction_and_lost_replies(lake, server, proxy):
    faults, sent, commits = itertools.cycle(FAULTS), set(), []

    def is_lost(exchange):
        """Every other commit loses its first reply."""
        if not is_commit(exchange) or exchange.body in sent:
            return False
        sent.add(exchange.body)
        return len(sent) % 2 == 0

    with ThreadPoolExecutor(len(lake.engines) + 1) as pool:
        for turn in range(4):
            proxy.lose_replies(next(faults), math.inf, is_lost)
            inserts = [pool.submit(lake.insert, engine, f"{engine}-{turn}") for engine in lake.engines]
            for each in [*inserts, pool.submit(maintain, server, lake.name)]:
                each.result()
            commits += proxy.commits()

    assert {commit.status for commit in commits} <= {200, 204}
    assert sum(commit.lost for commit in commits) == 6
    assert lake.spark.sql(f"SELECT 1 FROM {lake.in_spark}.snapshots WHERE operation = 'replace'")
    lake.assert_each_row_is_there_once()
