"""`serve --backup`, and restoring from what it keeps."""

import json
import os
import shutil
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from pyiceberg.table import StaticTable

from support import aws, eventually, iceberg, postgres
from support.backups import (
    EAGER_RECLAIM,
    Link,
    blob_files,
    caught_up,
    flip,
    in_a_folder,
    new_table,
    on_s3,
    put,
    sql,
    stored,
)
from support.cluster import metrics, new_key, upstream
from support.console import Visitor
from support.iceberg import ARROW_SCHEMA, rows, values
from support.identities import READ, allow, create_user
from support.rest import Rest, error, ok
from support.server import floeberg


def now():
    return datetime.now(UTC).isoformat()


def records(server):
    """Every row, but for the facts in which a copy differs from its original."""
    tables = sql(server, "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'meta'")
    return {name: sorted(sql(server, f"SELECT * FROM {name}"), key=repr) for (name,) in tables}


def test_a_lost_server_comes_back_row_for_row_and_the_location_shows_nothing(backup):
    server = backup.serve()
    caught_up(server)
    catalog, rest = iceberg.catalog(server.access), Rest(server.access)
    rest.create_namespace("confidential")
    written = sorted(["a-private-row", os.urandom(200_000).hex()])
    for name in ("payroll", "dropped", "renamed"):
        catalog.create_table(f"confidential.{name}", ARROW_SCHEMA).append(rows(*written))
    user, table = create_user(server.access, allow(READ), name="whistleblower"), new_table(server)
    caught_up(server)
    catalog.purge_table("confidential.dropped")
    catalog.rename_table("confidential.renamed", "n.renamed")
    # This one is sent in parts, and those fill more than one chunk.
    put(table, "huge", 9 << 20)
    for number in range(80):
        put(table, f"small{number}", 60_000)
    assert server.stop() == 0

    before = {name: backup.read(name) for name in backup.files()}
    everything = b"".join([*map(str.encode, before), *before.values()])
    for secret in ("confidential", "payroll", "a-private-row", "whistleblower", "s3tables:", "warehouse"):
        assert secret.encode() not in everything
    target = backup.start_server(backup.key, started=False)
    backup.run("restore", backup.url, "--data", target.data, backup.key)
    assert records(target) == records(server)
    assert {name: backup.read(name) for name in backup.files()} == before, "a restore writes nothing there"

    target.start()
    assert values(iceberg.catalog(user.access.at(target.url)).load_table("confidential.payroll")) == written
    target.run("check", "--deep")


def test_any_time_within_the_retention_can_be_restored(backup):
    too_early = now()
    server = backup.serve("--backup-interval=2s", *EAGER_RECLAIM)
    table, states = new_table(server), {}
    for number in range(4):
        state = put(table, "large") | put(table, "small", 100)
        caught_up(server)
        states[now()] = state
        if number == 1:
            server.kill()
            server.start()
    eventually(lambda: len(blob_files(server.data)) == 1)
    for at, state in states.items():
        assert stored(backup.restore("--at", at)[0], table) == state

    target = ("restore", backup.url, "--data", backup.home / "none", backup.key)
    assert "its earliest state is of" in backup.run(*target, "--at", too_early, check=False).stderr
    assert "its earliest state is of" in backup.run(*target, "--at", "2h", check=False).stderr
    assert "expected a time with its zone" in backup.run(*target, "--at", "12:30", check=False).stderr


def test_one_table_is_exported_from_a_backup_without_a_server(backup):
    server = backup.serve()
    catalog, written = iceberg.catalog(server.access), sorted(["a", os.urandom(200_000).hex()])
    catalog.create_namespace("n")
    catalog.create_table("n.t", ARROW_SCHEMA).append(rows(*written))
    caught_up(server)
    at = now()
    catalog.purge_table("n.t")
    server.stop()

    before, out = backup.files(), backup.home / "out"
    command = ("restore", backup.url, backup.key, "--table", "n.t", "--to", out, "--json")
    assert "does not exist" in backup.run(*command, check=False).stderr
    exported = json.loads(backup.run(*command, "--at", at).stdout)
    assert values(StaticTable.from_metadata(exported["metadata-location"])) == written
    assert backup.files() == before


