"""Compaction rewrites what gains something, and no more."""

import random

import pytest
from pyiceberg.manifest import DataFileContent

from support import eventually, files, iceberg
from support.background import compaction_status
from support.iceberg import ARROW_SCHEMA, data_files, rows
from support.maintenance import maintain
from support.rest import Rest

MIB = 1 << 20


def noise(first_id, size):
    """Rows that take about `size` bytes, compressed."""
    source = random.Random(first_id)
    return rows(*(source.randbytes(1024).hex() for _ in range(size // 1024)), first_id=first_id)


@pytest.fixture
def server(start_server):
    return start_server("--maintenance-quiet", "0s")


def settle(server, name, change):
    """Makes a change, and waits until background compaction has looked at it."""
    change()
    for _ in range(2):
        last = compaction_status(server, name)
        server.run("table", "set", name, f"nudge={random.random()}")
        eventually(lambda last=last: compaction_status(server, name) != last)


def test_small_files_merge_with_each_other_and_leave_a_large_one(server, catalog, namespace):
    name = f"{namespace}.t"
    table = catalog.create_table(name, ARROW_SCHEMA)
    table.append(noise(0, 3 * MIB))
    [large] = data_files(table)
    for turn in range(2):
        settle(
            server,
            name,
            lambda at=turn: files.append_small_files(table.refresh(), 8, first_id=10_000 + 8 * at),
        )
        assert large in data_files(table.refresh()) and len(data_files(table)) == 2


@pytest.mark.parametrize("version", ["2", "3"])
def test_only_the_file_that_deletes_touch_is_rewritten(server, catalog, duckdb, namespace, version):
    name = f"{namespace}.t"
    table = catalog.create_table(name, ARROW_SCHEMA)
    server.run("table", "set", name, "--disable", "compaction")
    for at in range(4):
        table.append(noise(1000 * at, 900 << 10))
    server.run("table", "set", name, f"write.target-file-size-bytes={MIB}")
    if version == "3":
        Rest(server.access).table(namespace).commit(
            [], [{"action": "upgrade-format-version", "format-version": 3}]
        ).raise_for_status()
    before = data_files(table.refresh())
    for key in range(1000, 1006):
        duckdb.execute(f"DELETE FROM lake.{name} WHERE id = {key}")

    # A few deleted rows are not worth their file in the background, and on request they are.
    settle(server, name, lambda: server.run("table", "set", name, "--enable", "compaction"))
    assert data_files(table.refresh()) == before
    assert len(files.live_files(table, DataFileContent.POSITION_DELETES)) == 1
    assert maintain(server, name, "--only", "compaction")["delete files"] == (1, 0)
    assert len(data_files(table.refresh()) & before) == 3
    assert duckdb.execute(f"SELECT count(*) FROM lake.{name}").fetchall() == [(4 * 900 - 6,)]


def test_rows_that_are_wide_for_the_target_size_come_to_rest(server, catalog, namespace):
    name = f"{namespace}.t"
    table = catalog.create_table(name, ARROW_SCHEMA, properties={"write.target-file-size-bytes": str(MIB)})
    wide = [random.Random(at).randbytes(300_000).hex() for at in range(12)]
    settle(server, name, lambda: table.append(rows(*wide)))
    for _ in range(2):
        server.run("maintain", name, "--only", "compaction")
    head = table.refresh().current_snapshot()
    server.run("maintain", name, "--only", "compaction")
    assert table.refresh().current_snapshot() == head and iceberg.values(table) == sorted(wide)
