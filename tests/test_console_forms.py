"""What holds for every form of the console, also behind TLS and on two nodes."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import requests

from support import aws, iceberg, unique
from support.certificates import Authority
from support.console import Visitor, path, sign_in
from support.identities import READ, allow, create_user, policy, table_arn
from support.proxy import Proxy


def keys_of(user):
    return user.iam.list_access_keys(UserName=user.name)["AccessKeyMetadata"]


def test_a_reload_and_a_double_click_make_one_key(console, server):
    user = create_user(server.access)
    console.sign_in(server.access, f"/console/access/users/{user.name}")
    with console.page.expect_navigation():
        console.button("Create key").dblclick()
    assert "AWS_SECRET_ACCESS_KEY" in console.said()
    console.page.reload()
    assert "Its secret was shown once" in console.said()
    assert len(keys_of(user)) == 2


def test_copies_of_a_form_that_race_on_two_nodes_have_one_effect_and_one_answer(cluster):
    nodes = [cluster.node(), cluster.node()]
    visitors = [Visitor(nodes[0].access), Visitor(nodes[1].access)]
    visitors[1].cookies, visitors[1].token = visitors[0].cookies, visitors[0].token

    def send(at, **form):
        once = unique("once")
        with ThreadPoolExecutor(6) as pool:
            replies = list(pool.map(lambda visitor: visitor.post(at, once=once, **form), visitors * 3))
        assert [reply.status_code for reply in replies] == [200] * 6
        return [reply.text for reply in replies]

    assert all("Created the user twin" in page for page in send("/console/access/users", name="twin"))
    pages = send("/console/access/users/twin", action="create-key")
    assert sum("AWS_SECRET_ACCESS_KEY" in page for page in pages) == 1
    iam = aws.client(nodes[0].access, "iam")
    assert len(iam.list_access_keys(UserName="twin")["AccessKeyMetadata"]) == 1


def test_a_file_is_uploaded_through_a_balancer_of_two_nodes(open_console, cluster):
    nodes = [cluster.node(), cluster.node()]
    with closing(Proxy(*(node.port for node in nodes))) as balancer:
        console = open_console(balancer.url)
        console.sign_in(nodes[0].access, "/console/upload")
        console.field("File").set_input_files({"name": "t.csv", "mimeType": "text/csv", "buffer": b"s\nx"})
        console.press("Show the columns")
        nodes[0].stop()
        console.url = nodes[1].url
        console.hosts += (console.url,)
        console.page.goto(console.page.url.replace(balancer.url, console.url))
    console.press("Create table")
    assert iceberg.values(iceberg.catalog(nodes[1].access).load_table("uploads.t")) == ["x"]


def test_two_people_edit_a_policy(open_console, server, namespace, orders):
    users, consoles = (
        [create_user(server.access) for _ in range(2)],
        [open_console(server.url) for _ in range(2)],
    )
    texts = [policy(allow(READ, table_arn(orders.location()), Principal={"AWS": it.arn})) for it in users]
    for console, text in zip(consoles, texts, strict=True):
        console.sign_in(server.access, path(namespace, table="orders", tab="policy"))
        console.field("Policy document").fill(text)
    first, second = consoles
    first.press("Save")
    second.field("Policy document").fill("{")
    second.press("Save")
    assert second.page.locator("form:has(textarea) [role=alert]").count() == 1
    second.field("Policy document").fill(texts[1])
    second.press("Save")
    assert "Someone else has changed" in second.refusal() and users[0].arn in second.text(".notice")
    assert second.field("Policy document").input_value() == texts[1]
    assert iceberg.catalog(users[0].access).table_exists(orders.name())
    second.press("Save")
    assert iceberg.catalog(users[1].access).table_exists(orders.name())


def test_what_was_typed_outlasts_the_session(console, server, namespace, orders):
    text = policy(
        allow(READ, table_arn(orders.location()), Principal={"AWS": create_user(server.access).arn})
    )
    console.sign_in(server.access, path(namespace, table="orders", tab="policy"))
    console.field("Policy document").fill(text)
    console.page.context.clear_cookies()
    console.press("Save")
    assert "nothing was saved" in console.refusal() and text in console.text()
    console.field("Access key").fill(server.access.access_key)
    console.field("Secret key").fill(server.access.secret_key)
    console.press("Sign in")
    console.press("Send it now")
    assert console.said() == "Saved the policy."
    assert json.loads(console.field("Policy document").input_value()) == json.loads(text)


def test_an_outcome_is_shown_to_its_own_session_alone(server):
    mine, other = Visitor(server.access), Visitor(server.access)
    done = mine.post("/console/access/groups", name=unique("group"))
    assert 'role="status"' in done.text
    assert 'role="status"' not in other.get(done.url.removeprefix(server.url)).text


def test_the_keyboard_alone_reaches_and_sends_a_form(console, server, namespace, orders):
    console.sign_in(server.access, path(namespace, table="orders", tab="settings"))
    for _ in range(60):
        console.page.keyboard.press("Tab")
        if console.field("New name").evaluate("it => it === document.activeElement"):
            break
    for name, ends_at in (("a+b", "[role=alert]"), ("typed", "body")):
        console.page.keyboard.press("Control+a")
        console.page.keyboard.insert_text(name)
        with console.page.expect_navigation():
            console.page.keyboard.press("Enter")
        console.page.wait_for_selector(ends_at + (":focus" if ends_at != "body" else ""))
        console.page.keyboard.press("Tab")
    assert console.text("h1") == "typed"


def test_the_console_works_behind_tls(open_console, start_server, tmp_path):
    certificate, key = Authority(tmp_path).issue()
    server = start_server(f"--tls-cert={certificate}", f"--tls-key={key}")
    console = open_console(server.url)
    console.sign_in(server.access, path())
    console.field("Namespace").fill("secure")
    console.press("Create namespace")
    assert console.said() == "Created the namespace secure."
    console.press("Delete namespace")
    console.press("Delete it")
    assert "There is no namespace yet" in console.text()
    assert [cookie["secure"] for cookie in console.page.context.cookies()] == [True]


def test_two_servers_on_one_host_keep_their_sessions_and_a_link_from_elsewhere_finds_one(
    console, server, start_server
):
    other = start_server()
    console.hosts += (other.url, other.url.replace("127.0.0.1", "localhost"))
    for it in (other, server):
        console.url = it.url
        console.sign_in(it.access)
    console.page.goto(f"{console.hosts[-1]}/healthz")
    for it in (other, server):
        with console.page.expect_navigation():
            console.page.evaluate("url => { location = url }", f"{it.url}/console/jobs")
        assert console.text("h1") == "Jobs"


def test_the_bare_address_is_the_console_only_for_a_browser(server):
    assert requests.get(server.url, headers={"Accept": "text/html"}).url.startswith(
        f"{server.url}/console/sign-in"
    )
    assert requests.get(server.url).text.startswith("<?xml")
    page = requests.get(f"{server.url}/console/sign-in", headers={"Host": "lake.example"}).text
    assert str(server.data) not in page and str(server.data) in sign_in(server.access, secret="x").text
    assert re.search(r"floeberg env --data DIR", page)
