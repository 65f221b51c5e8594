"""A drop can be undone: `floeberg table list`, `undrop` and `purge`."""

import time

import pytest
from botocore.exceptions import ClientError

from support import aws, iceberg
from support.rest import Rest, error, ok


def listed(server, name, *flags):
    """The fields of each line about `name`."""
    lines = [line.split() for line in server.run("table", "list", *flags).stdout.splitlines()]
    return [fields for fields in lines if fields[0] == name]


def refusal(server, *args):
    done = server.run("table", *args, check=False)
    assert done.returncode != 0
    return done.stderr


def filled(catalog, name):
    table = catalog.create_table(name, iceberg.ARROW_SCHEMA)
    table.append(iceberg.rows("a", "b"))
    return table


def delete_everything(s3, table):
    bucket, _ = aws.split(table.location())
    for key in aws.keys(s3, bucket):
        s3.delete_object(Bucket=bucket, Key=key)
    assert aws.keys(s3, bucket) == []


@pytest.mark.parametrize(
    ("query", "is_kept"), [("", True), ("?purgeRequested=False", True), ("?purgeRequested=True", False)]
)
def test_any_drop_can_be_undone(server, rest, catalog, namespace, query, is_kept):
    name = f"{namespace}.t"
    location = filled(catalog, name).location()
    ok(rest.delete(f"namespaces/{namespace}/tables/t{query}"), 204)
    assert listed(server, name) == []
    ((_, kind, id_, _, *kept_until),) = listed(server, name, "--dropped")
    assert (kind, id_ in location, " ".join(kept_until) == "someone purges it") == ("iceberg", True, is_kept)

    server.run("table", "undrop", name)
    assert iceberg.values(catalog.load_table(name)) == ["a", "b"]
    assert (len(listed(server, name)), listed(server, name, "--dropped")) == (1, [])


def test_a_mistyped_purge_flag_drops_nothing(rest, table):
    assert "purgeRequested" in error(rest.delete(f"{table.path}?purgeRequested=yes"), 400)
    ok(rest.head(table.path), 204)


def test_undrop_brings_back_deleted_files_and_the_namespace(server, catalog, s3, namespace):
    table = filled(catalog, f"{namespace}.t")
    catalog.drop_table(f"{namespace}.t")
    delete_everything(s3, table)
    catalog.drop_namespace(namespace)

    server.run("table", "undrop", f"{namespace}.t")
    iceberg.assert_whole(server.access, f"{namespace}.t")
    assert iceberg.values(catalog.load_table(f"{namespace}.t")) == ["a", "b"]


def test_undrop_never_takes_a_name_in_use(server, catalog, namespace):
    name, locations = f"{namespace}.t", []
    for _ in range(2):
        locations.append(filled(catalog, name).location())
        catalog.drop_table(name)
    newest = catalog.create_table(name, iceberg.ARROW_SCHEMA)
    assert "already exists" in refusal(server, "undrop", name)
    assert "absent" in refusal(server, "undrop", name, "--as", "absent.t")

    oldest = listed(server, name, "--dropped")[1][2]
    server.run("table", "undrop", name, "--id", oldest, "--as", "first")
    server.run("table", "undrop", name, "--as", f'{namespace}."v1.2"')
    found = [catalog.load_table((namespace, short)).location() for short in ("first", "v1.2", "t")]
    assert found == [*locations, newest.location()]


def test_purge_is_for_dropped_tables_and_is_final(server, catalog, s3, namespace):
    name = f"{namespace}.t"
    table = filled(catalog, name)
    assert "no dropped table" in refusal(server, "purge", name, "--yes")
    catalog.drop_table(name)
    assert "--yes" in refusal(server, "purge", name)
    server.run("table", "purge", name, "--yes")
    assert "no dropped table" in refusal(server, "undrop", name)
    with pytest.raises(ClientError):
        aws.read(s3, table.metadata_location)


def test_undrop_names_a_file_that_is_gone_for_good(start_server):
    server = start_server("--trash-retention", "0s", "--reclaim-interval", "50ms")
    catalog = iceberg.catalog(server.access)
    catalog.create_namespace("n")
    table = filled(catalog, "n.t")
    (file,) = iceberg.data_files(table)
    catalog.drop_table("n.t")
    table.io.delete(file)
    while "reclaimed" not in server.log():
        time.sleep(0.05)
    assert file in refusal(server, "undrop", "n.t")
    assert file in error(
        Rest(server.access).post(
            "namespaces/n/register", {"name": "t", "metadata-location": table.metadata_location}
        ),
        400,
    )
