"""`floeberg erase`."""

import json
import time
from contextlib import closing

import pyarrow as pa
import pytest
from pyiceberg.exceptions import CommitFailedException

from support import aws, duck, files, iceberg, markers
from support.changes import changes
from support.clickhouse import ClickHouse
from support.copies import Site
from support.identities import READ, WAREHOUSE, WRITE, allow, create_user, in_namespace
from support.ingest import Channel
from support.lake import MERGE_ON_READ, Lake
from support.maintenance import maintain
from support.markers import ID, TEXT, Vault, definitions, people, person
from support.moving import move
from support.readers import Readers
from support.rest import Rest, error
from support.server import floeberg

NAME = f"{TEXT}-name"
WHERE = ("--where", f"s = '{NAME}'")
REST = list(range(10, 100))


def erase(server, *flags, table="n.t", user=None, status=0):
    done = floeberg("erase", table, *flags, "--yes", "--json", env=(user or server).access.env(), check=False)
    assert done.returncode == status, done.stdout + done.stderr
    assert not markers.holds_marker(done.stdout.encode())
    return json.loads(done.stdout)


def left(receipt):
    return sorted((it["kind"], it["table"].get("name", "?")) for it in receipt["left"])


@pytest.fixture
def own_lake(start_server, spark):
    server = start_server()
    Rest(server.access).create_namespace("n")
    with duck.connect(server.access) as db, closing(ClickHouse(server.access)) as clickhouse:
        yield Lake(server, "n", spark, db, iceberg.catalog(server.access), clickhouse)


@pytest.fixture
def site(start_server):
    return planted(Site(start_server()))


def planted(site):
    """The person lies in a file with others, one of whom is deleted."""
    site.sql(f"INSERT INTO lake.n.t VALUES ({ID}, '{NAME}'), (100, 'gone'), (101, 'stays')")
    site.sql("DELETE FROM lake.n.t WHERE id = 100")
    return site


@pytest.mark.parametrize("version", [1, 2, 3])
def test_five_engines_read_every_snapshot_without_the_person(start_server, spark, trino, version):
    server = start_server()
    readers, vault = Readers(server.access, spark, trino), Vault(server)
    Rest(server.access).create_namespace("n")
    name, modes = f"{readers.in_spark}.n.t", f", {MERGE_ON_READ}" * (version > 1)
    for statement in [
        f"CREATE TABLE $t ({definitions('spark')}) USING iceberg PARTITIONED BY (region) TBLPROPERTIES "
        f"('format-version'='{version}', 'write.summary.partition-limit'='100' {modes})",
        f"INSERT INTO $t {people('spark', 0, 4)} UNION ALL {person('spark')} "
        f"UNION ALL {people('spark', 4, 12)}",
        "ALTER TABLE $t CREATE TAG first",
        "DELETE FROM $t WHERE id IN (2, 6, 7)",
        "ALTER TABLE $t CREATE BRANCH side",
        f"UPDATE $t SET region = 'us' WHERE id IN (8, {ID})",
        "ALTER TABLE $t ADD PARTITION FIELD name",
        f"INSERT INTO $t {people('spark', 12, 14)} UNION ALL {person('spark')}",
        f"INSERT INTO $t.branch_side {person('spark')}",
        f"CALL {readers.in_spark}.system.compute_table_stats('n.t')",
        "ALTER TABLE $t DROP COLUMN ratio",
        "ALTER TABLE $t ALTER COLUMN small TYPE BIGINT",
    ]:
        spark.sql(statement.replace("$t", name))
    table, lineage = (
        iceberg.catalog(server.access).load_table("n.t"),
        ", _row_id, _last_updated_sequence_number",
    )
    query = f"SELECT *{lineage * (version > 2)} FROM {name} VERSION AS OF {{}} ORDER BY id, region"
    before = {it.snapshot_id: spark.sql(query.format(it.snapshot_id)) for it in table.snapshots()}
    assert vault.search() and table.metadata.statistics

    receipt = erase(server, "--where", f"name = '{NAME}'")
    assert (receipt["tables"][0]["rows"], receipt["left"]) == (2, [])
    assert vault.search() == []
    assert table.refs() == table.refresh().refs() and [it.snapshot_id for it in table.snapshots()] == list(
        before
    )
    for snapshot, rows in before.items():
        others = [row for row in rows if row[0] != ID]
        assert readers.agree("n.t", "id, region, name", snapshot) == sorted(
            tuple(map(str, it[:3])) for it in others
        )
        assert spark.sql(query.format(snapshot)) == others != rows
        counted = f"SELECT sum(record_count), count(*) FROM {name}.data_files VERSION AS OF {snapshot}"
        summary = table.snapshot_by_id(snapshot).summary
        assert spark.sql(counted) == [(int(summary["total-records"]), int(summary["total-data-files"]))]

    spark.sql(f"DELETE FROM {name} WHERE id = 10")
    trino.sql(f"INSERT INTO {readers.in_trino}.n.t (id, region, name) VALUES (20, 'eu', 'new')")
    maintain(server, "n.t")
    assert sorted(int(row[0]) for row in readers.agree("n.t", "id")) == [0, 1, 3, 4, 5, 8, 9, 11, 12, 13, 20]
    server.run("check", "--deep")
    server.run("check", "--rows", "n.t")


