"""Tables over raw REST: what replies hold, and what commits accept."""

import gzip
import json
import time

import pytest

from support import aws, commits
from support.commits import assert_ref, set_properties, set_ref
from support.rest import Rest, error, ok, table_path


def change(table, updates, requirements=()):
    return {"identifier": table.identifier, "requirements": list(requirements), "updates": updates}


def test_a_slash_in_a_name_is_decoded_once_and_stays_out_of_the_location(rest, namespace):
    table = rest.create_table(namespace, "p/q", location="s3://elsewhere/t")
    assert table.location == f"s3://{table.first['metadata']['table-uuid']}--table-s3"
    ok(rest.get(f"namespaces/{namespace}/tables/p%2Fq"))
    error(rest.get(f"namespaces/{namespace}/tables/p%252Fq"), 404, "NoSuchTableException")


def test_every_reply_names_a_real_document(table):
    committed = ok(table.commit([], [set_properties({"k": "v"})]))
    for number, reply in ((0, table.first), (1, committed), (1, table.load())):
        assert reply["metadata-location"].startswith(f"{table.location}/metadata/0000{number}-")
        assert json.loads(aws.read(table.s3, reply["metadata-location"])) == reply["metadata"]


@pytest.mark.parametrize("absent", [{"snapshot-id": None}, {}, {"snapshot-id": -1}])
def test_no_snapshot_may_be_spelt_three_ways(table, absent):
    assert table.metadata()["current-snapshot-id"] == -1
    requirement = {"type": "assert-ref-snapshot-id", "ref": "main", **absent}
    ok(table.commit([requirement], [table.add_snapshot(1, 1), set_ref("main", 1)]))
    error(table.commit([requirement], [table.add_snapshot(2, 2), set_ref("main", 2)]), 409)


def test_writers_of_two_branches_collide_in_a_way_that_they_can_retry(table):
    ok(table.commit([assert_ref("main", None)], [table.add_snapshot(1, 1), set_ref("main", 1)]))
    ok(table.commit([assert_ref("b1", None)], [table.add_snapshot(2, 2, 1), set_ref("b1", 2)]))
    stale = table.commit([assert_ref("b2", None)], [table.add_snapshot(3, 2, 1), set_ref("b2", 3)])
    error(stale, 409, "CommitFailedException")
    ok(table.commit([assert_ref("main", 1)], [table.add_snapshot(4, 2), set_ref("main", 4)]))


@pytest.mark.parametrize(
    ("update", "named"),
    [
        ({"action": "frobnicate"}, "frobnicate"),
        (set_properties({"write.data.path": "s3://elsewhere/data"}), "write.data.path"),
        (set_properties({"write.metadata.path": "s3://elsewhere/metadata"}), "write.metadata.path"),
        (commits.add_snapshot(1, 1, "s3://elsewhere/list.avro"), "s3://elsewhere/list.avro"),
        (commits.add_snapshot(1, 1, "HERE/metadata/absent.avro"), "absent.avro does not exist"),
    ],
)
def test_a_bad_update_is_named_and_changes_nothing(table, update, named):
    update = json.loads(json.dumps(update).replace("HERE", table.location))
    assert named in error(table.commit([], [set_properties({"k": "v"}), update]), 400)
    assert table.load()["metadata-location"] == table.first["metadata-location"]


def test_a_manifest_list_in_the_trash_does_not_count(table):
    body = table.next_append()
    table.s3.delete_object(Bucket=table.bucket, Key=aws.split(table.manifest_list)[1])
    assert "does not exist" in error(table.rest.post(table.path, body), 400)


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b"\xff", b'{"updates": 1}', b'{"updates":' + b"[" * 100_000]
)
def test_a_body_that_is_no_commit_is_400(table, body):
    assert error(table.rest.post(table.path, body), 400)


def test_a_commit_that_changes_nothing_writes_no_document(table):
    assert ok(table.commit([], []))["metadata-location"] == table.first["metadata-location"]


def test_a_transaction_applies_to_all_of_its_tables_or_to_none(start_server, backend):
    rest = Rest(start_server(backend=backend).access)
    rest.create_namespace("n")
    a, b = rest.create_table("n", "a"), rest.create_table("n", "b")
    mark, lost = [set_properties({"k": "v"})], commits.add_snapshot(1, 1, f"{b.location}/absent.avro")
    for second, status in (
        (change(b, mark, [assert_ref("main", 7)]), 409),
        (change(b, [], [assert_ref("main", 7)]), 409),
        (change(b, [lost]), 400),
        (change(a, mark), 400),
        ({"updates": mark}, 400),
        ({"identifier": {"namespace": ["n"], "name": "absent"}, "updates": mark}, 404),
    ):
        error(rest.post("transactions/commit", {"table-changes": [change(a, mark), second]}), status)
        assert "k" not in a.metadata()["properties"]
    ok(rest.post("transactions/commit", {"table-changes": [change(a, mark), change(b, mark)]}), 204)
    assert [table.metadata()["properties"]["k"] for table in (a, b)] == ["v", "v"]


