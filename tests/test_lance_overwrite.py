"""An overwrite loses neither data nor ownership."""

from concurrent.futures import ThreadPoolExecutor

import lance
import pyarrow as pa
import pytest
import requests

from support import aws, commits, eventually, unique
from support.identities import WAREHOUSE, WRITE, allow, create_user, policy
from support.lance_api import SCHEMA, new_namespace, refusal
from support.postgres import psql
from support.rest import Rest, error, ok

OTHER = pa.schema([("text", pa.string())])
OWNED = allow("*", Condition={"StringEquals": {"floeberg:owner": "${aws:PrincipalArn}"}})
# The writes of an overwrite, in order: the staged dataset's record and file, then the switch's three.
STEPS = [
    "INSERT ON lance_leftovers",
    "INSERT ON objects",
    "UPDATE ON tables",
    "DELETE ON lance_leftovers",
    "INSERT ON commits",
]


@pytest.fixture
def space(server):
    return new_namespace(server.access, unique("ns"))


@pytest.fixture
def vectors(space):
    table = space.child("t")
    table.write([1, 2])
    return table


def datasets(table):
    """The prefixes that hold files in the table's bucket."""
    bucket, _ = aws.split(table.location())
    return {
        f"s3://{bucket}/{'/'.join(key.split('/')[:2])}" for key in aws.keys(aws.client(table.access), bucket)
    }


def write_beside(table, ids):
    """Writes another dataset into the table's bucket, and returns its location."""
    found = ok(table.send("describe"))
    location = f"s3://{aws.split(found['location'])[0]}/{unique('mine')}"
    lance.write_dataset(pa.table({"id": ids}, SCHEMA), location, storage_options=found["storage_options"])
    return location


class Shared:
    """A table that Ada owns. Its policy, and nothing else, lets Bob modify it."""

    def __init__(self, server, space):
        self.server, self.api = server, aws.client(server.access, "s3tables")
        self.ada, self.bob = (
            create_user(server.access, allow("s3tables:CreateTable"), OWNED),
            create_user(server.access, OWNED),
        )
        self.name = {"tableBucketARN": WAREHOUSE, "namespace": space.id[1], "name": "t"}
        self.policy = policy(allow(WRITE, Principal={"AWS": self.bob.arn}))

    def grant(self):
        self.api.put_table_policy(**self.name, resourcePolicy=self.policy)

    def assert_unchanged(self):
        assert self.server.run("table", "owner", f"{self.name['namespace']}.t").stdout.strip() == self.ada.arn
        assert self.api.get_table_policy(**self.name)["resourcePolicy"] == self.policy


@pytest.mark.parametrize("how", ["create", "register"])
def test_a_writer_who_overwrites_gains_nothing_and_the_owner_loses_nothing(server, space, how):
    shared = Shared(server, space)
    adas, bobs = (space.child("t").seen_by(user.access) for user in (shared.ada, shared.bob))
    before = ok(adas.overwrite())["location"]
    refusal(bobs.overwrite(), 403, 15)
    shared.grant()
    if how == "create":
        after = ok(bobs.overwrite(OTHER))["location"]
    else:
        after = ok(bobs.send("register", {"location": write_beside(bobs, [1]), "mode": "overwrite"}))[
            "location"
        ]
    assert after != before and aws.split(after)[0] == aws.split(before)[0]
    shared.assert_unchanged()
    for operation, body in (("drop", None), ("deregister", None), ("rename", {"new_table_name": "mine"})):
        refusal(bobs.send(operation, body), 403, 15)
    refusal(space.child("missing").seen_by(shared.bob.access).overwrite(), 403, 15)
    assert bobs.location() == after
    ok(adas.send("drop"))


def test_the_same_holds_for_icebergs_replace_and_register(server, space):
    shared = Shared(server, space)
    first = Rest(shared.ada.access).create_table(space.id[1]).first
    shared.grant()
    before, table = shared.api.get_table(**shared.name), Rest(shared.bob.access).table(space.id[1])
    table.append()
    column = {"id": 9, "name": "other", "type": "string", "required": False}
    replace = [
        {"action": "remove-snapshot-ref", "ref-name": "main"},
        {"action": "add-schema", "schema": commits.SCHEMA | {"schema-id": 1, "fields": [column]}},
        {"action": "set-current-schema", "schema-id": -1},
    ]
    assert ok(table.commit([], replace))["metadata"]["current-schema-id"] == 1
    back = {"name": "t", "metadata-location": first["metadata-location"], "overwrite": True}
    assert (
        ok(table.rest.post(f"namespaces/{space.id[1]}/register", back))["metadata"]["current-schema-id"] == 0
    )
    after = shared.api.get_table(**shared.name)
    assert all(after[field] == before[field] for field in ("tableARN", "createdBy", "createdAt"))
    shared.assert_unchanged()
    error(table.rest.delete(table.path), 403)


def test_create_changes_data_and_schema_and_refuses_the_old_appender(vectors):
    old = ok(vectors.send("describe"))
    assert ok(vectors.overwrite(OTHER))["location"] != old["location"]
    with pytest.raises(OSError, match="current dataset"):
        late = pa.table({"id": [3]}, SCHEMA)
        lance.write_dataset(late, old["location"], mode="append", storage_options=old["storage_options"])
    assert (vectors.open().schema, vectors.open().count_rows()) == (OTHER, 0)


