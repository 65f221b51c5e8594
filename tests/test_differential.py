"""The server and Apache's Java library give the same verdict and the same document for the same request.

FLOEBERG_TEST_SEEDS=1000 makes a long run of it.
"""

import copy
import json
import os
import re
import time
from collections import Counter
from random import Random

import pytest

from support import commits
from support.random_commits import TableCommit, ViewCommit, damaged, new_table, update, view_version
from support.rest import RestTable, namespace_path, ok

SEEDS = range(int(os.environ.get("FLOEBERG_TEST_SEEDS", "30")))
COMMITS_PER_SEED = 50
REFUSALS = {400: "invalid", 409: "conflict"}


def verdict_of(reply, before=None):
    if reply.status_code != 200:
        return REFUSALS.get(reply.status_code, reply.text)
    same = before and reply.json()["metadata-location"] == before["metadata-location"]
    return "unchanged" if same else "changed"


def comparable(document, since_ms):
    """Without what may differ: the time of the commit, the order of sets, and defaults left unsaid."""
    document = copy.deepcopy(document)
    document.pop("last-updated-ms", None)
    document.setdefault("properties", {})
    for entry in document.get("snapshot-log", []) + document.get("version-log", []):
        entry["timestamp-ms"] = min(entry["timestamp-ms"], since_ms)
    for snapshot in document.get("snapshots", []):
        snapshot.setdefault("sequence-number", 0)
    for name, key in [
        ("statistics", "snapshot-id"),
        ("partition-statistics", "snapshot-id"),
        ("encryption-keys", "key-id"),
    ]:
        document.get(name, []).sort(key=lambda item, key=key: item[key])
    return document


def is_intended(request, answer):
    """Recognises those listed differences that the generators cannot steer clear of."""
    message, actions = answer.get("message", ""), [each["action"] for each in request.get("updates", [])]
    adds = {
        "last added schema": "add-schema",
        "last added spec": "add-spec",
        "last added sort order": "add-sort-order",
        "last version id": "add-view-version",
    }
    reused = any(f"Cannot set {what}" in message and action in actions for what, action in adds.items())
    lenient = r"arraySize cannot be negative|Cannot parse default as a (float|double) value: \d+$"
    return reused or re.search(lenient, message)


class Comparison:
    def __init__(self, rest, reference):
        self.rest, self.reference = rest, reference
        self.verdicts = Counter()

    def send(self, path, request, before, operation, seed):
        """Asks both, compares, and returns the server's reply if it is a success."""
        since_ms = int(time.time() * 1000) - 1
        reply = self.rest.post(path, request)
        verdict = verdict_of(reply, before)
        ours = reply.json().get("metadata")
        if before:
            question = {"base": before["metadata"], "location": before["metadata-location"]}
        else:
            question = {"location": ours["location"] if ours else "s3://unused"}
        answer = self.reference.ask(operation, request=request, **question)
        story = f"seed {seed}\n{request}\nserver: {reply.text[:400]}\nJava: {answer.get('message')}"
        if verdict == "changed" and "table-uuid" in ours:
            self.reference.read(ours)
        if is_intended(request, answer):
            self.verdicts["intended"] += 1
        else:
            self.verdicts[verdict] += 1
            assert verdict == answer["verdict"], story
            if verdict == "changed":
                theirs = answer["document"]
                if operation == "create-table":
                    theirs["table-uuid"] = ours["table-uuid"]
                assert comparable(ours, since_ms) == comparable(theirs, since_ms), story
        return reply.json() if reply.ok else None

    def assert_varied(self, *verdicts):
        """A generator that drifted into making only one kind of request would prove little."""
        total = self.verdicts.total()
        assert all(self.verdicts[verdict] > total / 100 for verdict in verdicts), self.verdicts
        assert self.verdicts["changed"] > total / 5 and self.verdicts["intended"] < total / 10, self.verdicts


@pytest.fixture
def comparison(rest, reference):
    return Comparison(rest, reference)


def test_creating_tables(comparison, namespace):
    for seed in range(len(SEEDS) * 15):
        request = new_table(Random(seed), f"t{seed}")
        comparison.send(f"{namespace_path(namespace)}/tables", request, None, "create-table", seed)
    comparison.assert_varied("invalid")


def test_commits_to_tables(comparison, rest, namespace):
    for seed in SEEDS:
        random = Random(seed)
        table = rest.create_table(namespace, f"t{seed}", properties={"format-version": str(seed % 3 + 1)})
        current = table.first
        for _ in range(COMMITS_PER_SEED):
            request = TableCommit(random, current["metadata"], table.manifest_list).request()
            current = comparison.send(table.path, request, current, "commit-table", seed) or current
        assert table.metadata() == current["metadata"]
    comparison.assert_varied("unchanged", "invalid", "conflict")