def test_equality_deletes_forget_the_key_and_bring_no_row_back(own_lake):
    lake, vault = own_lake, Vault(own_lake.server)
    table, schema = (
        lake.catalog.create_table("n.t", iceberg.ARROW_SCHEMA),
        files.numbered(("id", pa.int64()), ("s", pa.string())),
    )
    table.append(
        pa.table([[1, ID, 2, 3], ["a", NAME, "b", "another had this id"]], schema=iceberg.ARROW_SCHEMA)
    )
    lake.delete_by_equality("id", 1, pa.array([ID, 1]))
    table.refresh().append(pa.table([[ID, 3], [NAME, NAME]], schema=iceberg.ARROW_SCHEMA))
    lake.commit_deletes(pa.table([[3], [NAME]], schema=schema), key=1)
    snapshots = [it.snapshot_id for it in table.refresh().snapshots()]
    before = [[row for row in lake.read("spark", "*", it) if NAME not in row] for it in snapshots]
    assert vault.search()

    assert erase(lake.server, *WHERE)["tables"][0]["delete-files"] == 2
    assert vault.search() == []
    lake.run("REFRESH TABLE $t")
    assert [lake.read("spark", "*", it) for it in snapshots] == before
    assert lake.duckdb.execute("FROM lake.n.t").fetchall() == [(2, "b")]


def test_a_commit_that_names_a_replaced_file_gets_409(own_lake):
    lake = own_lake
    table = lake.catalog.create_table(
        "n.t", iceberg.ARROW_SCHEMA, properties={"commit.retry.num-retries": "0"}
    )
    table.append(iceberg.rows("a", NAME, "b"))
    (old,), old_document = iceberg.data_files(table), table.metadata_location
    stale_document = aws.read(aws.client(lake.server.access), old_document)
    append = table.transaction()
    append.append(iceberg.rows("c"))
    lake.duckdb.execute("BEGIN; DELETE FROM lake.n.t WHERE s = 'b'")

    erase(lake.server, *WHERE)
    with pytest.raises(CommitFailedException, match="rows were erased"):
        append.commit_transaction()
    with pytest.raises(Exception, match=r"write-write conflict|rows were erased"):
        lake.duckdb.execute("COMMIT")
    ids = [("file_path", pa.string(), 2147483546), ("pos", pa.int64(), 2147483545)]
    schema = pa.schema(pa.field(name, kind, False, {"PARQUET:field_id": str(at)}) for name, kind, at in ids)
    with pytest.raises(Exception, match="rows were erased"):
        lake.commit_deletes(pa.table([[old], [2]], schema=schema))
    api = aws.client(lake.server.access, "s3tables")
    names = {
        "tableBucketARN": WAREHOUSE,
        "namespace": "n",
        "name": "t",
    }
    again = files.upload(table, stale_document, "metadata.json")
    with aws.refused("ConflictException", "rows were erased"):
        api.update_table_metadata_location(
            **names, versionToken=api.get_table(**names)["versionToken"], metadataLocation=again
        )

    table.refresh().append(iceberg.rows("d"))
    assert iceberg.values(table) == ["a", "b", "d"]


def test_it_reaches_waiting_rows_the_trash_and_files_that_were_never_committed(start_server, backend):
    site = planted(Site(start_server(backend=backend)))
    table, loaded, vault = (
        site.rest.table("n"),
        iceberg.catalog(site.server.access).load_table("n.t"),
        Vault(site.server),
    )
    schema = files.numbered(("id", pa.int64()), ("s", pa.string()))
    maintain(site.server, "n.t", "--older-than", "0s")
    files.upload(loaded, files.parquet(pa.table([[1], [NAME]], schema=schema)))
    clean = files.upload(loaded, files.parquet(pa.table([[1], ["in flight"]], schema=schema)))
    table.put(f"notes/{NAME}", b"")
    table.put("notes/list.csv", NAME.encode())
    place = {"Bucket": table.bucket, "Key": "parts"}
    table.s3.upload_part(
        **place, UploadId=table.s3.create_multipart_upload(**place)["UploadId"], PartNumber=1, Body=NAME
    )
    Channel(table).send({"id": 102, "s": NAME}, {"id": 103, "s": "sent"})
    assert vault.search() and site.json("trash", "list", "n.t")

    receipt = erase(site.server, *WHERE)
    assert vault.search() == [] and site.json("trash", "list", "n.t") == []
    assert site.ids("n.t") == [*REST, 101, 103] and aws.read(table.s3, clean)
    record = changes(site.server.access)[-1]
    assert record["type"] == "table.erase" and record["details"]["receipt"]["tables"][0]["rows"] == 2
    assert receipt["has-postgres"] == (backend == "postgres") and NAME not in site.server.log()
    site.run("check", "--deep")


