"""`floeberg changes`, its route, and `floeberg table history`."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from support import aws, commits, eventually, required_env
from support.changes import changes, end, page
from support.copies import Site
from support.identities import READ, WRITE, allow, create_account, create_user, deny, in_namespace, table_arn
from support.ingest import Channel
from support.maintenance import maintain
from support.rest import Rest, error, ok
from support.server import environment


def types(records):
    return [(record["type"], record["name"]) for record in records]


def test_the_log_says_who_dropped_a_column_and_a_table(start_server, backend):
    site = Site(start_server(backend=backend))
    bob, start = create_user(site.server.access, allow("s3tables:*"), name="bob"), end(site.server.access)
    table = Rest(bob.access).table("n")
    table.set_columns(table.columns()[:1])
    site.rest.create_table("n", "other")
    ok(Rest(bob.access).delete(table.path), 204)
    site.run("table", "purge", "n.t", "--yes")

    lines = site.run("changes", "--table", "n.t", "--after", str(start), "--json").splitlines()
    altered, dropped, purged = map(json.loads, lines)
    assert (altered["type"], altered["principal"]) == ("table.commit", bob.arn)
    assert altered["details"]["removed-columns"] == ["s"]
    assert (dropped["type"], dropped["principal"], purged["type"]) == ("table.drop", bob.arn, "table.purge")
    assert (dropped["bucket"], dropped["namespace"], dropped["subject"]) == (
        "warehouse",
        ["n"],
        table_arn(table.location),
    )
    assert "warehouse/n.t  by user/bob  " in (text := site.run("changes")) and "removed columns: s" in text
    assert site.run("changes", "--after", str(purged["cursor"])) == ""


def test_a_caller_sees_what_it_may_read_and_nothing_else(start_server, backend):
    server = start_server(backend=backend)
    root, rest = server.access, Rest(server.access)
    for namespace in ("open", "closed"):
        rest.create_namespace(namespace)
        rest.create_table(namespace).append()
    denied, gone = rest.create_table("open", "denied"), rest.create_table("open", "gone")
    # Its dotted name is that of a table in `open.x`.
    rest.create_namespace(["open", "x"])
    lookalike = rest.create_table("open", "x.y")
    for table in (gone, lookalike):
        ok(rest.delete(table.path), 204)
    server.run("table", "purge", "open.gone", "--yes")
    server.run("table", "purge", 'open."x.y"', "--yes")
    aws.client(root, "s3tables").tag_resource(
        resourceArn=table_arn(rest.table("open").location), tags={"k": "v"}
    )
    reader = create_user(
        root, allow(READ, Condition=in_namespace("open")), deny(READ, table_arn(denied.location))
    )
    inner, auditor = (
        create_user(root, allow(READ, Condition=in_namespace("open.x"))),
        create_user(root, allow(["iam:Get*", "iam:List*"])),
    )
    _, foreigner = create_account(server)
    aws.client(foreigner, "s3tables").create_table_bucket(name="theirs")

    seen = types(changes(reader.access))
    assert {name for _, name in seen} == {"open.t", "open.gone", "open.x.y"}
    assert ("table.purge", "open.gone") in seen and ("table.tag", "open.t") not in seen
    assert changes(inner.access) == changes(create_user(root).access) == []
    assert {kind.partition(".")[0] for kind, _ in types(changes(auditor.access))} == {"user"}
    assert [kind for kind, _ in types(changes(foreigner))] == ["account.create", "bucket.create"]
    everything = changes(root)
    assert ("table.tag", "open.t") in types(everything) and "theirs" not in json.dumps(everything)
    assert (
        changes(reader.access, namespace="closed", table="t")
        == changes(reader.access, namespace="closed", table="none")
        == []
    )
    assert page(reader.access)["cursor"] == end(root)


def test_a_follower_misses_nothing_among_writers_on_two_nodes(cluster):
    nodes, tables, steps = [cluster.node(), cluster.node()], 6, 25
    rest = Rest(nodes[0].access)
    rest.create_namespace("n")
    for table in range(tables):
        rest.create_table("n", f"t{table}")

    def write(table):
        views = [Rest(node.access).table("n", f"t{table}") for node in nodes]
        for step in range(steps):
            ok(views[step % 2].commit([], [commits.set_properties({str(step): "x"})]))

    seen, cursor = [], end(nodes[1].access)
    with ThreadPoolExecutor(tables) as pool:
        writers = [pool.submit(write, table) for table in range(tables)]
        for turn in range(10_000):
            is_over = all(writer.done() for writer in writers)
            answer = page(nodes[turn % 2].access, after=cursor, limit=7, wait=0 if is_over else 1)
            seen, cursor = seen + answer["changes"], answer["cursor"]
            if is_over and not answer["more"]:
                break
        [writer.result() for writer in writers]
    for table in range(tables):
        own = [it["details"]["updated-properties"] for it in seen if it["name"] == f"n.t{table}"]
        assert own == [[str(step)] for step in range(steps)]


def test_a_long_poll_ends_with_the_next_change_and_does_not_hold_up_a_stop(start_server, backend):
    server = start_server(backend=backend)
    cursor = end(server.access)
    assert page(server.access, after=cursor, wait=1) == {"changes": [], "cursor": cursor, "more": False}
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(page, server.access, after=cursor, wait=50)
        time.sleep(0.3)
        server.run("namespace", "create", "n")
        assert types(waiting.result()["changes"]) == [("namespace.create", "n")]
        waiting = pool.submit(page, server.access, after="now", wait=50)
        time.sleep(1)
        assert server.stop() == 0 and waiting.result()["changes"] == []
    assert "cut off" not in server.log()


def test_follow_goes_on_across_a_restart(start_server):
    server = start_server()
    server.run("namespace", "create", "first")
    command = [required_env("FLOEBERG_BIN"), "changes", "--follow", "--json"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, env=environment(server.access.env()), **output) as follower:
        try:
            assert "first" in (json.loads(line)["name"] for line in follower.stdout)
            server.kill()
            server.start().run("namespace", "create", "second")
            assert json.loads(follower.stdout.readline())["name"] == "second"
        finally:
            follower.kill()


def test_a_cursor_that_cannot_be_followed_is_refused(start_server, backend):
    server = start_server("--history-retention", "1s", "--reclaim-interval", "200ms", backend=backend)
    cursor, rest = end(server.access), Rest(server.access)
    rest.create_namespace("missed")
    eventually(lambda: rest.get(f"/floeberg/v1/changes?after={cursor}").status_code == 400)
    done = server.run("changes", "--after", str(cursor), "--follow", check=False)
    assert done.returncode and "older than the change log's retention" in done.stderr
    assert page(server.access, after=cursor + 1)["changes"] == []
    for query, cause in {
        "after=99": "past the end",
        "after=x": "not a cursor",
        "limit=0": "1 to 1000",
        "wait=51": "50s",
        "table=t": "both",
    }.items():
        assert cause in error(rest.get(f"/floeberg/v1/changes?{query}"), 400)


def test_history_has_authors_true_counts_and_upkeep(start_server, backend):
    site = Site(start_server(backend=backend))
    bob = create_user(site.server.access, allow(WRITE), name="bob")
    for _ in range(4):
        site.sql("INSERT INTO lake.n.t VALUES (100, 'x')")
    site.sql("UPDATE lake.n.t SET s = 'y' WHERE id BETWEEN 10 AND 14")
    Channel(site.rest.table("n")).send({"id": 200})
    maintain(site.server, "n.t", "--only", "compaction")
    table = Rest(bob.access).table("n")
    table.set_columns([*table.columns(), {"id": 3, "name": "extra", "type": "int", "required": False}])
    site.run("table", "set", "n.t", "team=sales")
    site.run("table", "rollback", "n.t", "--to", site.snapshots("n.t")[0])

    history = site.json("table", "history", "n.t")
    document = site.metadata("n.t")["snapshots"][::-1]
    assert all(entry.items() >= snapshot.items() for entry, snapshot in zip(history, document, strict=True))
    assert [entry["rows"] for entry in history] == [95, 95, 94, 94, 93, 92, 91, 90, 100]
    assert [(it["job"], it["upkeep"]) for it in history[:3]] == [
        ("maintenance", "compaction"),
        ("ingest", None),
        (None, None),
    ]
    assert history[2]["principal"].endswith(":root")

    rows = [line.split()[1:] for line in site.run("table", "history", "n.t").splitlines()[1:]]
    assert rows[0][1:] == ["upkeep:", "compaction", "95", "maintenance", "for", "root"]
    assert rows[2][1:] == ["overwrite", "5", "5", "94", "root"] and rows[7][1:] == [
        "delete",
        "10",
        "90",
        "root",
    ]

    lines = site.run("table", "history", "n.t", "--all").splitlines()[1:]
    assert [line.split()[1] for line in lines[:3]] == ["rollback", "properties", "schema"]
    assert "user/bob" in lines[2] and "added columns: extra" in lines[2] and lines[-1].split()[1] == "create"


def test_show_counts_rows_and_names_the_command_that_helps(start_server, backend):
    site = Site(start_server(backend=backend))
    assert site.json("table", "show", "n.t")["problems"] == []
    site.sql("DELETE FROM lake.n.t WHERE id < 50")
    for _ in range(50):
        site.sql("INSERT INTO lake.n.t VALUES (100, 'x')")
    shown = site.run("table", "show", "n.t")
    assert ["Rows", "100"] in [line.split() for line in shown.splitlines()]
    assert "It has 51 small data files" in shown and "floeberg maintain n.t --only compaction" in shown
    site.run("maintain", "n.t", "--only", "compaction")
    assert site.json("table", "show", "n.t")["problems"] == []
