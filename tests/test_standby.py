"""`serve --standby` and `floeberg promote`."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError

from support import aws, eventually, iceberg
from support.backups import caught_up, in_a_folder, new_table, put, stored
from support.cluster import metrics
from support.iceberg import ARROW_SCHEMA, rows, values
from support.rest import Rest, error


def in_step(primary, standby):
    caught_up(primary)
    caught_up(standby)


def test_a_standby_follows_through_restarts_serves_reads_and_is_promoted(backup):
    primary = backup.serve()
    table, catalog = new_table(primary), iceberg.catalog(primary.access)
    state = put(table, "first")
    caught_up(primary)
    standby = backup.standby()
    assert stored(standby, table) == state

    catalog.create_table("n.rows", ARROW_SCHEMA).append(rows("a", "b"))
    state |= put(table, "second")
    in_step(primary, standby)
    assert values(iceberg.catalog(standby.access).load_table("n.rows")) == ["a", "b"]
    follower = Rest(standby.access).table("n")
    assert "this server is a standby" in error(follower.rest.post(table.path, table.next_append()), 403)
    for size in (10, 200_000):
        with aws.refused("AccessDenied", "this server is a standby"):
            put(follower, "refused", size)

    # What changed while the primary ran without a backup comes with its next base.
    flags, primary.flags = primary.flags, [backup.key]
    primary.restart()
    table.s3.delete_object(Bucket=table.bucket, Key="first")
    del state["first"]
    state |= put(table, "third")
    primary.flags = flags
    in_step(primary.restart(), standby)
    assert stored(standby, table) == state
    standby.kill()
    state |= put(table, "fourth", 100)
    caught_up(primary)
    primary.kill()

    standby.start().run("promote", "--yes")
    assert stored(standby, table) == state
    state |= put(follower, "fifth")
    standby.restart().run("check", "--deep")
    state |= put(follower, "sixth")
    caught_up(standby)
    assert stored(backup.restore()[0], table) == state
    assert metrics(primary.start())["read_only"] == 1


def test_a_primary_that_still_runs_stops_taking_writes_and_hands_over_its_last(backup):
    primary = backup.serve()
    table, acknowledged, stop = new_table(primary), {}, threading.Event()
    caught_up(primary)
    standby = backup.standby()

    def write():
        with pytest.raises(ClientError, match="takes no writes"):
            while not stop.is_set():
                acknowledged.update(put(table, str(len(acknowledged)), 100))

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            eventually(lambda: len(acknowledged) > 10)
            standby.run("promote", "--yes")
            writer.result(60)
        finally:
            stop.set()
    assert stored(standby, table) == acknowledged


def test_a_standby_notices_that_the_backup_is_gone_and_still_replaces_the_primary(backup):
    primary = backup.serve()
    table = new_table(primary)
    state = put(table, "before")
    caught_up(primary)
    standby = backup.standby()
    for name in backup.files():
        backup.write(name, None)
    eventually(lambda: all("its files are gone" in it.log() for it in (primary, standby)))
    assert "its files are gone" in primary.run("check", "--deep", "--repair", check=False).stderr

    standby.run("promote", "--yes")
    eventually(lambda: metrics(primary)["read_only"] == 1)
    state |= put(Rest(standby.access).table("n"), "after")
    caught_up(standby)
    assert stored(backup.restore()[0], table) == state
    assert [metrics(it)["read_only"] for it in (primary.restart(), standby)] == [1, 0]


@in_a_folder
def test_a_standby_needs_a_backup_and_a_directory_of_its_own(backup):
    def refusal(flag, data):
        done = backup.run(
            "serve", f"{flag}={backup.url}", backup.key, "--data", data, "--listen=127.0.0.1:0", check=False
        )
        assert done.returncode == 1
        return done.stderr

    assert "no continuous backup to follow" in refusal("--standby", backup.home / "early")
    caught_up(backup.serve())
    standby, other = backup.standby(), backup.start_server(backup.key)
    standby.stop()
    other.stop()
    assert "give --standby an empty one" in refusal("--standby", other.data)
    assert "start it with --standby" in refusal("--backup", standby.data)
