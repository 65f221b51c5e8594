"""Signing in at Keycloak, whose two realms are two issuers."""

from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from support import aws, iceberg
from support.console import path
from support.identities import FIRST_ACCOUNT, policy, trust
from support.keycloak import PASSWORD, Keycloak, realm

SECRET = "a secret: with/odd+characters"
REALMS = {
    "staff": ({"clientId": "lake", "publicClient": True}, {"analyst": ["readers"], "guest": []}),
    "partners": ({"clientId": "lake-too", "secret": SECRET}, {"partner": ["readers", "outsiders"]}),
}


@pytest.fixture(scope="module")
def keycloak(tmp_path_factory):
    realms = (realm(name, *rest) for name, rest in REALMS.items())
    with closing(Keycloak(tmp_path_factory.mktemp("keycloak"), *realms)) as running:
        yield running


def flags(keycloak, secret=SECRET):
    issuers = ",".join(map(keycloak.issuer, REALMS))
    clients = ["--oidc-client-id=lake,lake-too", f"--oidc-client-secret=,{secret}"]
    return [f"--oidc-issuer={issuers}", "--oidc-role-claim=groups", *clients]


def prepare(server, keycloak):
    """The role `readers` trusts the staff and writes `n.t`, and `outsiders` trusts the partners."""
    iam, catalog = aws.client(server.access, "iam"), iceberg.catalog(server.access)
    for role, name in (("readers", "staff"), ("outsiders", "partners")):
        provider = (
            f"arn:aws:iam::{FIRST_ACCOUNT}:oidc-provider/{keycloak.issuer(name).removeprefix('http://')}"
        )
        trusted = policy(trust({"Federated": provider}, "sts:AssumeRoleWithWebIdentity"))
        iam.create_role(RoleName=role, AssumeRolePolicyDocument=trusted)
    catalog.create_namespace("n")
    catalog.create_table("n.t", iceberg.ARROW_SCHEMA).append(iceberg.rows("seen"))
    server.run("grant", "write", "readers", "--role", "--table", "n.t")
    return server


def sign_in(console, keycloak, name, user, at="/console"):
    console.hosts += (keycloak.url,)
    console.page.goto(at if "://" in at else console.url + at)
    console.follow(f"Sign in with {keycloak.issuer(name).removeprefix('http://')}")
    console.page.locator("#username").fill(user)
    console.page.locator("#password").fill(PASSWORD)
    with console.page.expect_navigation(url=f"{console.url}/**", timeout=120_000):
        console.page.keyboard.press("Enter")


def test_people_of_two_issuers_get_the_roles_that_trust_them(open_console, start_server, keycloak):
    server = prepare(start_server(*flags(keycloak)), keycloak)
    analyst, partner, guest = (open_console(server.url) for _ in range(3))
    sign_in(analyst, keycloak, "staff", "analyst", path("n", table="t", tab="rows"))
    assert analyst.rows() == [["0", "seen"]]
    analyst.follow("Settings")
    analyst.field("Property").fill("note")
    analyst.press("Add property")
    analyst.follow("History")
    assert analyst.rows("History")[0][1] == "assumed-role/readers/analyst@example.invalid"

    sign_in(partner, keycloak, "partners", "partner")
    assert partner.text(".who a") == "role/outsiders/partner@example.invalid"
    assert partner.open(path("n", table="t")) == 403
    sign_in(guest, keycloak, "staff", "guest")
    assert "maps to no role" in guest.refusal()

    [token] = (it["value"] for it in analyst.page.context.cookies() if it["name"].startswith("floeberg"))
    analyst.press("Sign out")
    assert (
        requests.get(
            f"{server.url}/iceberg/v1/config", headers={"Authorization": f"Bearer {token}"}
        ).status_code
        == 401
    )
    assert SECRET not in server.log()


def test_a_sign_in_begins_on_one_node_and_ends_on_another(open_console, cluster, keycloak):
    last = prepare(cluster.node(*flags(keycloak)), keycloak)
    first = cluster.node(*flags(keycloak), "--public-url", last.url)
    console = open_console(last.url)
    console.hosts += (first.url,)
    sign_in(console, keycloak, "staff", "analyst", f"{first.url}/console")
    assert [row[0] for row in console.rows()] == ["n.t"]


def test_a_code_is_of_use_only_in_the_browser_that_asked_and_with_the_clients_secret(
    open_console, start_server, keycloak
):
    server = prepare(start_server(*flags(keycloak, "wrong")), keycloak)
    console = open_console(server.url)
    sign_in(console, keycloak, "partners", "partner")
    assert "refused the sign-in" in console.refusal()

    begin, callback = f"{server.url}/console/sign-in/issuer", f"{server.url}/console/sign-in/callback"
    at = {"at": keycloak.issuer("staff").removeprefix("http://")}
    mine, other = (requests.get(begin, at, allow_redirects=False) for _ in range(2))
    brought = {"code": "made-up", "state": parse_qs(urlsplit(mine.headers["location"]).query)["state"][0]}
    for cookies, words in (
        (None, "not begun in this"),
        (other.cookies, "not begun in this"),
        (mine.cookies, "refused"),
    ):
        reply = requests.get(callback, brought, cookies=cookies)
        assert reply.status_code == 403 and words in reply.text and not reply.cookies