def test_register_changes_the_location_and_deletes_nothing(server, space, vectors):
    def register(location, table=vectors):
        return table.send("register", {"location": location, "mode": "Overwrite"})

    first, donor = vectors.location(), space.child("donor")
    assert ok(register(write_beside(vectors, [3])))["location"] != first and vectors.ids() == [3]
    donor.write([4])
    given = donor.location()
    assert "deregistered" in refusal(register(given), 400, 13)
    ok(donor.send("deregister"))
    refusal(register(given, vectors.seen_by(create_user(server.access, allow(WRITE)).access)), 403, 15)
    assert aws.split(ok(register(given))["location"])[0] == aws.split(first)[0]
    server.run("table", "purge", f"{space.id[1]}.donor", "--yes")
    assert vectors.ids() == [4]
    ok(register(first))
    assert vectors.ids() == [1, 2]


def test_register_takes_only_a_whole_dataset(s3, vectors):
    before, broken = vectors.location(), write_beside(vectors, [3])
    bucket, prefix = aws.split(broken)
    [data] = aws.keys(s3, bucket, f"{prefix}/data/")
    s3.delete_object(Bucket=bucket, Key=data)
    s3.put_object(Bucket=bucket, Key="junk/_versions/1.manifest", Body=b"junk")
    for location, cause in (
        (broken, "is missing"),
        (f"s3://{bucket}/junk", "not a Lance manifest"),
        (f"s3://{bucket}/nothing", "no manifest"),
        ("s3://elsewhere/t.lance", "this server"),
    ):
        assert cause in refusal(
            vectors.send("register", {"location": location, "mode": "overwrite"}), 400, 13
        )
    assert (vectors.location(), vectors.ids()) == (before, [1, 2])


def test_concurrent_overwrites_end_in_one_whole_dataset(start_server, backend):
    table = new_namespace(start_server("--reclaim-interval", "1s", backend=backend).access, "n").child("t")
    schemas = [pa.schema([(f"c{number}", pa.int64())]) for number in range(8)]
    with ThreadPoolExecutor(len(schemas)) as pool:
        locations = [ok(reply)["location"] for reply in pool.map(table.overwrite, schemas)]
    assert table.open().schema == schemas[locations.index(table.location())]
    eventually(lambda: datasets(table) == {table.location()})


class Sabotaged:
    """A table on a server whose database runs a statement of the test's before a chosen kind of write."""

    def __init__(self, server):
        self.server, self.table = server, new_namespace(server.access, "n").child("t")
        self.table.write([1, 2])
        self.location = self.table.location()

    def sql(self, statement):
        return psql(self.server.database, statement)

    def before(self, step, statement):
        body = f"BEGIN {statement}; RETURN NULL; END"
        self.sql(
            f"CREATE FUNCTION sabotage() RETURNS trigger LANGUAGE plpgsql AS $${body}$$;"
            f"CREATE TRIGGER sabotage BEFORE {step} EXECUTE FUNCTION sabotage()"
        )

    def mend(self):
        self.sql("DROP FUNCTION sabotage CASCADE")

    def assert_original(self):
        assert (self.table.location(), self.table.ids()) == (self.location, [1, 2])


@pytest.fixture
def sabotaged(start_server):
    return Sabotaged(start_server(backend="postgres"))


def test_a_failure_at_each_step_leaves_the_original(sabotaged):
    for step in STEPS:
        sabotaged.before(step, "RAISE data_exception")
        refusal(sabotaged.table.overwrite(OTHER), 500, 18)
        sabotaged.mend()
        sabotaged.assert_original()
    sabotaged.server.flags = ["--reclaim-interval", "1s"]
    sabotaged.sql("UPDATE lance_leftovers SET due_at = 0")
    sabotaged.server.restart()
    eventually(lambda: datasets(sabotaged.table) == {sabotaged.location})


def test_a_kill_during_the_switch_leaves_the_original(sabotaged):
    server, table = sabotaged.server, sabotaged.table
    asleep = "FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
    server.flags = ["--reclaim-grace", "1s"]
    server.restart()
    sabotaged.before("INSERT ON commits", "PERFORM pg_sleep(20)")
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(table.overwrite, OTHER)
        eventually(lambda: sabotaged.sql(f"SELECT 1 {asleep}"))
        server.kill()
        assert isinstance(reply.exception(), requests.ConnectionError)
    sabotaged.sql(f"SELECT pg_cancel_backend(pid) {asleep}")
    sabotaged.mend()
    assert sabotaged.sql("SELECT fate FROM lance_leftovers") == "staged"
    server.flags += ["--reclaim-interval", "1s"]
    server.start()
    sabotaged.assert_original()
    eventually(lambda: datasets(table) == {sabotaged.location})


def test_a_passing_failure_of_the_store_is_retried(sabotaged):
    sabotaged.sql("CREATE SEQUENCE tries")
    sabotaged.before("UPDATE ON tables", "IF nextval('tries') <= 5 THEN RAISE cannot_connect_now; END IF")
    ok(sabotaged.table.overwrite(OTHER))
    assert sabotaged.sql("SELECT last_value FROM tries") == "6" and sabotaged.table.open().schema == OTHER
