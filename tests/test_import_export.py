"""`floeberg import` by copy, and `floeberg export`."""

import subprocess

import pytest
from pyiceberg.table import StaticTable

from support import aws, duck, eventually, iceberg, moving, required_env
from support.identities import READ, WAREHOUSE, allow, create_user
from support.maintenance import maintain
from support.moving import contents, move, plain_table, refusal
from support.server import environment


@pytest.fixture
def plain(server, tmp_path):
    return plain_table(server, tmp_path / "plain")


def test_an_import_that_stops_shows_no_table_and_resumes(server, catalog, namespace, plain):
    name, file = f"{namespace}.t", next(plain.parents[1].glob("data/*"))
    whole = file.read_bytes()
    file.unlink()
    assert f"{file} does not exist" in refusal(server.access, "import", plain, name)
    file.write_bytes(whole[:-1])
    assert f"{file}: it is cut short" in refusal(server.access, "import", plain, name)
    assert catalog.list_tables(namespace) == []

    file.write_bytes(whole)
    sent = move(server, "import", plain, name)["sent"]
    # How many manifests were written before the damage was found depends on their threads.
    assert sent["already-there"] + sent["files"] == 7
    table = catalog.load_table(name)
    table.append(iceberg.rows("c"))
    assert iceberg.values(table) == ["a", "b", "c"]
    assert "already exists" in refusal(server.access, "import", plain, name)


def test_maintenance_of_an_imported_table_is_off_until_it_is_switched_on(server, namespace, plain):
    move(server, "import", plain, f"{namespace}.t")
    tables = aws.client(server.access, "s3tables")
    table = {"tableBucketARN": WAREHOUSE, "namespace": namespace, "name": "t"}
    configuration = tables.get_table_maintenance_configuration(**table)["configuration"]
    assert {job["status"] for job in configuration.values()} == {"disabled"}
    jobs = tables.get_table_maintenance_job_status(**table)["status"]
    assert [job["status"] for job in jobs.values()] == ["Disabled"] * 3
    assert maintain(server, f"{namespace}.t", "--older-than", "0s") == {}

    tables.put_table_maintenance_configuration(**table, type="icebergCompaction", value={"status": "enabled"})
    done = maintain(server, f"{namespace}.t", "--older-than", "0s")
    assert done["data files"] == (2, 1) and "stored files" in done and "snapshots" not in done


def kill_at_a_data_file(server, proxy, method, *args):
    """Runs a command until it waits for the reply to its copy of a data file, and kills it there."""

    def is_copy(it):
        is_from_start = it.headers.get("Range", "bytes=0-").startswith("bytes=0-")
        return it.method == method and "/data/" in it.path and is_from_start

    proxy.lose_replies("stall", matches=is_copy)
    env = environment(server.access.at(proxy.url).env())
    with subprocess.Popen([required_env("FLOEBERG_BIN"), *args], env=env) as command:
        try:
            eventually(lambda: any(exchange.lost for exchange in proxy.exchanges))
        finally:
            command.kill()


def test_a_killed_import_or_export_shows_no_table_and_resumes(
    server, proxy, catalog, namespace, plain, tmp_path
):
    name, out = f"{namespace}.t", tmp_path / "out"
    kill_at_a_data_file(server, proxy, "PUT", "import", plain, name)
    assert catalog.list_tables(namespace) == []
    sent = move(server, "import", plain, name)["sent"]
    assert sent["already-there"] >= 5 and sent["already-there"] + sent["files"] == 7
    assert iceberg.values(catalog.load_table(name)) == ["a", "b"]

    kill_at_a_data_file(server, proxy, "GET", "export", name, out)
    assert {path.suffix for path in (out / "metadata").iterdir()} == {".avro"}
    assert move(server, "export", name, out)["sent"]["already-there"] >= 4
    assert iceberg.values(StaticTable.from_metadata(str(out))) == ["a", "b"]
    assert contents(out).keys() == contents(plain.parents[1]).keys()


def test_a_table_is_imported_from_where_it_now_is(server, catalog, namespace, plain, tmp_path):
    plain.parents[1].rename(tmp_path / "moved")
    done = server.run("import", tmp_path / "moved/metadata" / plain.name, f"{namespace}.t")
    assert done.stderr == "" and "7 files written" in done.stdout
    assert iceberg.values(catalog.load_table(f"{namespace}.t")) == ["a", "b"]


def test_files_outside_the_location_need_a_wider_prefix(server, catalog, namespace, plain, tmp_path):
    plain.write_text(plain.read_text().replace(f'"{tmp_path}/plain"', f'"{tmp_path}/other"'))
    assert f"is outside {tmp_path}/other (give --from" in refusal(
        server.access, "import", plain, f"{namespace}.t"
    )
    move(server, "import", plain, f"{namespace}.t", "--from", tmp_path)
    assert iceberg.values(catalog.load_table(f"{namespace}.t")) == ["a", "b"]


def test_a_second_export_sends_only_what_is_new(server, catalog, namespace, plain, tmp_path):
    name, out = f"{namespace}.t", tmp_path / "out"
    table = catalog.create_table(name, iceberg.ARROW_SCHEMA)
    table.update_spec().add_identity("s").commit()
    table.append(iceberg.rows(*iceberg.AWKWARD_VALUES))
    first = move(server, "export", name, out)
    again = move(server, "export", name, out)
    assert again["metadata-location"] == first["metadata-location"] and again["sent"]["files"] == 0

    table.append(iceberg.rows("new"))
    next(out.glob("data/*/*")).unlink()
    second = move(server, "export", name, out)
    assert second["metadata-location"] == f"{out}/metadata/v2.metadata.json"
    # The lost file, a data file, its manifest and list, the document and the hint.
    assert second["sent"]["files"] == 6
    assert iceberg.values(StaticTable.from_metadata(str(out))) == sorted([*iceberg.AWKWARD_VALUES, "new"])
    with duck.with_extensions() as db:
        assert db.execute(f"SELECT count(*) FROM iceberg_scan('{out}')").fetchall() == [(8,)]

    before = contents(plain.parents[1])
    assert refusal(server.access, "export", name, plain.parents[1]).endswith("holds another table")
    assert contents(plain.parents[1]) == before
    assert refusal(server.access, "export", name, f"{table.location()}/x").endswith("inside the table itself")


def test_an_export_that_stops_shows_no_table_and_resumes(server, catalog, namespace, tmp_path):
    catalog.create_table(f"{namespace}.t", iceberg.ARROW_SCHEMA).append(iceberg.rows("a"))
    (tmp_path / "data").write_text("in the way")
    assert f"{tmp_path}/data/" in refusal(server.access, "export", f"{namespace}.t", tmp_path)
    assert {path.suffix for path in (tmp_path / "metadata").iterdir()} == {".avro"}

    (tmp_path / "data").unlink()
    assert move(server, "export", f"{namespace}.t", tmp_path)["sent"]["already-there"] == 2
    assert iceberg.values(StaticTable.from_metadata(str(tmp_path))) == ["a"]


def test_both_need_their_rights(server, catalog, namespace, plain, tmp_path):
    name, user = f"{namespace}.t", create_user(server.access)
    assert "s3tables:CreateTable" in refusal(user.access, "import", plain, name)
    user.grant(allow("s3tables:CreateTable"))
    moving.floeberg("import", plain, name, env=user.access.env())

    assert "not authorized" in refusal(user.access, "export", name, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    user.grant(allow(READ))
    moving.floeberg("export", name, tmp_path / "out", env=user.access.env())
    assert (tmp_path / "out/metadata/v1.metadata.json").exists()
