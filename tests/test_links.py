"""`floeberg import --link`: files that stay under a `--source`."""

import os
import random

import pytest
from botocore.exceptions import BotoCoreError, ClientError

from support import aws, cluster, eventually, iceberg, unique
from support.identities import allow, create_account, create_user
from support.maintenance import maintain
from support.moving import contents, move, plain_table, refusal
from support.rest import Rest
from support.server import floeberg

IMPORT = "/floeberg/v1/warehouse/tables/{}/t/import"
QUICK_RECLAIM = ("--reclaim-grace", "0s", "--reclaim-interval", "50ms", "--trash-retention", "0s")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return tmp_path_factory.mktemp("source")


@pytest.fixture(scope="module")
def server(start_shared_server, source):
    return start_shared_server("--source", str(source))


@pytest.fixture
def plain(server, source, namespace):
    return plain_table(server, source / namespace)


def test_linked_files_outlast_a_restart_and_are_untouched_by_a_purge(start_server, backend, source, plain):
    server = start_server("--source", str(source), *QUICK_RECLAIM, backend=backend)
    before, catalog = contents(plain.parents[1]), iceberg.catalog(server.access)
    catalog.create_namespace("n")
    assert move(server, "import", plain, "n.t", "--link")["linked"] == 2
    server.restart()
    catalog.load_table("n.t").append(iceberg.rows("c"))
    assert iceberg.values(catalog.load_table("n.t")) == ["a", "b", "c"]
    assert server.run("table", "links", "n.t").stdout == "2\n"
    server.run("check", "--deep")

    catalog.drop_table("n.t")
    logged = len(server.log())
    server.run("table", "purge", "n.t", "--yes")
    eventually(lambda: "reclaimed" in server.log(logged))
    assert contents(plain.parents[1]) == before


def test_maintenance_replaces_links_and_leaves_their_files(server, catalog, namespace, plain):
    name, before = f"{namespace}.t", contents(plain.parents[1])
    move(server, "import", plain, name, "--link")
    table = catalog.load_table(name)
    for value in "cde":
        table.append(iceberg.rows(value))
    maintain(server, name, "--only", "compaction")
    for job in ("expiry", "orphans"):
        maintain(server, name, "--only", job, "--older-than", "0s")
    assert server.run("table", "links", name).stdout == "0\n"
    assert iceberg.values(catalog.load_table(name)) == list("abcde")
    assert contents(plain.parents[1]) == before


def test_orphan_removal_leaves_the_file_of_a_link_that_nothing_needs(server, catalog, namespace, plain):
    name, before = f"{namespace}.t", contents(plain.parents[1])
    move(server, "import", plain, name, "--link")
    table = catalog.load_table(name)
    table.overwrite(iceberg.rows("z"))
    old = [snapshot.snapshot_id for snapshot in table.snapshots()[:-1]]
    table.maintenance.expire_snapshots().by_ids(old).commit()
    maintain(server, name, "--only", "orphans", "--older-than", "0s")
    assert server.run("table", "links", name).stdout == "0\n"
    assert contents(plain.parents[1]) == before


def test_a_link_whose_file_is_gone_fails_compaction_by_name(server, catalog, namespace, plain):
    name, file = f"{namespace}.t", next(plain.parents[1].glob("data/*"))
    move(server, "import", plain, name, "--link")
    listed = {task.file.file_path for task in catalog.load_table(name).scan().plan_files()}
    file.unlink()
    done = server.run("maintain", name, "--only", "compaction", check=False)
    assert done.returncode == 1 and f"/data/{file.name}" in done.stdout
    maintain(server, name, "--only", "orphans", "--older-than", "0s")
    assert {task.file.file_path for task in catalog.load_table(name).scan().plan_files()} == listed
    assert server.run("table", "links", name).stdout == "2\n"


