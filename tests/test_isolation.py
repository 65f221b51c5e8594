"""With snapshot isolation a delete follows the appends that overtook it. Other conflicts stand."""

import duckdb as duckdb_module
import pytest

from support import duck
from support.iceberg import assert_whole
from support.maintenance import maintain

MERGE_APPENDS = "floeberg.commit.merge-appends"
LEVELS = [f"write.{kind}.isolation-level" for kind in ("delete", "update", "merge")]
STREAMING = {MERGE_APPENDS: "true"} | dict.fromkeys(LEVELS, "snapshot")


class Race:
    """Runs a statement in DuckDB, and other writers' just before its commit."""

    def __init__(self, server, rest, proxy, duckdb, namespace):
        self.server, self.rest, self.proxy, self.rival = server, rest, proxy, duckdb
        self.namespace, self.name = namespace, f"{namespace}.t"

    def create(self, properties):
        self.rest.create_table(self.namespace, properties=properties)
        for values in ("(0, 'a'), (1, 'b')", "(2, 'c'), (3, 'd')"):
            self.rival.execute(f"INSERT INTO lake.{self.name} VALUES {values}")

    def run(self, statement, *rivals):
        def overtake():
            for rival in rivals:
                rival() if callable(rival) else self.rival.execute(rival.format(f"lake.{self.name}"))

        self.proxy.before_commit = overtake
        with duck.connect_among_writers(self.server.access.at(self.proxy.url)) as db:
            db.execute(statement.format(f"lake.{self.name}"))

    def rows(self):
        assert_whole(self.server.access, self.name)
        return self.rival.execute(f"SELECT id, s FROM lake.{self.name} ORDER BY ALL").fetchall()


@pytest.fixture
def race(server, rest, proxy, duckdb, namespace):
    return Race(server, rest, proxy, duckdb, namespace)


INSERT = "INSERT INTO {} VALUES (1, 'late')"


@pytest.mark.parametrize("version", ["2", "3"])
def test_a_delete_and_an_update_follow_appends_and_leave_their_rows(race, server, version):
    race.create(STREAMING | {"format-version": version})
    race.run("DELETE FROM {} WHERE id = 1", INSERT, "INSERT INTO {} VALUES (4, 'e')")
    assert race.rows() == [(0, "a"), (1, "late"), (2, "c"), (3, "d"), (4, "e")]

    def compact():
        maintain(server, race.name, "--only", "compaction")

    race.run("UPDATE {} SET s = 'new' WHERE id IN (1, 2)", INSERT, compact, "INSERT INTO {} VALUES (5, 'f')")
    assert race.rows() == [(0, "a"), (1, "late"), (1, "new"), (2, "new"), (3, "d"), (4, "e"), (5, "f")]


MATCHED, NOT_MATCHED = (
    "WHEN MATCHED THEN UPDATE SET s = 'x'",
    "WHEN NOT MATCHED THEN INSERT VALUES (new.id, 'x')",
)
MERGE = "MERGE INTO {0} t USING (VALUES (1), (10), (11)) new(id) ON t.id = new.id"
TEN, ELEVEN = "INSERT INTO {0} VALUES (10, 'x')", "INSERT INTO {0} VALUES (11, 'x')"
UPDATE = "UPDATE {0} SET s = 'x' WHERE id = 1"


@pytest.mark.parametrize(
    "statement",
    [
        f"{MERGE} {MATCHED} {NOT_MATCHED}",
        f"{MERGE} {NOT_MATCHED} {MATCHED}",
        f"BEGIN; {TEN}; {UPDATE}; {ELEVEN}; COMMIT",
    ],
)
def test_rebased_rows_get_ids_that_no_other_row_has(race, statement):
    race.create(STREAMING | {"format-version": "3"})
    race.run(statement, "INSERT INTO {} SELECT range, 'rival' FROM range(20, 30)")
    ids = dict(race.rival.execute(f"SELECT id, _row_id FROM lake.{race.name}").fetchall())
    assert len(race.rows()) == len(set(ids.values())) == 16
    assert [ids[it] for it in range(4)] == [0, 1, 2, 3]


def test_an_update_of_rows_just_inserted_loses_their_ids_to_a_writer_but_not_to_upkeep(race, server):
    race.create(STREAMING | {"format-version": "3"})
    statement = f"BEGIN; {TEN}; {ELEVEN}; UPDATE {{0}} SET s = 'y' WHERE id = 10; COMMIT"
    with pytest.raises(duckdb_module.Error, match="row ids"):
        race.run(statement, INSERT)
    race.run(statement, lambda: maintain(server, race.name, "--only", "compaction"))
    race.rival.execute(f"INSERT INTO lake.{race.name} SELECT range, 'later' FROM range(20, 30)")
    ids = race.rival.execute(f"SELECT DISTINCT _row_id FROM lake.{race.name}").fetchall()
    assert (10, "y") in race.rows() and len(race.rows()) == len(ids) == 17


@pytest.mark.parametrize("version", ["2", "3"])
@pytest.mark.parametrize("compacts", [False, True])
def test_two_commits_that_touch_one_row_conflict(race, server, version, compacts):
    race.create(STREAMING | {"format-version": version})
    compaction = [lambda: maintain(server, race.name, "--only", "compaction")] * compacts
    with pytest.raises(duckdb_module.Error, match="another writer"):
        race.run("UPDATE {} SET s = 'x' WHERE id = 1", "UPDATE {} SET s = 'y' WHERE id = 1", *compaction)
    assert race.rows() == [(0, "a"), (1, "y"), (2, "c"), (3, "d")]


@pytest.mark.parametrize("missing", STREAMING)
def test_a_delete_that_lost_to_an_append_is_told_the_setting(race, missing):
    race.create({name: value for name, value in STREAMING.items() if name != missing})
    with pytest.raises(duckdb_module.Error, match=missing):
        race.run("DELETE FROM {} WHERE id = 1", INSERT)
    assert len(race.rows()) == 5


def test_an_append_that_lost_is_told_the_setting(race):
    race.create({})
    with pytest.raises(duckdb_module.Error, match=f"{MERGE_APPENDS}=true"):
        race.run(INSERT, INSERT)


def test_a_namespace_sets_the_default_and_a_table_overrides_it(race, server, catalog, namespace):
    catalog.update_namespace_properties(namespace, updates={MERGE_APPENDS: "true"})
    race.create({})
    race.run(INSERT, INSERT)
    assert len(race.rows()) == 6
    server.run("table", "set", race.name, f"{MERGE_APPENDS}=false")
    with pytest.raises(duckdb_module.Error, match=MERGE_APPENDS):
        race.run(INSERT, INSERT)
