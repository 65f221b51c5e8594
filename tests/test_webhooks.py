"""`serve --webhook`, against a receiver on loopback."""

import base64
import os
from contextlib import closing
from datetime import datetime

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from support import commits, eventually
from support.changes import Receiver, changes, end
from support.cluster import metrics
from support.postgres import is_leased
from support.rest import Rest, ok
from support.server import floeberg


@pytest.fixture
def receiver():
    with closing(Receiver()) as running:
        yield running


def assert_delivered(receiver, server, after):
    expected = changes(server.access, after=after)
    eventually(lambda: len(receiver.events()) >= len(expected))
    assert [event["data"] for event in receiver.events()] == expected


def test_each_change_is_posted_as_a_signed_cloud_event(start_server, backend, receiver):
    server = start_server(backend=backend)
    server.run("namespace", "create", "earlier")
    start, server.flags = end(server.access), ["--webhook", f"{receiver.url}?token=hush"]
    rest = Rest(server.restart().access)
    rest.create_table("earlier").append()
    server.run("user", "create", "ada")
    assert_delivered(receiver, server, start)

    verifier = Webhook((server.data / "webhook.secret").read_text().strip())
    for headers, body in receiver.taken:
        event = verifier.verify(body, headers)
        assert (
            headers["content-type"].startswith("application/cloudevents+json")
            and headers["webhook-id"] == event["id"]
        )
        assert event["specversion"] == "1.0" and event["source"] and datetime.fromisoformat(event["time"])
        assert (event["type"], event["subject"]) == (event["data"]["type"], event["data"]["subject"])
        with pytest.raises(WebhookVerificationError):
            verifier.verify(body + b" ", headers)
    assert [event["type"] for event in receiver.events()][:3] == [
        "table.create",
        "table.commit",
        "user.create",
    ]


def test_order_holds_across_outages_and_kills(start_server, backend, receiver):
    server = start_server("--webhook", f"{receiver.url}?token=hush", backend=backend)
    start, rest = end(server.access), Rest(server.access)
    rest.create_namespace("n")
    table = rest.create_table("n")
    for status in (500, 204, 410, 204):
        receiver.status, posts = status, receiver.posts
        for step in range(20):
            ok(table.commit([], [commits.set_properties({"k": f"{posts} {step}"})]))
        eventually(lambda posts=posts: receiver.posts > posts)
        server.kill()
        server.start()
    assert_delivered(receiver, server, start)
    assert "could not be posted" in server.log() and "hush" not in server.log()


def test_a_receiver_that_hangs_holds_up_no_commit_and_no_other_receiver(start_server, receiver):
    with closing(Receiver()) as hanging:
        hanging.gate.clear()
        server = start_server("--webhook", hanging.url, "--webhook", receiver.url)
        start, rest = end(server.access), Rest(server.access)
        rest.create_namespace("n")
        eventually(lambda: hanging.posts)
        table = rest.create_table("n")
        for _ in range(20):
            table.append()
        assert_delivered(receiver, server, start)
        assert hanging.taken == []
        hanging.gate.set()
        assert_delivered(hanging, server, start)


def test_a_redirect_is_not_followed(start_server, receiver):
    with closing(Receiver()) as elsewhere:
        receiver.status, receiver.location = 307, elsewhere.url
        server = start_server("--webhook", receiver.url)
        server.run("namespace", "create", "n")
        eventually(lambda: metrics(server)["webhook_failures_total"] >= 2)
        assert elsewhere.posts == 0 and metrics(server)["webhook_deliveries_total"] == 0


def test_two_nodes_post_each_change_once_and_one_takes_over(cluster, receiver):
    first, second = (cluster.node("--webhook", receiver.url) for _ in range(2))
    start = end(first.access)
    for step in range(30):
        Rest((first, second)[step % 2].access).create_namespace(f"n{step}")
    assert_delivered(receiver, first, start)
    assert len(receiver.taken) == 30
    first.kill()
    Rest(second.access).create_namespace("last")
    assert_delivered(receiver, second, start)


def test_a_node_that_stops_in_a_post_gives_its_lease_back(cluster, receiver):
    receiver.gate.clear()
    node = cluster.node("--webhook", receiver.url)
    start = end(node.access)
    Rest(node.access).create_namespace("n")
    eventually(lambda: receiver.posts)
    assert is_leased(cluster.database)
    assert node.stop() == 0 and not is_leased(cluster.database)
    receiver.gate.set()
    node.start()
    eventually(lambda: metrics(node)["webhook_deliveries_total"])
    assert_delivered(receiver, node, start)


@pytest.mark.parametrize("form", ["whsec_{}\n", "{}", "\ufeff whsec_{}\r\n"])
def test_the_operator_can_give_the_secret(start_server, receiver, tmp_path, form):
    secret = base64.b64encode(os.urandom(32)).decode()
    (file := tmp_path / "secret").write_text(form.format(secret))
    start_server("--webhook", receiver.url, "--webhook-secret-file", str(file)).run(
        "namespace", "create", "n"
    )
    eventually(lambda: receiver.taken)
    headers, body = receiver.taken[0]
    assert Webhook(secret).verify(body, headers)["type"] == "namespace.create"


def test_a_bad_url_or_secret_stops_the_start(tmp_path, receiver):
    (file := tmp_path / "secret").write_text("hunter2")
    serve = ("serve", "--data", tmp_path / "data", "--listen", "127.0.0.1:0", "--webhook")
    for flags, cause in (
        (["ftp://hunter2"], "not an http"),
        ([receiver.url, "--webhook-secret-file", file], "Base64"),
    ):
        done = floeberg(*serve, *flags, check=False)
        assert done.returncode and cause in done.stderr and "hunter2" not in done.stderr
