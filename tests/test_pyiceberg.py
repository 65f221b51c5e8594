"""PyIceberg, given a URI and a key and nothing about storage."""

import datetime

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyiceberg.exceptions import (
    CommitFailedException,
    NamespaceNotEmptyError,
    NoSuchTableError,
    TableAlreadyExistsError,
)
from pyiceberg.transforms import BucketTransform, DayTransform
from pyiceberg.types import DoubleType, LongType

from support import aws, iceberg
from support.access import Access
from support.iceberg import ARROW_SCHEMA, assert_whole, data_files, rows, stored_files, values

pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")


@pytest.fixture
def t(catalog, namespace):
    return catalog.create_table(f"{namespace}.t", ARROW_SCHEMA)


def test_appends_are_read_by_another_client(server, namespace, t):
    t.append(rows("a", "b"))
    t.append(rows("c"))
    assert values(iceberg.catalog(server.access).load_table(t.name())) == ["a", "b", "c"]
    assert_whole(server.access, f"{namespace}.t")


@pytest.mark.parametrize("signing_name", ["s3tables", "glue", "s3", "execute-api"])
def test_sigv4_works_in_place_of_oauth(server, namespace, signing_name):
    signed = iceberg.catalog(server.access, sigv4=signing_name)
    signed.create_namespace((namespace, "a b"))
    table = signed.create_table((namespace, "a b", "t"), ARROW_SCHEMA)
    table.append(rows("a"))
    assert values(signed.load_table(table.name())) == ["a"]


def test_overwrite_delete_and_upsert(t):
    t.append(rows("a", "b", "c"))
    t.overwrite(rows("x", "y", "z"))
    assert values(t) == ["x", "y", "z"]
    t.delete("s = 'y'")
    assert values(t) == ["x", "z"]
    t.overwrite(rows("w"), overwrite_filter="id = 0")
    assert values(t) == ["w", "z"]
    t.upsert(rows("zz", "new", first_id=2), join_cols=["id"])
    assert values(t) == ["new", "w", "zz"]


def test_a_file_of_several_parts(t):
    random = pc.random(3_000_000, initializer=1)
    with t.update_schema() as update:
        update.add_column("x", DoubleType())
    t.append(pa.table({"x": random}))
    assert max(task.file.file_size_in_bytes for task in t.scan().plan_files()) > 20 << 20
    assert t.scan(selected_fields=("x",)).to_arrow()["x"].combine_chunks() == random


def test_schema_evolution(catalog, namespace):
    first = pa.table({"n": pa.array([1], pa.int32()), "old": ["a"], "gone": [True]})
    table = catalog.create_table(f"{namespace}.t", first.schema)
    table.append(first)
    with table.update_schema() as update:
        update.update_column("n", LongType()).rename_column("old", "new").delete_column("gone")
        update.add_column("x", DoubleType())
    table.append(pa.table({"n": [2**40], "new": ["b"], "x": [0.5]}))
    read = catalog.load_table(table.name()).scan().to_arrow().sort_by("n").to_pylist()
    assert read == [{"n": 1, "new": "a", "x": None}, {"n": 2**40, "new": "b", "x": 0.5}]


def test_partition_and_sort_evolution(catalog, namespace):
    days = pa.table({"id": [1, 2], "at": [datetime.datetime(2024, 1, day) for day in (1, 2)]})
    table = catalog.create_table(f"{namespace}.t", days.schema)
    table.append(days)
    with table.update_spec() as update:
        update.add_field("at", DayTransform(), "day")
    table.append(days)
    with table.update_spec() as update:
        update.remove_field("day").add_field("id", BucketTransform(4), "bucket")
    with table.update_sort_order() as update:
        update.desc("id", BucketTransform(4))
    table.append(days)
    table = catalog.load_table(table.name())
    assert {task.file.spec_id for task in table.scan().plan_files()} == {0, 1, 2}
    assert table.sort_order().order_id == 1
    assert table.scan(row_filter="at >= '2024-01-02T00:00:00'").to_arrow()["id"].to_pylist() == [2, 2, 2]


def test_time_travel_and_rollback(catalog, t):
    t.append(rows("a"))
    first = t.current_snapshot()
    t.overwrite(rows("b"))
    table = catalog.load_table(t.name())
    assert values(table, first.snapshot_id) == ["a"]
    assert table.snapshot_as_of_timestamp(first.timestamp_ms) == first
    table.manage_snapshots().rollback_to_snapshot(first.snapshot_id).commit()
    assert values(catalog.load_table(t.name())) == ["a"]


def test_branches_and_tags(catalog, t):
    t.append(rows("a"))
    base = t.current_snapshot().snapshot_id
    t.manage_snapshots().create_tag(base, "v1").create_branch(base, "audit").commit()
    t.append(rows("staged"), branch="audit")
    t.append(rows("b"))
    table = catalog.load_table(t.name())
    held = {name: values(table, ref.snapshot_id) for name, ref in table.refs().items()}
    assert held == {"main": ["a", "b"], "audit": ["a", "staged"], "v1": ["a"]}
    table.manage_snapshots().remove_tag("v1").remove_branch("audit").commit()
    assert list(catalog.load_table(t.name()).refs()) == ["main"]


