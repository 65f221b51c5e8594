"""This binary opens what earlier releases stored, and offers all that they offered."""

import lzma
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import pytest
from pyiceberg.exceptions import ForbiddenError

from support import aws, duck, eventually, iceberg, interface, postgres
from support.background import compaction_status
from support.cluster import BUCKET, upstream
from support.iceberg import rows, values
from support.lance_api import Lance
from support.maintenance import maintain
from support.release import PROMPT_RECLAIM, RELEASES, TIMELESS, tables
from support.rest import Rest, ok
from support.server import Server, floeberg

assert RELEASES, "tests/releases holds no release"
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def assert_all_is_there(server, contents):
    server.run("check", "--deep")
    assert tables(server) == contents["tables"]
    assert ok(Rest(server.access).get("namespaces/healthy/views/v"))["metadata"] == contents["view"]
    assert Lance(server.access, ("warehouse", "vectors", "t")).ids() == [1, 2, 3]
    assert compaction_status(server, "healthy.v2")["status"] == "Disabled"

    key = contents["reader"]
    reader = replace(server.access, access_key=key["access-key-id"], secret_key=key["secret-access-key"])
    assert values(iceberg.catalog(reader).load_table("healthy.v1")) == list("abcd")
    with pytest.raises(ForbiddenError):
        iceberg.catalog(reader).load_table("healthy.v2")

    server.run("table", "undrop", "healthy.dropped")
    assert values(iceberg.catalog(server.access).load_table("healthy.dropped")) == list("abcd")


def assert_work_goes_on(server):
    v1 = iceberg.catalog(server.access).load_table("healthy.v1")
    v1.append(rows("e", first_id=4))
    assert maintain(server, "healthy.v1", "--only", "compaction")["data files"] == (2, 1)
    assert values(v1.refresh()) == list("abcde")
    for name in ("healthy.v2", "healthy.v3"):
        with duck.connect_among_writers(server.access) as db:
            db.execute(f"DELETE FROM lake.{name} WHERE id < 0")
        assert maintain(server, name, "--only", "compaction")["delete files"][1] == 0
        with duck.connect_among_writers(server.access) as db:
            found = db.execute(f"SELECT id FROM lake.{name} ORDER BY id").fetchall()
        assert found == [(key,) for key in range(20) if key not in (3, 4, 5)]
    server.restart().run("check", "--deep")


@each_release
def test_its_data_directory_opens(start_server, release):
    release.unpack(server := start_server())
    assert_all_is_there(server.start(), release.recorded("contents"))
    assert_work_goes_on(server)


@each_release
def test_its_backup_restores(start_server, backend, release, tmp_path):
    backup = release.unpack(donor := start_server())
    key = f"--master-key-file={shutil.copy(donor.data / 'master.key', tmp_path)}"
    with ExitStack() as cleanup:
        server = Server(tmp_path / "restored", [key, *TIMELESS])
        if backend == "postgres":
            server.database = postgres.create_database()
            cleanup.callback(postgres.drop_database, server.database)
        database = [f"--database={server.database}"] if server.database else []
        floeberg("restore", backup, "--data", server.data, key, *database)
        cleanup.callback(server.start().kill)
        assert_all_is_there(server, release.recorded("contents"))
        assert_work_goes_on(server)


@each_release
def test_its_postgres_database_is_upgraded_by_nodes_that_start_together(start_server, cluster, release):
    release.unpack(donor := start_server())
    dump = lzma.decompress(release.database.read_bytes())
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", "-d", cluster.database], input=dump, check=True)
    store, blobs = aws.client(upstream()), donor.data / "blobs"
    (blobs / "identity").write_text(release.recorded("postgres")["storage-identity"])
    for file in filter(lambda it: it.is_file(), blobs.rglob("*")):
        store.put_object(
            Bucket=BUCKET, Key=f"{cluster.prefix}/{file.relative_to(blobs)}", Body=file.read_bytes()
        )
    upgraded = replace(cluster, key_file=donor.data / "master.key")
    with ThreadPoolExecutor() as pool:
        nodes = list(pool.map(lambda _: upgraded.node(*TIMELESS), range(2)))
    assert_all_is_there(nodes[0], release.recorded("contents"))
    assert_work_goes_on(nodes[1])


@each_release
def test_its_commands_flags_and_settings_remain(release):
    assert set(release.recorded("interface")["commands"]) - set(interface.commands()) == set()


@each_release
def test_its_json_output_and_metrics_remain(start_server, release):
    release.unpack(server := start_server())
    server.flags += PROMPT_RECLAIM
    server.start()
    recorded = release.recorded("interface")
    for report in recorded["json"]:
        assert set(report["fields"]) - interface.json_fields(server, report["command"]) == set(), report[
            "command"
        ]
    eventually(lambda: "floeberg_reclaimed_total kind" in interface.metrics(server))
    assert set(recorded["metrics"]) - interface.metrics(server) == set()


@each_release
def test_its_routes_remain(start_server, release):
    access = start_server().access
    assert [it for it in release.recorded("interface")["routes"] if not interface.is_served(access, it)] == []


@pytest.mark.parametrize(
    "route",
    [
        "open GET /unheard-of",
        "iceberg GET /iceberg/v1/{prefix}/namespaces/{namespace}/unheard-of",
        "iceberg PUT /iceberg/v1/{prefix}/namespaces",
        "floeberg POST /floeberg/v1/{bucket}/tables/{namespace}/{table}/unheard-of",
        "lance POST /lance/v1/table/{id}/unheard-of",
        "s3 GET /{bucket}?website",
        "s3tables GET /tables/ARN/{namespace}/{name}/unheard-of",
        "glue UnheardOf",
        "iam UnheardOf",
        "sts UnheardOf",
    ],
)
def test_a_route_that_went_would_be_noticed(server, route):
    assert not interface.is_served(server.access, route)