def test_pruning_frees_what_has_left_the_retention_and_spares_one_off_backups(backup):
    server = backup.serve("--backup-retention=2s", "--backup-interval=1s", *EAGER_RECLAIM)
    table = new_table(server)
    kept, gone = put(table, "kept"), put(table, "gone")
    caught_up(server)
    floeberg("backup", backup.url, env=server.access.env() | backup.env())
    first = set(backup.files("continuous/bases") + backup.files("continuous/log"))
    table.s3.delete_object(Bucket=table.bucket, Key="gone")

    eventually(lambda: len(backup.files("continuous/blobs")) == 1)
    assert not first & set(backup.files())
    server.stop()
    assert stored(backup.restore()[0], table) == kept
    [one_off] = [name for name in backup.files() if name.startswith("records-")]
    earlier = replace(backup, prefix=f"{backup.prefix}/{one_off}")
    assert stored(earlier.restore()[0], table) == kept | gone


@in_a_folder
def test_only_what_changed_is_sent(backup):
    server = backup.serve()
    table = new_table(server)
    for number in range(200):
        put(table, f"small{number}", 60_000)
    put(table, "large", 2_000_000)
    caught_up(server.restart())
    caught_up(server.restart())
    assert metrics(server)["backup_sent_bytes_total"] < 14_000_000 / 100

    quiet = backup.files()
    caught_up(server)
    caught_up(server)
    assert backup.files() == quiet, "an idle server writes nothing"


@on_s3
def test_the_console_tells_of_a_backup_that_is_a_minute_behind(backup):
    with closing(Link()) as link:
        link.up = False
        operator = Visitor(backup.serve(endpoint=link.url).access)
        assert "Backup lags" not in operator.get("/console").text
        time.sleep(60)
        eventually(lambda: "Backup lags" in operator.get("/console").text)
        link.up = True
        eventually(lambda: "Backup lags" not in operator.get("/console").text)


@on_s3
def test_an_outage_holds_up_nothing_and_the_backup_catches_up(backup):
    with closing(Link()) as link:
        link.up = False
        server = backup.serve(*EAGER_RECLAIM, endpoint=link.url)
        table = new_table(server)
        link.up = True
        caught_up(server)

        link.up = False
        for _ in range(10):
            state = put(table, "overwritten")
        eventually(lambda: len(blob_files(server.data)) == 1 and metrics(server)["backup_lag_seconds"] > 2)
        assert "the backup cannot be used" in server.log()
        link.up = True
        caught_up(server)
        assert len(backup.files("continuous/blobs")) < 10

        # A segment arrives, and the server does not hear of it.
        link.deaf, failures = True, metrics(server)["backup_failures_total"]
        state |= put(table, "unheard", 100)
        eventually(lambda: metrics(server)["backup_failures_total"] > failures)
        state |= put(table, "later", 100)
        link.deaf = False
        caught_up(server)
        server.kill()
    assert stored(backup.restore()[0], table) == state


@in_a_folder
def test_a_folder_that_has_vanished_is_not_made_again(backup):
    server = backup.serve()
    table = new_table(server)
    caught_up(server)
    os.rename(backup.url, backup.home / "unmounted")
    eventually(lambda: "its files are gone" in server.log())
    state = put(table, "meanwhile")
    failures = metrics(server)["backup_failures_total"]
    eventually(lambda: metrics(server)["backup_failures_total"] > failures + 1)
    assert not os.path.exists(backup.url)
    os.rename(backup.home / "unmounted", backup.url)
    caught_up(server)
    assert stored(backup.restore()[0], table) == state