def test_a_link_serves_ranges_and_notices_a_change(server, source, rest, s3, namespace):
    file, body = source / unique("file"), random.randbytes(5 << 20)
    file.write_bytes(body)
    request = {"origin": "x", "link": str(source), "files": [{"key": file.name, "size": 1}]}
    bucket, _ = aws.split(rest.post(IMPORT.format(namespace), request).json()["location"])
    link = {"Bucket": bucket, "Key": file.name}
    assert s3.get_object(**link, Range="bytes=7-")["Body"].read() == body[7:]
    assert s3.get_object(**link, PartNumber=1)["Body"].read() == body
    s3.copy_object(Bucket=bucket, Key="copy", CopySource=link)

    file.write_bytes(body[::-1])
    os.utime(file, (1, 1))
    with pytest.raises((ClientError, BotoCoreError)):
        s3.get_object(**link)["Body"].read()
    assert aws.read(s3, f"s3://{bucket}/copy") == body
    s3.delete_object(**link)
    assert file.exists()


def test_check_names_a_linked_file_that_is_gone(start_server, source, plain):
    server = start_server("--source", str(source))
    Rest(server.access).create_namespace("n")
    move(server, "import", plain, "n.t", "--link")
    file = next(plain.parents[1].glob("data/*"))
    file.unlink()
    assert f"{file} does not exist" in server.run("check", check=False).stdout


def test_nothing_outside_a_source_is_linked_or_read(server, source, rest, s3, namespace, tmp_path):
    (tmp_path / "secret").write_text("secret")
    folder = source / namespace
    (folder / "real").mkdir(parents=True)
    (folder / "file").symlink_to(tmp_path / "secret")
    (folder / "folder").symlink_to(tmp_path)

    def link(url, key):
        return rest.post(
            IMPORT.format(namespace), {"origin": "x", "link": url, "files": [{"key": key, "size": 0}]}
        )

    for url, key, cause in [
        (tmp_path, "secret", "not under a --source"),
        (f"{source}2", "secret", "not under a --source"),
        (folder, os.path.relpath(tmp_path / "secret", folder), "not under a --source"),
        (folder, str(tmp_path / "secret"), "does not exist"),
        (folder, "file", "symbolic link"),
        (folder, "folder/secret", "symbolic link"),
        (folder, "real", "not a regular file"),
    ]:
        reply = link(str(url), key)
        assert reply.status_code == 400 and cause in reply.text, (key, reply.text)

    # The same file, with the same size and time, but now outside.
    (folder / "real/a").write_text("a")
    location = link(str(folder), "real/a").json()["location"]
    assert aws.read(s3, f"{location}/real/a") == b"a"
    (folder / "real").rename(tmp_path / "real")
    (folder / "real").symlink_to(tmp_path / "real")
    with pytest.raises((ClientError, BotoCoreError)):
        aws.read(s3, f"{location}/real/a")


def test_using_a_source_is_a_grant_of_the_first_account(server, namespace, plain):
    command, user = (
        ("import", plain, f"{namespace}.t", "--link"),
        create_user(server.access, allow("s3tables:*")),
    )
    assert "floeberg:UseSource" in refusal(user.access, *command)
    user.grant(allow(["s3tables:CreateTable", "floeberg:UseSource"]))
    floeberg(*command, env=user.access.env())

    _, stranger = create_account(server)
    tables = aws.client(stranger, "s3tables")
    tables.create_namespace(
        tableBucketARN=tables.create_table_bucket(name="own")["arn"], namespace=[namespace]
    )
    assert "Only the first account" in refusal(stranger, *command, "--bucket", "own")


@pytest.mark.parametrize("below", ["", "data", "data/blobs"])
def test_a_source_may_not_overlap_the_data(tmp_path, below):
    flags = ("--data", tmp_path / "data", "--listen", "127.0.0.1:0", "--source", tmp_path / below)
    done = floeberg("serve", *flags, check=False)
    assert done.returncode == 1 and "overlaps the server's own" in done.stderr


@pytest.mark.parametrize("below", ["", "/blobs/", "/blobs/00"])
def test_a_source_may_not_overlap_the_storage(tmp_path, below):
    upstream, bucket = cluster.upstream(), unique("own").replace("_", "-")
    aws.client(upstream).create_bucket(Bucket=bucket)
    (tmp_path / "key").write_text("ab" * 32)
    flags = ("--data", tmp_path / "data", "--listen", "127.0.0.1:0", "--master-key-file", tmp_path / "key")
    flags += ("--storage", f"s3://{bucket}/blobs", "--source", f"s3a://{bucket}{below}")
    done = floeberg("serve", *flags, env=upstream.env(), check=False)
    assert done.returncode == 1 and f"overlaps the server's own s3://{bucket}/blobs" in done.stderr