def test_commits_that_finish_staged_tables(comparison, rest, namespace):
    for seed in range(len(SEEDS) * 3):
        random = Random(seed)
        wanted = new_table(random, f"t{seed}")
        staged = rest.create_table(namespace, wanted["name"], stage_create=True)
        updates = [
            update("assign-uuid", uuid=staged.first["metadata"]["table-uuid"]),
            update("upgrade-format-version", format_version=int(wanted["properties"]["format-version"])),
            update("add-schema", schema=wanted["schema"]),
            update("add-spec", spec=wanted["partition-spec"]),
            update("set-default-spec", spec_id=-1),
            update("add-sort-order", sort_order=wanted["write-order"]),
            update("set-default-sort-order", sort_order_id=-1),
            update("set-location", location=staged.location),
            update("set-current-schema", schema_id=-1),
        ]
        request = {"requirements": [{"type": "assert-create"}], "updates": updates}
        comparison.send(staged.path, request, None, "finish-staged-table", seed)
    comparison.assert_varied("invalid")


def test_commits_to_views(comparison, rest, namespace):
    views = f"{namespace_path(namespace)}/views"
    for seed in SEEDS[: len(SEEDS) // 3]:
        random = Random(seed)
        version = view_version(1, 0, "SELECT 1", ["spark"])
        current = ok(
            rest.post(views, {"name": f"v{seed}", "schema": commits.SCHEMA, "view-version": version})
        )
        for _ in range(COMMITS_PER_SEED):
            request = ViewCommit(random, current["metadata"]).request()
            current = comparison.send(f"{views}/v{seed}", request, current, "commit-view", seed) or current
    comparison.assert_varied("unchanged", "invalid", "conflict")


def test_java_reads_every_damaged_document_that_is_registered(rest, namespace, reference):
    statuses = Counter()
    for seed in SEEDS[: len(SEEDS) // 5]:
        random = Random(seed)
        table = rest.create_table(namespace, f"t{seed}", properties={"format-version": str(seed % 3 + 1)})
        whole = table.first["metadata"]
        for _ in range(COMMITS_PER_SEED):
            reply = rest.post(table.path, TableCommit(random, whole, table.manifest_list).request())
            whole = reply.json().get("metadata", whole)
        for number in range(COMMITS_PER_SEED):
            document = damaged(random, whole)
            location = table.put(f"metadata/{number}.metadata.json", json.dumps(document).encode())
            request = {"name": table.name, "metadata-location": location, "overwrite": True}
            reply = rest.post(f"{namespace_path(namespace)}/register", request)
            statuses[reply.status_code] += 1
            if reply.ok:
                reference.read(document)
                reference.read(ok(table.commit([], [commits.set_properties({"a": "b"})]))["metadata"])
    assert set(statuses) == {200, 400}, statuses


def on_main(table: RestTable, sequence, parent, **more):
    return [table.add_snapshot(9, sequence, parent, **more), commits.set_ref("main", 9)]


def without_manifest_list(table: RestTable):
    added = table.add_snapshot(9, 3, 2, manifests=[])
    del added["snapshot"]["manifest-list"]
    return [added]


def minutes_from_now(minutes):
    return int(time.time() + minutes * 60) * 1000


# For each, updates to a table with the snapshots 1 and 2, the server's verdict, and Java's.
DIFFERENCES = {
    "last added after a reuse": (
        lambda _: [update("add-schema", schema=commits.SCHEMA), update("set-current-schema", schema_id=-1)],
        "unchanged",
        "invalid",
    ),
    "set-location": (lambda _: [update("set-location", location="s3://other")], "unchanged", "changed"),
    "write path outside": (
        lambda _: [commits.set_properties({"write.data.path": "s3://other"})],
        "invalid",
        "changed",
    ),
    "another UUID": (
        lambda _: [update("assign-uuid", uuid="00000000-0000-0000-0000-000000000001")],
        "invalid",
        "changed",
    ),
    "format version 4": (
        lambda _: [update("upgrade-format-version", format_version=4)],
        "invalid",
        "changed",
    ),
    "explicit null": (lambda table: on_main(table, 3, 2, summary=None), "changed", "invalid"),
    "clock behind": (
        lambda table: on_main(table, 3, 2, timestamp_ms=minutes_from_now(-5)),
        "changed",
        "invalid",
    ),
    "clock ahead": (
        lambda table: on_main(table, 3, 2, timestamp_ms=minutes_from_now(5)),
        "changed",
        "invalid",
    ),
    "second first insert": (lambda table: on_main(table, 3, None), "conflict", "changed"),
    "parentless with an old number": (lambda table: [table.add_snapshot(9, 1)], "changed", "invalid"),
    "no manifest list": (without_manifest_list, "invalid", "changed"),
    "more ids than snapshots": (
        lambda _: [update("remove-snapshots", snapshot_ids=[1, 7, 8])],
        "changed",
        "invalid",
    ),
}


@pytest.mark.parametrize("name", DIFFERENCES)
def test_intended_difference(name, table, reference):
    make, ours, theirs = DIFFERENCES[name]
    history = [table.add_snapshot(1, 1), table.add_snapshot(2, 2, 1), commits.set_ref("main", 2)]
    before = ok(table.commit([], history))
    request = {"requirements": [], "updates": make(table)}

    answer = reference.ask(
        "commit-table", base=before["metadata"], location=before["metadata-location"], request=request
    )
    assert (verdict_of(table.rest.post(table.path, request), before), answer["verdict"]) == (ours, theirs)
    reference.read(table.metadata())
