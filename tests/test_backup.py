"""`floeberg backup` and `floeberg restore`."""

import json
import os
import shutil
import tarfile
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import requests

from support import aws, eventually, iceberg
from support.backups import EAGER_RECLAIM, blob_files, flip, flip_small_blob, flipped, new_table, put, stored
from support.cluster import metrics, new_key, upstream
from support.iceberg import ARROW_SCHEMA, assert_whole, rows, values
from support.identities import READ, allow, create_account, create_user
from support.release import TIMELESS, Release
from support.rest import Rest, ok
from support.server import Server, floeberg


def one_large_object(server):
    rest = Rest(server.access)
    rest.create_namespace("n")
    table = rest.create_table("n")
    table.put("large", os.urandom(200_000))
    return table


def test_a_backup_under_load_moves_to_postgres_and_s3_and_back(start_server, cluster, tmp_path):
    source, stop = start_server(*EAGER_RECLAIM), threading.Event()
    catalog, rest = iceberg.catalog(source.access), Rest(source.access)
    for namespace in ["n", ["n", "é"], *(f"many{number}" for number in range(70))]:
        rest.create_namespace(namespace)
    written = sorted(["small", os.urandom(200_000).hex()])
    catalog.create_table("n.still", ARROW_SCHEMA).append(rows(*written))
    busy, user, acknowledged = rest.create_table("n", "busy"), create_user(source.access, allow(READ)), []

    def churn():
        while not stop.is_set():
            busy.put("overwritten", os.urandom(100_000))
            acknowledged.append(busy.append())

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(churn)
        try:
            eventually(lambda: len(acknowledged) >= 3)
            before = len(acknowledged)
            printed = source.run("backup", tmp_path / "first").stdout
        finally:
            stop.set()
        writer.result()
    assert "master key is not in the backup" in printed

    cluster = replace(cluster, key_file=source.data / "master.key")
    floeberg(
        "restore", tmp_path / "first", "--data", tmp_path / "scratch", *cluster.flags, env=upstream().env()
    )
    node = cluster.node()
    node.run("backup", tmp_path / "second")
    single = start_server(f"--master-key-file={cluster.key_file}")
    single.stop()
    shutil.rmtree(single.data)
    config = tmp_path / "floeberg.toml"
    config.write_text(f'data = "{single.data}"\nmaster-key-file = "{cluster.key_file}"\nlog = "info"')
    floeberg("restore", tmp_path / "second", "--config", config)

    for copy in (node, single.start()):
        restored = Rest(copy.access)
        assert ok(restored.get("namespaces")) == ok(rest.get("namespaces"))
        assert restored.table("n", "still").metadata() == rest.table("n", "still").metadata()
        assert values(iceberg.catalog(user.access.at(copy.url)).load_table("n.still")) == written
        held = [snapshot["snapshot-id"] for snapshot in restored.table("n", "busy").metadata()["snapshots"]]
        assert len(held) >= before and held == acknowledged[: len(held)]
        restored.table("n", "busy").append()
        assert_whole(copy.access, "n.busy")
        copy.run("check", "--deep")


def test_a_second_backup_copies_only_what_is_new_and_keeps_the_first(start_server, tmp_path):
    server, folder = start_server(), tmp_path / "backups"
    table = one_large_object(server)
    server.run("backup", folder)
    table.put("later", os.urandom(200_000))
    assert "2 blobs of which 1 had to be copied" in server.run("backup", folder).stdout

    key = f"--master-key-file={server.data}/master.key"
    for source, expected in [(min(folder.glob("records-*")), False), (folder, True)]:
        copy = Server(tmp_path / str(expected), [key])
        floeberg("restore", source, "--data", copy.data, key)
        try:
            assert ("later" in aws.keys(aws.client(copy.start().access), table.bucket)) == expected
        finally:
            copy.kill()


def test_a_running_backup_suspends_reclaim(start_server, backend):
    server = start_server(*EAGER_RECLAIM, backend=backend)
    table, hold = one_large_object(server), f"/floeberg/v1/backup/holds/{uuid.uuid4()}"
    ok(table.rest.request("PUT", hold))
    table.s3.delete_object(Bucket=table.bucket, Key="large")
    eventually(lambda: metrics(server).get('reclaimed_total{kind="trash"}'))
    seen = metrics(server)["reclaim_timestamp_seconds"]
    eventually(lambda: metrics(server)["reclaim_timestamp_seconds"] > seen + 1)
    assert len(blob_files(server.data)) == 1
    ok(table.rest.delete(hold))
    eventually(lambda: not blob_files(server.data))


