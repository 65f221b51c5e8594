"""`floeberg backup` and `floeberg restore`."""

import os
import shutil
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from support import aws, eventually, iceberg
from support.cluster import metrics, new_key, upstream
from support.iceberg import ARROW_SCHEMA, assert_whole, rows, values
from support.identities import READ, allow, create_user
from support.rest import Rest, ok
from support.server import Server, floeberg

EAGER_RECLAIM = ("--trash-retention=0", "--reclaim-grace=0", "--reclaim-interval=200ms")


def blob_files(folder):
    return sorted(folder.glob("blobs/*/*"))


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


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("pattern", "harm", "saying"),
    [
        ("records-*", lambda data: data[:-1], "records are truncated"),
        ("records-*", lambda data: data[: len(data) // 2], "records are truncated"),
        ("records-*", lambda data: flip(data, len(data) - 40), "records are damaged"),
        ("records-*", lambda data: flip(data, 25), "newer schema"),
        ("records-*", None, "holds no finished backup"),
        ("blobs/*/*", lambda data: data[: 8 + 65536 + 16], "truncated or damaged: blob"),
        ("blobs/*/*", None, "is missing"),
    ],
)
def test_a_harmed_backup_is_refused_and_a_whole_one_then_restores(finished, tmp_path, pattern, harm, saying):
    server, folder = finished
    [file] = shutil.copytree(folder, tmp_path / "harmed").glob(pattern)
    if harm:
        file.write_bytes(harm(file.read_bytes()))
    else:
        file.unlink()
    target = ["--data", tmp_path / "data", "--master-key-file", server.data / "master.key"]
    done = floeberg("restore", tmp_path / "harmed", *target, check=False)
    assert done.returncode == 1 and saying in done.stderr, done.stderr
    floeberg("restore", folder, *target)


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
