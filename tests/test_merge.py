"""Real clients whose appends lose their race, and are merged by the server."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pyiceberg.exceptions import CommitFailedException

from support import duck, iceberg
from support.cluster import metrics
from support.iceberg import ARROW_SCHEMA, assert_whole, rows, values
from support.maintenance import maintain
from support.proxy import Proxy

NO_RETRIES = {"commit.retry.num-retries": "0"}
MERGING = NO_RETRIES | {"floeberg.commit.merge-appends": "true"}
WRITERS = 32


def assert_32_writers_land(access, turns):
    catalog = iceberg.catalog(access)
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", ARROW_SCHEMA, properties=MERGING)
    wanted = [[f"{writer}-{turn}" for turn in range(turns)] for writer in range(WRITERS)]
    ready = threading.Barrier(WRITERS, timeout=120)

    def write(own_values):
        own = iceberg.catalog(access).load_table("n.t")
        ready.wait()
        for value in own_values:
            own.append(rows(value))

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(write, wanted))

    snapshots = table.refresh().snapshots()
    assert values(table) == sorted(itertools.chain(*wanted))
    counted = [(it.sequence_number, int(it.summary["total-records"])) for it in snapshots]
    assert counted == [(number, number) for number in range(1, turns * WRITERS + 1)]
    assert [it.parent_snapshot_id for it in snapshots] == [None, *(it.snapshot_id for it in snapshots[:-1])]
    return table


def test_32_pyiceberg_writers_without_retries_all_succeed(start_server):
    server = start_server()
    table = assert_32_writers_land(server.access, turns=2)
    assert len(table.current_snapshot().manifests(table.io)) < 2 * WRITERS
    assert metrics(server)["merged_appends_total"] >= WRITERS - 1
    assert metrics(server)["commit_conflicts_total"] == 0
    server.run("check")


def test_32_pyiceberg_writers_all_succeed_on_two_nodes(cluster):
    nodes = [cluster.node(), cluster.node()]
    with closing(Proxy(*(node.port for node in nodes))) as balancer:
        assert_32_writers_land(nodes[0].access.at(balancer.url), turns=1)
    nodes[0].run("check")


def test_an_append_in_which_pyiceberg_merges_manifests_is_merged(server, catalog, namespace):
    eager = {"commit.manifest-merge.enabled": "true", "commit.manifest.min-count-to-merge": "2"}
    table = catalog.create_table(f"{namespace}.t", ARROW_SCHEMA, properties=MERGING | eager)
    with table.update_spec() as spec:
        spec.add_identity("s")
    table.append(rows("a", "b"))
    late = catalog.load_table(table.name())
    table.append(rows("c"))
    table.delete("s = 'a'")
    late.append(rows("a", "d", first_id=7))
    assert values(late) == ["a", "b", "c", "d"]
    assert late.scan(row_filter="s = 'a'").to_arrow()["id"].to_pylist() == [7]
    assert_whole(server.access, f"{namespace}.t")


def test_without_the_property_only_a_loss_to_compaction_is_merged(server, proxy, catalog, namespace):
    name = f"{namespace}.t"
    table = catalog.create_table(name, ARROW_SCHEMA, properties=NO_RETRIES)
    table.append(rows("a"))
    table.append(rows("b"))
    first, second = catalog.load_table(name), catalog.load_table(name)
    assert maintain(server, name)["data files"] == (2, 1)
    first.append(rows("c"))
    with pytest.raises(CommitFailedException, match="branch main has changed"):
        second.append(rows("refused"))

    proxy.before_commit = lambda: maintain(server, name)
    with duck.connect(server.access.at(proxy.url)) as db:
        db.execute(f"INSERT INTO lake.{name} VALUES (0, 'd')")
    operations = [it.summary.operation.value for it in table.refresh().snapshots()]
    assert operations == ["append", "append", "replace", "append", "replace", "append"]
    assert values(table) == ["a", "b", "c", "d"]
    assert_whole(server.access, name)


def test_duckdb_is_merged_when_a_commit_overtakes_its_first_load(server, catalog, namespace):
    table = catalog.create_table(f"{namespace}.t", ARROW_SCHEMA, properties=MERGING)
    with duck.connect_among_writers(server.access) as db:
        db.execute("BEGIN")
        table.append(rows("rival"))
        db.execute(f"INSERT INTO lake.{namespace}.t VALUES (0, 'duckdb'); COMMIT")
    assert values(table.refresh()) == ["duckdb", "rival"]