def test_a_backup_is_refused_to_others_and_in_the_wrong_place(start_server, server, tmp_path):
    own = start_server()
    own.run("backup", tmp_path / "backup")
    for folder, saying in [
        (tmp_path / "backup", "another database"),
        (tmp_path, "neither empty nor a backup"),
    ]:
        assert saying in server.run("backup", folder, check=False).stderr
    administrator = Rest(create_user(own.access, allow("*")).access)
    id = uuid.uuid4()
    for route in ("POST records", f"GET blobs/{id}", f"PUT holds/{id}", f"DELETE holds/{id}"):
        method, path = route.split()
        ok(administrator.request(method, f"/floeberg/v1/backup/{path}"), 403)


@pytest.fixture(scope="module")
def finished(start_shared_server, tmp_path_factory):
    """A stopped server, and its backup."""
    server, folder = start_shared_server(), tmp_path_factory.mktemp("backup")
    one_large_object(server)
    server.run("backup", folder)
    server.stop()
    return server, folder


@pytest.fixture
def earlier(tmp_path):
    """A backup in format 1, and its master key."""
    with tarfile.open(Release("8334dda").archive) as archive:
        archive.extractall(tmp_path / "earlier", filter="data")
    return tmp_path / "earlier/backup", f"--master-key-file={tmp_path}/earlier/data/master.key"


def test_a_folder_in_format_1_takes_new_backups_that_share_its_blobs(earlier, start_server):
    folder, key = earlier
    server = start_server(key, *TIMELESS, started=False)
    floeberg("restore", folder, "--data", server.data, key)
    put(new_table(server.start()), "later")
    assert "blobs of which 1 had to be copied" in server.run("backup", folder).stdout
    first, second = sorted(folder.glob("records-*"))
    for records in (first, second):
        floeberg("backup", records, "--verify", key)