def test_the_search_finds_what_a_delete_and_expiry_leave(start_server):
    """As an eraser would that forgot the trash, or one that forgot the database's log."""
    site = planted(Site(start_server()))
    vault = Vault(site.server)
    assert vault.search()
    site.sql(f"DELETE FROM lake.n.t WHERE id = {ID}")
    maintain(site.server, "n.t", "--older-than", "0s")
    assert [it for it in markers.marked(markers.fetched(site.server.access, "n.t")) if "avro" not in it] == []
    assert any(it.startswith("blob") for it in vault.search())
    log = (site.server.data / "catalog.db-wal").read_bytes()
    erase(site.server, *WHERE)
    assert vault.search() == []
    (site.server.data / "catalog.db-wal.old").write_bytes(log)
    assert any(it.startswith("the key of") for it in vault.search())


def test_it_reaches_copies_of_copies_and_mirrors_go_on(start_server, backend):
    site = planted(Site(start_server(backend=backend)))
    site.run("table", "clone", "n.t", "dev.between")
    site.run("table", "clone", "dev.between", "dev.clone")
    site.purge("dev.between")
    site.run("table", "mirror", "n.t", "dev.mirror")
    site.run("table", "mirror", "n.t", "dev.restricted", "--hide", "s")
    vault = Vault(site.server)
    assert vault.search() and "read-only mirror" in site.refusal("erase", "dev.mirror", *WHERE, "--yes")

    receipt = erase(site.server, *WHERE)
    assert sorted(it["table"]["name"] for it in receipt["tables"]) == ["dev.clone", "dev.mirror", "n.t"]
    assert [it["name"] for it in receipt["rebuilt"]] == ["dev.restricted"] and vault.search() == []
    site.sql("DELETE FROM lake.n.t WHERE id = 10")
    assert site.ids("dev.mirror") == site.ids("dev.restricted") == [*REST[1:], 101]
    assert site.ids("dev.clone") == [*REST, 101] and site.snapshots("dev.mirror") == site.snapshots("n.t")
    site.run("check", "--deep")


def test_the_receipt_names_what_is_out_of_reach(site):
    site.run("table", "clone", "n.t", "dev.theirs")
    site.run("table", "clone", "n.t", "n.dropped")
    site.run("table", "drop", "n.dropped")
    site.run("table", "mirror", "n.t", "n.restricted", "--hide", "s")
    site.run("table", "detach", "n.restricted")
    site.run("table", "rename", "n.t", "n.aside")
    site.rest.create_table("n")
    site.run("table", "drop", "n.t")
    site.run("table", "rename", "n.aside", "n.t")
    officer = create_user(
        site.server.access, allow([*READ, "floeberg:EraseRows"], Condition=in_namespace("n"))
    )

    copies = [("copy", "?"), ("copy", "n.dropped"), ("copy", "n.restricted"), ("dropped-table", "n.t")]
    assert left(erase(site.server, *WHERE, "--dry-run", user=officer, status=1)) == copies
    assert left(erase(site.server, *WHERE, user=officer, status=1)) == [*copies, ("shared-files", "n.t")]
    assert ID in site.ids("dev.theirs") and ID not in site.ids("n.t")

    site.purge("n.restricted")
    for name in ("n.dropped", "n.t"):
        site.run("table", "purge", name, "--yes")
    assert left(erase(site.server, *WHERE)) == [] == Vault(site.server).search()


def test_linked_and_unreadable_files_are_named(start_server, tmp_path):
    site = planted(Site(start_server("--source", str(tmp_path))))
    move(
        site.server,
        "import",
        move(site.server, "export", "n.t", tmp_path / "t")["metadata-location"],
        "n.linked",
        "--link",
    )
    assert left(erase(site.server, *WHERE, table="n.linked", status=1)) == [("linked-files", "n.linked")]
    assert site.ids("n.linked") == [*REST, 101]

    files.append_file(iceberg.catalog(site.server.access).load_table("n.t"), b"not Parquet", 1)
    assert left(erase(site.server, *WHERE, status=1)) == [("unreadable-files", "n.t")]


def test_the_receipt_says_when_the_backup_forgets(backup):
    receipt = erase(planted(Site(backup.serve("--backup-retention", "2d"))).server, *WHERE)
    assert 2 < (receipt["backup-forgets-at-ms"] / 1000 - time.time()) / 86400 < 2.5


