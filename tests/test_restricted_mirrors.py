"""`floeberg table mirror --where --hide --mask`."""

import re

import pytest

from support import duck, eventually, iceberg, markers
from support.copies import Site
from support.identities import READ, allow, create_account, create_user, in_namespace
from support.ingest import Channel
from support.lake import MERGE_ON_READ
from support.maintenance import maintain
from support.markers import ID, TEXT, definitions, people, person
from support.readers import Readers
from support.rest import Rest
from support.server import floeberg

REST = list(range(10, 100))


@pytest.fixture
def site(start_server):
    return Site(start_server())


def mirror(site, *flags):
    site.run("table", "mirror", "n.t", "dev.m", *flags)


def analyst(server):
    return create_user(server.access, allow(READ, Condition=in_namespace("dev")))


def rows(access, table="dev.m"):
    """From a DuckDB that knows no earlier version."""
    with duck.connect(access) as db:
        return db.execute(f"FROM lake.{table} ORDER BY ALL").fetchall()


def data_files(site):
    return iceberg.data_files(iceberg.catalog(site.server.access).load_table("dev.m"))


@pytest.mark.parametrize("version", [2, 3])
def test_five_engines_read_it_and_nothing_hidden_can_be_fetched(start_server, spark, trino, version):
    server = start_server()
    for namespace in ("n", "dev"):
        Rest(server.access).create_namespace(namespace)
    user, name = analyst(server), f"{spark.add_catalog(server.access)}.n.t"
    readers = Readers(user.access, spark, trino)
    spark.sql(
        f"CREATE TABLE {name} ({definitions('spark')}) USING iceberg "
        f"PARTITIONED BY (region, truncate(8, name)) "
        f"TBLPROPERTIES ('format-version'='{version}', 'comment'='{TEXT}-comment', {MERGE_ON_READ})"
    )
    known = [people("spark", 0, 8), person("spark", number=8)]
    strangers = [person("spark", region=it) for it in ("'us'", "NULL")]
    spark.sql(f"INSERT INTO {name} {' UNION ALL '.join(known + strangers)}")
    rule = ["--where", "NOT (region = 'us')", "--hide", "small,born,seen,home.street", "--hide", "tags"]
    masks = "name=hash,ratio=null,amount=hash,photo=hash,notes.key=hash,notes.value=null"
    server.run("table", "mirror", "n.t", "dev.m", *rule, "--mask", masks)
    for statement, ids in [
        ("SELECT 1", [0, 2, 4, 6, 8]),
        ("DELETE FROM $t WHERE id = 2", [0, 4, 6, 8]),
        ("UPDATE $t SET region = if(id = 1, 'eu', 'us') WHERE id IN (0, 1)", [1, 4, 6, 8]),
        (
            f"INSERT INTO $t {people('spark', 10, 13)} UNION ALL {people('spark', 4, 5)}",
            [1, 4, 4, 6, 8, 10, 12],
        ),
        ("DELETE FROM $t WHERE id IN (4, 10)", [1, 6, 8, 12]),
    ]:
        spark.sql(statement.replace("$t", name))
        found = readers.agree("dev.m", "id, region, ratio, name")
        assert [it[:3] for it in found] == sorted((str(it), "eu", "null") for it in ids)
        assert all(re.fullmatch("[0-9a-f]{32}", it[3]) for it in found) and len(
            {it[3] for it in found}
        ) == len(set(ids))
    home, notes = rows(user.access)[2][-2:]
    assert home == {"city": "C"} and list(notes.values()) == [None]
    assert markers.marked(markers.fetched(user.access, "dev.m")) == []
    assert Rest(user.access).get("/floeberg/v1/warehouse/tables/dev/m").json()["mirror"]["rule"] is None

    # The same search does find what a mirror without a rule gives away.
    server.run("table", "mirror", "n.t", "dev.plain")
    assert markers.marked(markers.fetched(user.access, "dev.plain"))
    server.run("check", "--deep")


def test_a_step_writes_only_what_has_changed(start_server, backend):
    site = Site(start_server(backend=backend))
    mirror(site, "--hide", "s")
    first, snapshots = data_files(site), site.snapshots("dev.m")
    site.sql("UPDATE lake.n.t SET s = 'hidden' WHERE id < 50")
    assert maintain(site.server, "n.t")["data files"] == (2, 1)
    assert site.snapshots("dev.m") == snapshots

    site.sql("DELETE FROM lake.n.t WHERE id = 20")
    Channel(site.rest.table("n")).send({"id": 100})
    assert site.ids("dev.m") == [*range(10, 20), *range(21, 101)] and first < data_files(site)
    assert maintain(site.server, "dev.m")["delete files"] == (1, 0)
    site.run("table", "rollback", "n.t", "--to", site.snapshots("n.t")[1])
    assert site.ids("dev.m") == REST
    site.run("check", "--deep")