@pytest.mark.parametrize(
    ("harm", "saying"),
    [
        (lambda data: data[:-1], "records are truncated"),
        (lambda data: data[: len(data) // 2], "records are truncated"),
        (lambda data: flipped(data, len(data) - 40), "records are damaged"),
        (lambda data: flipped(data, 25), "newer schema"),
        (None, "holds no finished backup"),
    ],
)
def test_harmed_records_in_format_1_are_refused_and_whole_ones_then_restore(earlier, tmp_path, harm, saying):
    folder, key = earlier
    [file] = shutil.copytree(folder, tmp_path / "harmed").glob("records-*")
    file.write_bytes(harm(file.read_bytes())) if harm else file.unlink()
    done = floeberg("restore", tmp_path / "harmed", "--data", tmp_path / "data", key, check=False)
    assert done.returncode == 1 and saying in done.stderr, done.stderr
    floeberg("restore", folder, "--data", tmp_path / "data", key)


def test_the_calls_of_format_1_still_give_a_backup_that_restores(start_server, tmp_path):
    server = start_server()
    table = new_table(server)
    state, folder = put(table, "large"), tmp_path / "backup"
    [file] = blob_files(server.data)
    (copy := folder / file.relative_to(server.data)).parent.mkdir(parents=True)
    copy.write_bytes(table.rest.get(f"/floeberg/v1/backup/blobs/{file.name}").content)
    records = table.rest.request("POST", "/floeberg/v1/backup/records").content
    (folder / "records-20260302T093000.000Z").write_bytes(records)
    ok(table.rest.get(f"/floeberg/v1/backup/blobs/{uuid.uuid4()}"), 404)
    restored = start_server(key := f"--master-key-file={server.data}/master.key", started=False)
    floeberg("restore", folder, "--data", restored.data, key)
    assert stored(restored.start(), table) == state


def damaged(done, field="faults"):
    assert done.returncode == 1, done.stderr
    return sorted(fault["location"].rpartition("/")[2] for fault in json.loads(done.stdout)[field])


def test_damage_on_the_server_costs_those_files_and_is_named(backup):
    server = backup.start_server(backup.key)
    table = new_table(server)
    for key in ("flipped", "missing", "trashed"):
        put(table, key)
    put(table, "small", 4000)
    good = put(table, "good")
    table.s3.delete_object(Bucket=table.bucket, Key="trashed")
    files = blob_files(server.data)
    original = files[0].read_bytes()
    flip(files[0])
    files[1].unlink()
    flip(files[2])
    flip_small_blob(server, 4000)

    env, lost = server.access.env() | backup.env(), ["flipped", "missing", "small", "trashed (in the trash)"]
    assert damaged(floeberg("backup", backup.url, "--json", env=env, check=False)) == lost
    copy, done = backup.restore("--json", check=False)
    assert damaged(done) == lost
    assert aws.read(aws.client(copy.access), f"{table.location}/good") == good["good"]

    files[0].write_bytes(original)
    assert damaged(floeberg("backup", backup.url, "--json", env=env, check=False)) == lost[1:]
    assert damaged(backup.restore("--json", check=False)[1]) == lost[1:]


def test_damage_at_the_location_is_found_and_replaced(backup):
    server = backup.start_server(backup.key)
    table = new_table(server)
    state = put(table, "cut") | put(table, "flipped")
    env = server.access.env() | backup.env()
    floeberg("backup", backup.url, "--verify", env=env)
    cut, bad = (str(file.relative_to(server.data)) for file in blob_files(server.data))
    backup.write(cut, b"")
    backup.flip(bad)
    assert damaged(backup.run("backup", backup.url, "--verify", backup.key, "--json", check=False)) == [
        "cut",
        "flipped",
    ]

    assert damaged(floeberg("backup", backup.url, "--json", env=env, check=False), "replaced") == ["cut"]
    for chunk in backup.files("chunks"):
        backup.flip(chunk, 40)
    assert "flipped" in damaged(
        floeberg("backup", backup.url, "--verify", "--json", env=env, check=False), "replaced"
    )
    assert stored(backup.restore()[0], table) == state


def test_a_backup_of_unchanged_records_adds_next_to_nothing(start_server, tmp_path):
    server, folder = start_server(), tmp_path / "backup"
    table, sizes = new_table(server), []
    for number in range(100):
        put(table, str(number), 60_000)
    for _ in range(2):
        server.run("backup", folder)
        sizes.append(sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()))
    assert sizes[1] - sizes[0] < sizes[0] / 100


def test_the_right_to_back_up_can_be_granted_by_the_first_account_only(start_server, tmp_path):
    server = start_server()
    one_large_object(server)
    granted = create_user(server.access, allow("floeberg:Backup"))
    floeberg("backup", tmp_path / "backup", "--verify", env=granted.access.env())
    for access in (create_user(server.access, allow("s3tables:*")).access, create_account(server)[1]):
        assert (
            "floeberg:Backup" in floeberg("backup", tmp_path / "other", env=access.env(), check=False).stderr
        )
    ok(Rest(granted.access).request("POST", "/floeberg/v1/backup/promote"), 403)


def test_a_slow_client_does_not_make_the_log_grow(start_server):
    server = start_server()
    table, body = new_table(server), os.urandom(60_000)
    for number in range(400):
        table.put(str(number), body)
    url = f"{server.url}/floeberg/v1/backup/v2/snapshot"
    with requests.post(url, headers={"Authorization": f"Bearer {table.rest.token}"}, stream=True) as paused:
        log, longest = server.data / "catalog.db-wal", 0
        pieces, received = paused.iter_content(1 << 19), 0
        for number in range(1300):
            # Often enough for the server not to hang up.
            if number % 65 == 0:
                received += len(next(pieces))
            table.put("more", body)
            longest = max(longest, log.stat().st_size)
        assert longest < 80 << 20, "the writes alone are over 100 MB"
        assert received + sum(map(len, pieces)) > 24_000_000


def test_a_restored_server_has_its_root_key_and_goes_on_with_the_same_folder(start_server, tmp_path):
    keyless = {"FLOEBERG_ROOT_ACCESS_KEY": None, "FLOEBERG_ROOT_SECRET_KEY": None}
    original, folder = start_server(env=keyless), tmp_path / "backup"
    floeberg("backup", folder, env={"FLOEBERG_DATA": str(original.data)})
    copy = start_server(key := f"--master-key-file={original.data}/master.key", env=keyless, started=False)
    floeberg("restore", folder, "--data", copy.data, key)
    copy.start()
    assert (copy.data / "root.key").read_text() == (original.data / "root.key").read_text()
    for command in (["env"], ["check"], ["backup", folder]):
        floeberg(*command, env={"FLOEBERG_DATA": str(copy.data)})


def test_a_restore_needs_its_key_and_an_empty_target(finished, tmp_path):
    (server, folder), key = finished, finished[0].data / "master.key"
    shutil.copytree(server.data / "blobs", tmp_path / "taken" / "blobs")
    for data, key_file, saying in [
        (tmp_path / "new", new_key(tmp_path / "other.key"), "master key is not the one that this backup"),
        (tmp_path / "taken", key, "the storage belongs to another database"),
        (server.data, key, "the database is not empty"),
    ]:
        done = floeberg("restore", folder, "--data", data, "--master-key-file", key_file, check=False)
        assert done.returncode == 1 and saying in done.stderr, done.stderr


@pytest.mark.parametrize(
    "command",
    [
        "backup ftp://offsite/lake",
        "restore ftp://offsite/lake",
        "backup s3//offsite/lake",
        "backup s3:offsite/lake",
        "serve --data s3://offsite/lake",
        "serve --data s3:/offsite/lake",
        "serve --audit-log s3://offsite/audit",
        "export {}.t ftp://offsite/lake",
        "import ftp://offsite/lake/v1.metadata.json n.u",
    ],
)
def test_an_unknown_scheme_is_refused_and_never_taken_for_a_folder(
    server, namespace, table, tmp_path, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    done = server.run(*command.format(namespace).split(), check=False)
    assert done.returncode and "offsite/" in done.stderr, done.stderr
    assert list(tmp_path.iterdir()) == []