def test_expiry_leaves_the_table_whole(server, catalog, namespace, t):
    for value in "abc":
        t.append(rows(value))
    t.maintenance.expire_snapshots().older_than(datetime.datetime(2100, 1, 1)).commit()
    table = catalog.load_table(t.name())
    assert (len(table.snapshots()), values(table)) == (1, ["a", "b", "c"])
    assert_whole(server.access, f"{namespace}.t")


def test_a_stale_writer_catches_up(catalog, t):
    stale = catalog.load_table(t.name())
    t.append(rows("a"))
    stale.append(rows("b"))
    assert values(catalog.load_table(t.name())) == ["a", "b"]


def test_a_stale_schema_change_is_refused(catalog, t):
    stale = catalog.load_table(t.name())
    t.update_schema().add_column("x", LongType()).commit()
    with pytest.raises(CommitFailedException):
        stale.update_schema().add_column("y", LongType()).commit()
    assert catalog.load_table(t.name()).schema().column_names == ["id", "s", "x"]


def test_rename_moves_no_files_and_frees_the_name(catalog, namespace, t):
    t.append(rows("a"))
    catalog.create_namespace((namespace, "inner"))
    renamed = catalog.rename_table(t.name(), (namespace, "inner", "u"))
    assert (renamed.location(), values(renamed)) == (t.location(), ["a"])
    with pytest.raises(NoSuchTableError):
        catalog.load_table(t.name())
    successor = catalog.create_table(t.name(), ARROW_SCHEMA)
    assert successor.location() != t.location() and values(successor) == []
    with pytest.raises(TableAlreadyExistsError):
        catalog.rename_table(renamed.name(), t.name())


def test_a_namespace_is_dropped_only_when_empty(catalog, namespace, t):
    with pytest.raises(NamespaceNotEmptyError):
        catalog.drop_namespace(namespace)
    catalog.purge_table(t.name())
    catalog.drop_namespace(namespace)
    assert not catalog.namespace_exists(namespace)


def test_a_staged_table_takes_files_before_it_exists(catalog, namespace):
    name = f"{namespace}.c"
    winner, loser = (catalog.create_table_transaction(name, ARROW_SCHEMA) for _ in range(2))
    winner.append(rows("won"))
    loser.append(rows("lost"))
    assert not catalog.table_exists(name) and catalog.list_tables(namespace) == []
    winner.commit_transaction()
    with pytest.raises(CommitFailedException):
        loser.commit_transaction()
    assert values(catalog.load_table(name)) == ["won"]


def test_a_staged_location_is_empty_even_under_a_reused_name(s3, rest, catalog, namespace, t):
    t.append(rows("a"))
    catalog.drop_table(t.name())
    asked = catalog.load_namespace_properties(namespace).get("location", "s3://elsewhere") + "/t-0001"
    staged = rest.create_table(namespace, "t", stage_create=True, location=asked)
    assert aws.keys(staged.s3, staged.bucket) == aws.keys(s3, staged.bucket) == []


@pytest.mark.parametrize("query", ["", "?purgeRequested=False", "?purgeRequested=false"])
def test_a_plain_drop_keeps_every_file(server, rest, catalog, namespace, t, query):
    t.append(rows("a"))
    before = stored_files(server.access, t)
    assert rest.delete(f"namespaces/{namespace}/tables/t{query}").status_code == 204
    assert not catalog.table_exists(t.name())
    assert stored_files(server.access, t) == before
    assert values(catalog.register_table(f"{namespace}.again", t.metadata_location)) == ["a"]


def test_a_purge_frees_the_name(catalog, t):
    t.append(rows("a"))
    catalog.purge_table(t.name())
    assert values(catalog.create_table(t.name(), ARROW_SCHEMA)) == []


def test_whoever_dropped_a_table_can_still_delete_its_files(catalog, t):
    t.append(rows("a"))
    (data,) = data_files(t)
    catalog.drop_table(t.name())
    assert t.io.new_input(t.metadata_location).exists()
    t.io.delete(data)
    assert not t.io.new_input(data).exists()


def test_awkward_partition_values(server, namespace, t):
    with t.update_spec() as update:
        update.add_identity("s")
    t.append(rows(*iceberg.AWKWARD_VALUES))
    assert values(t) == sorted(iceberg.AWKWARD_VALUES)
    assert_whole(server.access, f"{namespace}.t")


@pytest.mark.parametrize("vended", [True, False], ids=["vended", "static"])
def test_keys_are_decoded_exactly_once(server, table, vended):
    s3 = aws.client(Access.vended(table.first["config"]) if vended else server.access)
    keys = ["raw/a b", "raw/a%20b", "raw/a+b"]
    for key in keys:
        s3.put_object(Bucket=table.bucket, Key=key, Body=key.encode())
    assert aws.keys(s3, table.bucket, "raw/") == keys
    assert [aws.read(s3, f"{table.location}/{key}").decode() for key in keys] == keys
