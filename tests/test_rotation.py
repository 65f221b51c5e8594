"""`floeberg rotate-key`."""

import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from support import aws
from support.cluster import new_key, upstream
from support.identities import allow, create_user
from support.rest import Rest
from support.server import ROOT_ACCESS_KEY, floeberg


def fill(server):
    """A user, and the objects that it wrote."""
    user = create_user(server.access, allow("s3tables:*"))
    rest = Rest(user.access)
    rest.create_namespace("n")
    table, bodies = rest.create_table("n"), [os.urandom(size) for size in (100, 200_000)]
    return table, {table.put(str(len(body)), body): body for body in bodies}


def assert_readable(server, table, objects):
    s3 = Rest(table.rest.access.at(server.url)).table("n").s3
    assert all(aws.read(s3, location) == body for location, body in objects.items())


def sql(server, statement):
    with closing(sqlite3.connect(server.data / "catalog.db", isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def test_an_interrupted_rotation_loses_nothing_and_can_be_finished(start_server, tmp_path):
    server = start_server()
    table, objects = fill(server)
    old_key = shutil.copy(server.data / "master.key", tmp_path / "old.key")
    rotate = ["rotate-key", "--data", server.data, "--new-master-key-file", new_key(tmp_path / "new.key")]
    assert "in use" in floeberg(*rotate, check=False).stderr
    server.stop()
    blobs = {file: file.read_bytes() for file in server.data.glob("blobs/*/*")}
    wrapped = set(sql(server, "SELECT wrapped_key FROM blobs UNION SELECT secret FROM access_keys"))

    sql(server, "CREATE TRIGGER stop BEFORE UPDATE ON blobs BEGIN SELECT RAISE(ABORT, 'interrupted'); END")
    assert "interrupted" in floeberg(*rotate, check=False).stderr
    sql(server, "DROP TRIGGER stop")
    assert_readable(server.start(), table, objects)
    assert table.rest.get(table.path).status_code == 401, "a token from before still works"
    server.stop()

    assert "Rewrapped 3 blob keys" in floeberg(*rotate).stdout
    assert not wrapped & set(
        sql(server, "SELECT wrapped_key FROM blobs UNION SELECT secret FROM access_keys")
    )
    assert blobs == {file: file.read_bytes() for file in server.data.glob("blobs/*/*")}
    assert "has had before" in floeberg(*rotate[:-1], old_key, check=False).stderr
    # Nothing needs the old key any more.
    sql(server, "DELETE FROM meta WHERE name = 'retired-keys'")
    assert_readable(server.start(), table, objects)
    server.run("check", "--deep")


def test_a_node_with_the_old_key_stops_and_a_revoked_root_key_stays_revoked(cluster, tmp_path):
    node = cluster.node()
    table, objects = fill(node)
    aws.client(node.access, "iam").delete_access_key(AccessKeyId=ROOT_ACCESS_KEY)
    rotated = replace(cluster, key_file=new_key(tmp_path / "new.key"))
    rotate = ["rotate-key", "--data", tmp_path / "scratch", "--new-master-key-file", rotated.key_file]
    wrong = replace(cluster, key_file=new_key(tmp_path / "wrong.key"))
    assert "not the one" in floeberg(*rotate, *wrong.flags, env=upstream().env(), check=False).stderr

    printed = floeberg(*rotate, *cluster.flags, env=upstream().env()).stdout
    assert "Rewrapped 3 blob keys and 1 secret key" in printed
    assert node.process.wait(60) == 1 and "the master key was rotated" in node.log()
    with pytest.raises(RuntimeError, match="the master key is not the one"):
        node.start()
    fresh = rotated.node()
    assert_readable(fresh, table, objects)
    assert "unknown or inactive" in fresh.run("check", check=False).stderr
