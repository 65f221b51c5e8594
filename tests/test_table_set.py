"""`floeberg table set`."""

import json

import pytest

from support import aws
from support.background import BUCKET

CAP = "floeberg.history.max-snapshots"


@pytest.fixture
def run(server, table, namespace):
    return lambda *args, **options: server.run("table", "set", f"{namespace}.t", *args, **options)


def test_properties_are_set_and_unset(run, table):
    assert run("owner=a=b", f"{CAP}=50").stdout == f"Set {CAP} to 50\nSet owner to a=b\n"
    assert json.loads(run("--unset", "owner", "--json").stdout)["properties"] == {"owner": None}
    assert "owner" not in table.metadata()["properties"] and table.metadata()["properties"][CAP] == "50"
    assert "Nothing was changed" in run(f"{CAP}=50").stdout


def test_streaming_says_what_it_changed_and_what_that_gives_up(run, table):
    said = run("--streaming").stdout
    levels = {f"write.{kind}.isolation-level": "snapshot" for kind in ("delete", "update", "merge")}
    wanted = levels | {"floeberg.commit.merge-appends": "true", CAP: "1000"}
    assert table.metadata()["properties"].items() >= wanted.items()
    assert all(f"Set {name} to {value}" in said for name, value in wanted.items())
    assert "may lag by only 4 minutes" in said
    assert "may lag by only 40 minutes" in run("--streaming", f"{CAP}=9600").stdout


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        (["floeberg.history.max-snapshot=5"], f"did you mean {CAP}?"),
        (["floberg.history.max-snapshots=5"], f"did you mean {CAP}?"),
        (["--unset", "floeberg.commit.merge_appends"], "did you mean floeberg.commit.merge-appends?"),
        ([f"{CAP}=0"], "a whole number of at least 1"),
        ([f"{CAP}=1,000"], "a whole number of at least 1"),
        (["floeberg.commit.merge-appends=yes"], "true or false"),
        (["write.delete.isolation-level=snap"], "snapshot or serializable"),
        (["history.max-snapshots=5"], f"did you mean {CAP}?"),
        (["write.target-file-size-bytes=64MB"], "a whole number"),
        (["history.expire.max-snapshot-age-ms=5d"], "a whole number"),
        (["write.parquet.compression-codec=zstdd"], "one of zstd"),
        (["format-version=3"], "not a property"),
        (["owner"], "KEY=VALUE"),
        (["a=1", "a=2"], "given twice"),
        (["a=1", "--key", "nothing"], "no column nothing"),
    ],
)
def test_a_slip_is_refused_and_nothing_changes(run, table, typed, said):
    before, refusal = table.metadata(), run(*typed, check=False)
    assert refusal.returncode and said in refusal.stderr
    assert table.metadata() == before


def test_upkeep_is_switched_in_a_nested_namespace_too(server, rest, namespace):
    rest.create_namespace([namespace, "inner"])
    rest.create_table([namespace, "inner"])
    server.run("table", "set", f"{namespace}.inner.t", "--disable", "expiry")
    report = server.run("maintain", f"{namespace}.inner.t").stdout
    assert "disabled" in report, report


def test_key_columns_are_set_and_removed(server, duckdb, catalog, namespace):
    name = f"{namespace}.keyed"
    duckdb.execute(f"CREATE TABLE lake.{name} (a int NOT NULL, b text NOT NULL, c text)")
    server.run("table", "set", name, "--key", "a", "--key", "b")
    assert catalog.load_table(name).schema().identifier_field_names() == {"a", "b"}
    server.run("table", "set", name, "--no-key")
    assert catalog.load_table(name).schema().identifier_field_names() == set()


def test_upkeep_is_switched_off_and_on_and_keeps_its_settings(server, run, namespace):
    client = aws.client(server.access, "s3tables")
    which = {"tableBucketARN": BUCKET, "namespace": namespace, "name": "t"}
    settings = {"icebergCompaction": {"targetFileSizeMB": 128}}
    value = {"status": "enabled", "settings": settings}
    client.put_table_maintenance_configuration(**which, type="icebergCompaction", value=value)
    for flag, status in (("--disable", "disabled"), ("--enable", "enabled")):
        run(flag, "compaction")
        found = client.get_table_maintenance_configuration(**which)["configuration"]["icebergCompaction"]
        assert (found["status"], found["settings"]["icebergCompaction"]["targetFileSizeMB"]) == (status, 128)