def test_a_copy_takes_over_only_when_it_is_promoted_and_the_later_history_stays(backup):
    old = backup.serve()
    table = new_table(old)
    early = put(table, "early")
    caught_up(old)
    fork = now()
    late = put(table, "late")
    caught_up(old)
    later = now()

    stranger = backup.serve(started=False)
    with pytest.raises(RuntimeError, match="holds the backup of another database"):
        stranger.start()
    new, _ = backup.restore("--at", fork)
    new.flags.append(f"--backup={backup.url}")
    before = backup.files()
    new.restart()
    assert "floeberg promote --yes" in error(Rest(new.access).post("namespaces", {"namespace": ["m"]}), 403)
    assert stored(new, table) == early and backup.files() == before
    assert "give --yes" in new.run("promote", check=False).stderr

    new.run("promote", "--yes")
    assert "primary already" in new.run("promote", "--yes", check=False).stderr
    newest = put(Rest(new.access).table("n"), "newest")
    eventually(lambda: metrics(old)["read_only"])
    for _ in range(2):
        assert "takes no writes" in error(Rest(old.access).post("namespaces", {"namespace": ["m"]}), 403)
        old.restart()
    caught_up(new)
    assert stored(backup.restore()[0], table) == early | newest
    assert stored(backup.restore("--at", later)[0], table) == early | late


@in_a_folder
def test_an_older_copy_of_the_data_directory_does_not_write_to_the_backup(backup):
    server = backup.serve()
    table = new_table(server)
    server.stop()
    clone = backup.serve(started=False)
    shutil.copytree(server.data, clone.data)
    caught_up(server.start())
    assert metrics(clone.start())["read_only"] == 1
    state = put(table, "still-written")
    caught_up(server)
    assert stored(backup.restore()[0], table) == state


@in_a_folder
def test_the_new_key_alone_restores_times_from_before_a_rotation(backup):
    server = backup.serve()
    table = new_table(server)
    before = put(table, "before") | put(table, "small", 100)
    caught_up(server)
    at = now()
    server.stop()
    rotated = replace(backup, key_file=new_key(backup.home / "new.key"))
    floeberg("rotate-key", "--data", server.data, backup.key, "--new-master-key-file", rotated.key_file)
    server.flags[1] = rotated.key
    server.start()
    after = put(Rest(server.access).table("n"), "after")
    server.stop()

    assert stored(rotated.restore()[0], table) == before | after
    assert stored(rotated.restore("--at", at)[0], table) == before
    stale = backup.run("restore", backup.url, "--data", backup.home / "stale", backup.key, check=False)
    assert "master key is not the one" in stale.stderr


@in_a_folder
def test_a_flipped_bit_in_any_file_of_the_backup_costs_one_object_at_most(backup):
    server = backup.serve()
    table = new_table(server)
    state = put(table, "in-the-base", 5000)
    caught_up(server.restart())
    state |= put(table, "large") | put(table, "in-the-log", 5000)
    server.stop()
    for name in backup.files():
        if "/blobs/" not in name:
            backup.flip(name, 33)
    [blob] = backup.files("continuous/blobs")
    backup.flip(blob)

    copy, done = backup.restore("--json", check=False)
    faults = json.loads(done.stdout)["faults"]
    assert done.returncode == 1 and "all else is restored" in done.stderr
    assert [(fault["table"], fault["location"]) for fault in faults if fault["table"]] == [
        ("000000000000/warehouse/n.t", f"{table.location}/large")
    ]
    assert any("/log/" in fault["location"] for fault in faults)
    for key in ("in-the-base", "in-the-log"):
        assert aws.read(aws.client(copy.access), f"{table.location}/{key}") == state[key]
    verified = backup.run("backup", backup.url, "--verify", backup.key, check=False)
    assert verified.returncode == 1 and f"n.t: {table.location}/large is damaged" in verified.stdout
    caught_up(server.start())
    assert metrics(server)["read_only"] == 0