def test_it_follows_unread_and_catches_up_with_a_history_that_has_expired(site):
    maker = create_user(site.server.access, allow("s3tables:*"))
    floeberg("table", "mirror", "n.t", "dev.m", "--where", "id < 20", env=maker.access.env())
    site.sql("DELETE FROM lake.n.t WHERE id = 10")
    eventually(
        lambda: (
            sum(it.get("job") == "mirror" for it in site.rest.get("/floeberg/v1/changes").json()["changes"])
            == 2
        )
    )

    maker.grant(allow("s3tables:*", Condition=in_namespace("dev")))
    site.sql("DELETE FROM lake.n.t WHERE id = 11")
    maintain(site.server, "n.t", "--older-than", "0s")
    assert site.ids("dev.m") == list(range(11, 20)) and "not authorized" in site.run("table", "show", "dev.m")
    mirror(site)
    assert site.ids("dev.m") == list(range(12, 20))


def test_new_columns_stay_out_until_they_are_shown(site):
    mirror(site, "--where", "id IN (10, 100)", "--mask", "s=null")
    site.sql("ALTER TABLE lake.n.t ADD COLUMN extra VARCHAR")
    site.sql("ALTER TABLE lake.n.t RENAME COLUMN s TO text")
    site.sql(f"INSERT INTO lake.n.t VALUES (100, '{TEXT}-text', '{TEXT}-extra')")
    mirror(site)
    assert rows(site.server.access) == [(10, None), (100, None)]
    assert [it["name"] for it in site.rest.table("dev", "m").columns()] == ["id", "text"]
    assert markers.marked(markers.fetched(analyst(site.server).access, "dev.m")) == []
    mirror(site, "--show", "extra")
    assert rows(site.server.access) == [(10, None, None), (100, None, f"{TEXT}-extra")]


@pytest.mark.parametrize(
    ("change", "cause"),
    [("DROP COLUMN secret", "was dropped"), ("ALTER COLUMN secret TYPE BIGINT", "from int to long")],
)
def test_it_stops_when_a_column_of_the_rule_changes(site, change, cause):
    site.sql("ALTER TABLE lake.n.t ADD COLUMN secret INTEGER")
    mirror(site, "--mask", "secret=null")
    site.sql(f"ALTER TABLE lake.n.t {change}")
    site.sql("INSERT INTO lake.n.t (id) VALUES (100)")
    assert site.ids("dev.m") == REST and cause in site.run("table", "show", "dev.m")
    shown = floeberg("table", "show", "dev.m", env=analyst(site.server).access.env()).stdout
    assert "Has stopped following" in shown and cause not in shown and "Masks" not in shown
    mirror(site)
    assert site.ids("dev.m") == [*REST, 100]


@pytest.mark.parametrize("first", [(), ("--where", "id > 50")])
def test_a_new_rule_destroys_what_it_hides(start_server, backend, first):
    site = Site(start_server(backend=backend))
    site.sql(f"INSERT INTO lake.n.t VALUES (100, '{TEXT}-text'), ({ID}, 'x')")
    mirror(site, *first)
    site.sql("DELETE FROM lake.n.t WHERE id = 60")
    site.ids("dev.m")
    maintain(site.server, "dev.m", "--older-than", "0s")
    user = analyst(site.server)
    assert markers.marked(markers.fetched(user.access, "dev.m"))

    mirror(site, "--hide", "s", "--where", "id BETWEEN 99 AND 100")
    assert markers.marked(markers.fetched(user.access, "dev.m")) == [] == site.json("trash", "list", "dev.m")
    assert rows(user.access) == [(99,), (100,)] and len(site.snapshots("dev.m")) == 1
    site.run("check", "--deep")


def test_hashes_join_within_an_account_and_need_a_right(site, tmp_path):
    site.sql("CREATE TABLE lake.n.u AS SELECT 11::INTEGER AS customer")
    mirror(site, "--mask", "id=hash")
    site.server.restart().run("table", "mirror", "n.u", "dev.u", "--mask", "customer=hash")
    assert site.sql("SELECT s FROM lake.dev.m JOIN lake.dev.u ON id = customer") == [("s11",)]
    guesser = create_user(site.server.access, allow("s3tables:*"))
    assert "floeberg:HashValues" in site.refusal(
        "table", "mirror", "n.u", "dev.v", "--mask", "customer=hash", user=guesser
    )

    _, other = create_account(site.server)
    (tmp_path / "u.csv").write_text("customer\n11\n")
    floeberg("bucket", "create", "warehouse", env=other.env())
    floeberg("load", "dev.t", tmp_path / "u.csv", env=other.env())
    floeberg("table", "mirror", "dev.t", "u", "--mask", "customer=hash", env=other.env())
    assert len({*rows(other, "dev.u"), *rows(site.server.access, "dev.u")}) == 2