def test_a_name_reaches_a_dropped_column_that_had_it(site):
    site.sql("ALTER TABLE lake.n.t DROP COLUMN s")
    site.sql("ALTER TABLE lake.n.t ADD COLUMN s VARCHAR")
    site.sql("INSERT INTO lake.n.t VALUES (102, 'new')")
    erase(site.server, "--where", f"s = '{NAME}' OR (s IS NULL AND id = 102)")
    assert Vault(site.server).search() == [] and site.ids("n.t") == [*REST, 101, 102]
    assert site.sql(f"SELECT s FROM lake.n.t AT (VERSION => {site.snapshots('n.t')[-2]}) WHERE id = 101") == [
        ("stays",)
    ]


def test_a_copy_is_searched_in_the_same_column_whatever_its_name(site):
    for copy in ("renamed", "reused"):
        site.run("table", "clone", "n.t", f"dev.{copy}")
        site.sql(f"ALTER TABLE lake.dev.{copy} RENAME COLUMN s TO old")
    site.sql("ALTER TABLE lake.dev.reused ADD COLUMN s VARCHAR")
    site.sql(f"INSERT INTO lake.dev.reused VALUES (102, 'x', '{NAME}'), (103, 'x', NULL)")
    erase(site.server, "--where", f"s = '{NAME}' OR s IS NULL")
    assert Vault(site.server).search() == []
    assert site.ids("dev.renamed") == [*REST, 101] and site.ids("dev.reused") == [*REST, 101, 103]


def test_rows_that_match_by_a_former_name_stay_and_are_named(site):
    site.sql("ALTER TABLE lake.n.t RENAME COLUMN s TO old")
    site.sql("ALTER TABLE lake.n.t ADD COLUMN s VARCHAR")
    assert left(erase(site.server, *WHERE, status=1)) == [("renamed-column", "n.t")] and ID in site.ids("n.t")
    erase(site.server, "--where", f"s = '{NAME}' OR old = '{NAME}'")
    assert Vault(site.server).search() == []


def test_a_dry_run_or_a_refusal_changes_nothing(site):
    before, route = markers.fetched(site.server.access, "n.t"), "/floeberg/v1/warehouse/tables/n/t/erase"
    planned = erase(site.server, *WHERE, "--dry-run")["tables"][0]
    assert "cannot be undone" in site.refusal("erase", "n.t", *WHERE)
    assert "no column mail" in site.refusal("erase", "n.t", "--where", "mail = 'x'", "--yes")
    assert "tests no column" in site.refusal("erase", "n.t", "--where", "true", "--yes")
    assert "dry-run" in error(site.rest.post(route, {"where": "id > 0", "dry_run": True}), 400)
    after = markers.fetched(site.server.access, "n.t")
    assert {key: it for key, it in after.items() if "/t" not in key} == {
        key: it for key, it in before.items() if "/t" not in key
    }
    writer = create_user(site.server.access, allow([*WRITE, "s3tables:*"]))
    assert "floeberg:EraseRows" in site.refusal("erase", "n.t", *WHERE, "--dry-run", user=writer)
    assert erase(site.server, *WHERE)["tables"][0] == planned and planned["rows"] == 1


@pytest.mark.parametrize(
    ("name", "body", "outcome"),
    [
        ("a.csv", b"id\n11\n12\n5000\n", [11, 12]),
        ("a.txt", "\ufeffID\r\n11\r\n\r\n 12\r\n".encode("utf-16-le"), [11, 12]),
        ("a.csv", b"id;s\n11;s11\n12;s13\n13;s12\n", [11]),
        ("a.jsonl", b'{"s": "s12"}\n', [12]),
        ("a.parquet", files.parquet(pa.table({"id": range(50, 200_000)})), range(50, 100)),
        ("a.csv", b"11\n12\n", "the first line must name"),
        ("a.csv", b"id\n", "no keys"),
        ("a.csv", b"s\ns11 \n", "a space at its start or end"),
        ("a.csv", b"id,s\n11,\n", "Key 1 has no value for s"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_file_of_keys(start_server, tmp_path, name, body, outcome):
    site = Site(start_server())
    (tmp_path / name).write_bytes(body)
    if isinstance(outcome, str):
        assert outcome in site.refusal("erase", "n.t", "--where-file", tmp_path / name, "--yes")
    else:
        erase(site.server, "--where-file", tmp_path / name)
    assert site.ids("n.t") == [it for it in REST if isinstance(outcome, str) or it not in outcome]


def test_keys_that_match_nothing_are_counted(site, tmp_path):
    (tmp_path / "keys.csv").write_text("s\ns11\ns11\nS12\ns13\nnobody\n")
    printed = site.run("erase", "n.t", "--where-file", tmp_path / "keys.csv", "--dry-run")
    assert "no row for 2 keys, first of all key 3" in printed
