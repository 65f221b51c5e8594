"""A resend gets the first answer."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import commits, iceberg
from support.commits import set_properties, set_ref
from support.rest import Rest, error, ok


def key():
    return {"Idempotency-Key": str(uuid.uuid4())}


def snapshot_ids(table):
    return [snapshot["snapshot-id"] for snapshot in table.metadata()["snapshots"]]


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(start_shared_server, request):
    return start_shared_server(backend=request.param)


def test_keys_are_advertised(rest):
    assert ok(rest.get("/v1/config"))["idempotency-key-lifetime"] == "PT12H"


def test_an_append_is_known_again_with_its_key_or_without(table):
    body, keyed = table.next_append(), key()
    replies = [ok(table.rest.post(table.path, body, headers)) for headers in (keyed, keyed, None, key())]
    assert len({reply["metadata-location"] for reply in replies}) == 1
    assert len(snapshot_ids(table)) == 1


def test_a_resend_applies_nothing_after_later_commits_a_rollback_and_a_restart(server, table):
    first = table.append()
    body = table.next_append()
    second = ok(table.rest.post(table.path, body))["metadata"]["current-snapshot-id"]
    ok(table.commit([], [set_ref("main", first), {"action": "remove-snapshots", "snapshot-ids": [second]}]))
    server.kill()
    server.start()
    assert ok(table.rest.post(table.path, body))["metadata"]["current-snapshot-id"] == first
    assert snapshot_ids(table) == [first]


def test_twins_in_flight_all_succeed_and_apply_once(server, table):
    body = table.next_append()
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda _: Rest(server.access).post(table.path, body).status_code, range(8))
        assert list(replies) == [200] * 8
    assert len(snapshot_ids(table)) == 1


def test_a_transaction_is_known_again(rest, table):
    body = {"table-changes": [{"identifier": table.identifier, **table.next_append()}]}
    assert [rest.post("transactions/commit", body).status_code for _ in range(2)] == [204, 204]
    assert len(snapshot_ids(table)) == 1


def test_setting_a_property_back_is_a_commit_of_its_own(table):
    replies = [ok(table.commit([], [set_properties({"k": value})])) for value in "aba"]
    assert [reply["metadata"]["properties"]["k"] for reply in replies] == ["a", "b", "a"]
    assert len({reply["metadata-location"] for reply in replies}) == 3


def test_a_key_makes_any_change_safe_to_resend(table):
    keyed = key()
    ok(table.commit([], [set_properties({"k": "a"})], keyed))
    ok(table.commit([], [set_properties({"k": "b"})]))
    assert ok(table.commit([], [set_properties({"k": "a"})], keyed))["metadata"]["properties"]["k"] == "b"
    assert "another request" in error(table.commit([], [set_properties({"k": "c"})], keyed), 400)


def test_every_kind_of_change_takes_a_key(rest, namespace):
    inner, moved = f"namespaces/{namespace}%1Fx", {"namespace": [namespace], "name": "u"}
    for method, path, body in (
        ("POST", "namespaces", {"namespace": [namespace, "x"], "properties": {"a": "1"}}),
        ("POST", f"{inner}/properties", {"removals": ["a"]}),
        ("POST", f"{inner}/tables", {"name": "t", "schema": commits.SCHEMA, "stage-create": True}),
        ("POST", f"{inner}/tables", {"name": "t", "schema": commits.SCHEMA}),
        (
            "POST",
            "tables/rename",
            {"source": {"namespace": [namespace, "x"], "name": "t"}, "destination": moved},
        ),
        ("DELETE", f"namespaces/{namespace}/tables/u", None),
        ("DELETE", inner, None),
    ):
        keyed = key()
        first, again = (rest.request(method, path, body, keyed) for _ in range(2))
        assert first.ok and again.status_code == first.status_code, (path, again.text)
        if first.content:
            assert again.json().get("metadata", again.json()) == first.json().get("metadata", first.json())


def test_a_resent_drop_spares_the_next_table_of_that_name(rest, namespace, table):
    keyed = key()
    ok(rest.delete(table.path, keyed), 204)
    successor = rest.create_table(namespace)
    ok(rest.delete(table.path, keyed), 204)
    assert successor.metadata()["location"] == successor.location


def test_a_refusal_is_given_again_under_its_key(rest, namespace):
    path, keyed = f"namespaces/{namespace}/tables/t", key()
    error(rest.delete(path, keyed), 404, "NoSuchTableException")
    rest.create_table(namespace)
    error(rest.delete(path, keyed), 404, "NoSuchTableException")
    ok(rest.head(path), 204)


def test_of_two_first_inserts_without_requirements_one_wins(table):
    inserts = [table.commit([], [table.add_snapshot(id_, 1), set_ref("main", id_)]) for id_ in (1, 2)]
    assert [reply.status_code for reply in inserts] == [200, 409]
    assert snapshot_ids(table) == [1]


def test_after_a_resend_an_append_of_the_same_files_adds_nothing(rest, catalog, namespace, table):
    def append_again(client):
        with client.transaction() as tx, tx.update_snapshot().fast_append() as append:
            append.append_data_file(file)

    client = catalog.load_table(f"{namespace}.t")
    client.append(iceberg.rows("a"))
    (file,) = (task.file for task in client.scan().plan_files())
    keyed = key()
    for _ in range(2):
        ok(table.commit([], [set_properties({"k": "v"})], keyed))
    client.append(iceberg.rows("b"))

    append_again(client)
    assert iceberg.values(client.refresh()) == ["a", "b"]
    client.delete("s = 'a'")
    append_again(client)
    assert iceberg.values(client.refresh()) == ["a", "b"], "a file that left the table may come back"