@in_a_folder
def test_a_lost_base_is_made_up_for_and_a_lost_segment_is_reported(backup):
    server = backup.serve("--backup-interval=1s")
    table = new_table(server)
    state = put(table, "first")
    eventually(lambda: len(backup.files("continuous/bases")) >= 3)
    server.stop()
    backup.write(backup.files("continuous/bases")[-1], b"")
    copy, done = backup.restore(check=False)
    assert done.returncode == 1 and "an earlier base was used" in done.stdout
    assert stored(copy, table) == state

    server.flags.pop()
    caught_up(server.start())
    for key in ("second", "third"):
        put(table, key)
        caught_up(server)
    server.kill()
    backup.write(backup.files("continuous/log")[-2], None)
    copy, done = backup.restore(check=False)
    assert done.returncode == 1 and "is missing, so the changes after" in done.stdout
    assert stored(copy, table) == state


@in_a_folder
def test_a_file_that_is_damaged_before_it_is_shipped_is_named_and_the_rest_is_shipped(backup):
    server = backup.start_server(backup.key)
    table = new_table(server)
    put(table, "bad")
    good = put(table, "good")
    flip(blob_files(server.data)[0])
    server.flags.append(f"--backup={backup.url}")
    caught_up(server.restart())
    assert f"n.t: {table.location}/bad is damaged" in server.log()
    copy, done = backup.restore(check=False)
    assert done.returncode == 1 and f"{table.location}/bad is missing" in done.stdout
    assert aws.read(aws.client(copy.access), f"{table.location}/good") == good["good"]


@on_s3
def test_one_node_of_a_cluster_keeps_the_backup_and_another_takes_its_place(backup, cluster):
    flags = (f"--backup={backup.url}", "--backup-interval=1h")
    first = cluster.node(*flags, env=backup.env())
    eventually(lambda: metrics(first)["backup_timestamp_seconds"])
    second = cluster.node(f"--backup={backup.url}", "--backup-interval=1s", env=backup.env())
    table = new_table(second)
    state = put(table, "large")
    eventually(lambda: backup.files("continuous/blobs"))
    assert len(backup.files("continuous/bases")) == 1, (
        "blobs go at once, and records on the holder's schedule"
    )
    assert metrics(second)["backup_sent_bytes_total"] == 0

    first.kill()
    state |= put(table, "small", 100)
    caught_up(second)
    backup.key_file = cluster.key_file
    assert stored(backup.restore()[0], table) == state

    moved = replace(cluster, database=postgres.create_database(), prefix=f"{cluster.prefix}-moved")
    try:
        env = upstream().env() | backup.env()
        floeberg("restore", backup.url, "--data", backup.home / "scratch", *moved.flags, env=env)
        nodes = [moved.node(*flags, env=backup.env()) for _ in range(2)]
        nodes[0].run("promote", "--yes")
        eventually(lambda: [metrics(node)["read_only"] for node in (second, *nodes)] == [1, 0, 0])
        ok(Rest(nodes[1].access).post("namespaces", {"namespace": ["m"]}))
        assert stored(nodes[1], table) == state
        eventually(lambda: backup.files("continuous/bases")[-1].startswith("continuous/bases/000002"))
        for node in nodes:
            node.kill()
    finally:
        postgres.drop_database(moved.database)


@in_a_folder
def test_a_backup_that_would_die_with_the_disk_is_refused(backup, start_server):
    plain = start_server()
    assert "Continuous backup      none" in plain.log()
    assert "without --backup" in plain.run("promote", "--yes", check=False).stderr
    plain.stop()
    own_key = plain.data / "master.key"
    for flags, saying in [
        ([f"--backup={backup.url}"], f"mv {own_key} "),
        ([f"--backup={backup.url}", f"--master-key-file={own_key}"], f"mv {own_key} "),
        ([f"--backup={plain.data}/copy", backup.key], "outside the data directory"),
        ([f"--backup={backup.key_file.parent}", backup.key], "must not be kept with the backup"),
        (["--backup=gs://bucket/lake", backup.key], "give a folder, or a URL such as s3://"),
        (["--backup=s3://bucket/lake", backup.key], "set BACKUP_AWS_ACCESS_KEY_ID"),
    ]:
        done = floeberg("serve", "--data", plain.data, *flags, env=upstream().env(), check=False)
        assert done.returncode == 1 and saying in done.stderr, done.stderr