def test_a_rename_keeps_the_table_and_frees_the_name(rest, namespace, table):
    other = rest.create_table(namespace, "other")

    def rename(name, into=namespace):
        return rest.post(
            "tables/rename", {"source": table.identifier, "destination": {"namespace": [into], "name": name}}
        )

    error(rename(other.name), 409, "AlreadyExistsException")
    error(rename("u", "absent"), 404, "NoSuchNamespaceException")
    error(rename("a+b"), 400)
    ok(rename("u"), 204)
    error(rename("v"), 404, "NoSuchTableException")
    assert rest.table(namespace, "u").first["metadata"] == table.first["metadata"]
    assert rest.create_table(namespace).location != table.location
    refresh = f"/iceberg/{table.first['config']['client.refresh-credentials-endpoint']}"
    assert ok(rest.get(refresh))["storage-credentials"][0]["prefix"] == table.location


def test_referenced_snapshots_alone_can_be_asked_for(table):
    ids = [table.append() for _ in range(3)]
    loaded = ok(table.rest.get(f"{table.path}?snapshots=refs"))["metadata"]
    assert [snapshot["snapshot-id"] for snapshot in loaded["snapshots"]] == ids[-1:]
    assert "all or refs" in error(table.rest.get(f"{table.path}?snapshots=some"), 400)


def test_an_etag_matches_until_the_table_changes(start_server):
    rest = Rest(start_server("--credential-lifetime", "3650d").access)
    rest.create_namespace("n")
    table = rest.create_table("n")
    known = {"If-None-Match": rest.get(table.path).headers["ETag"]}
    assert rest.get(table.path, known).status_code == 304
    assert rest.get(f"{table.path}?snapshots=refs", known).status_code == 200
    newer = {"If-None-Match": table.commit([], [set_properties({"k": "v"})]).headers["ETag"]}
    assert [rest.get(table.path, tag).status_code for tag in (known, newer)] == [200, 304]


def test_an_etag_stops_matching_before_its_credentials_expire(start_server):
    rest = Rest(start_server("--credential-lifetime", "2s").access, sigv4="s3tables")
    rest.create_namespace("n")
    loaded = rest.get(rest.create_table("n").path)
    expiry = int(loaded.json()["config"]["s3.session-token-expires-at-ms"]) / 1000
    time.sleep(max(0, expiry - 1 - time.time()))
    assert rest.get(table_path("n", "t"), {"If-None-Match": loaded.headers["ETag"]}).status_code == 200


@pytest.mark.parametrize(
    ("accepted", "coding"), [("br, gzip;q=0.5", "gzip"), ("gzip;q=0", None), ("identity", None)]
)
def test_a_reply_is_compressed_when_asked(table, accepted, coding):
    reply = table.rest.get(table.path, {"Accept-Encoding": accepted})
    assert reply.headers.get("Content-Encoding") == coding
    assert reply.json()["metadata"] == table.first["metadata"]


def test_metadata_properties_place_compress_and_remove_documents(table):
    properties = {
        "write.metadata.path": f"{table.location}/meta/",
        "write.metadata.compression-codec": "gzip",
        "write.metadata.previous-versions-max": "2",
        "write.metadata.delete-after-commit.enabled": "true",
    }
    replies = [ok(table.commit([], [set_properties(properties)])) for _ in range(5)]
    kept = [aws.split(reply["metadata-location"])[1] for reply in replies[-3:]]
    assert aws.keys(table.s3, table.bucket) == kept
    assert kept[-1].startswith("meta/00005-") and kept[-1].endswith(".gz.metadata.json")
    stored = gzip.decompress(aws.read(table.s3, replies[-1]["metadata-location"]))
    assert json.loads(stored) == replies[-1]["metadata"]


def test_metrics_reports_are_checked(table):
    report = {"report-type": "scan-report", "table-name": "t", "snapshot-id": 1, "metrics": {}}
    ok(table.rest.post(f"{table.path}/metrics", report), 204)
    assert "report-type" in error(table.rest.post(f"{table.path}/metrics", {}), 400)
    error(table.rest.post(f"{table.path}x/metrics", report), 404, "NoSuchTableException")


def test_the_signer_signs_for_its_own_table_only(server, rest, namespace, table):
    config = ok(rest.get(table.path, {"X-Iceberg-Access-Delegation": "remote-signing"}))["config"]
    assert config["s3.remote-signing-enabled"] == "true" and "s3.secret-access-key" not in config
    other = rest.create_table(namespace, "other")

    def sign(path, method="PUT"):
        request = {"method": method, "region": "us-east-1", "uri": server.url + path, "headers": {}}
        return rest.post(f"{table.path}/sign", request)

    def send(path):
        signed = ok(sign(path))
        headers = {name: values[0] for name, values in signed["headers"].items()}
        return rest.session.put(signed["uri"], data=b"x", headers=headers).status_code

    assert send(f"/{table.bucket}/a%20b") == 200
    assert aws.read(table.s3, f"{table.location}/a b") == b"x"
    error(sign(f"/{other.bucket}/key"), 403)
    assert send(f"/{other.bucket}/{table.bucket}/key") == 403
    assert "method" in error(sign(f"/{table.bucket}/key", "NOT A METHOD"), 400)


def test_of_a_member_that_a_request_has_twice_the_last_counts(rest, namespace):
    """DuckDB 1.4 writes the `type` of a list column twice."""
    kind = {"type": "list", "element-id": 2, "element": "int", "element-required": False}
    field = f'{{"id": 1, "name": "l", "required": false, "type": "list", "type": {json.dumps(kind)}}}'
    body = f'{{"name": "t", "schema": {{"type": "struct", "fields": [{field}]}}}}'
    created = rest.post(f"namespaces/{namespace}/tables", body.encode())
    assert ok(created)["metadata"]["schemas"][0]["fields"][0]["type"] == kind
    assert created.text.count('"list"') == 1
