"""Tokens of an OpenID Connect issuer: as bearer tokens, and for AssumeRoleWithWebIdentity."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext

import pytest
from pyiceberg.catalog.rest import RestCatalog

from support import aws, iceberg
from support.aws import refused
from support.identities import FIRST_ACCOUNT, READ, WRITE, allow, create_role, policy, trust, with_key
from support.issuer import AUDIENCE, Issuer, SigningKey
from support.rest import Rest, error, ok
from support.server import floeberg

WEB = "sts:AssumeRoleWithWebIdentity"


@pytest.fixture
def issuer():
    with closing(Issuer()) as started:
        yield started


@pytest.fixture
def server(start_server, issuer):
    """Its default role, `reader`, reads every table."""
    flags = ("--oidc-issuer", issuer.url, "--oidc-audience", f"other,{AUDIENCE}")
    started = start_server(*flags, "--oidc-role", "reader", "--oidc-role-claim", "roles")
    iam = aws.client(started.access, "iam")
    iam.create_role(RoleName="reader", AssumeRolePolicyDocument=policy(trusting(issuer)))
    iam.put_role_policy(RoleName="reader", PolicyName="rights", PolicyDocument=policy(allow(READ)))
    return started


def trusting(issuer, **more):
    return trust({"Federated": f"arn:aws:iam::{FIRST_ACCOUNT}:oidc-provider/{issuer.name}"}, WEB, **more)


def bearer(server, token):
    client = Rest(server.access)
    client.token = token
    return client


def assume(server, role, token, **more):
    sts = aws.client(server.access, "sts")
    return sts.assume_role_with_web_identity(
        RoleArn=role, RoleSessionName="web", WebIdentityToken=token, **more
    )


def test_pyiceberg_writes_as_the_first_claimed_role_that_trusts_it(server, issuer, table):
    analysts = {"ForAnyValue:StringEquals": {f"{issuer.name}:groups": "analysts"}}
    writer = create_role(server.access, trusting(issuer, Condition=analysts), allow(WRITE))
    closed = create_role(server.access, trust({"AWS": "*"}, "sts:*"), allow("*"))
    roles = ["unknown", closed, writer.rpartition("/")[2]]

    token = issuer.token(sub="auth0|ada", roles=roles, groups=["staff", "analysts"])
    loaded = RestCatalog("web", uri=server.access.uri, token=token).load_table((*table.namespace, "t"))
    loaded.append(iceberg.rows("a"))
    assert iceberg.values(loaded) == ["a"]
    assert "/auth0-ada is not authorized" in error(bearer(server, token).delete(table.path), 403)

    outsider = bearer(server, issuer.token(roles=roles, groups=["staff"]))
    assert "assumed-role/reader/ada" in error(outsider.table(table.namespace).commit([], []), 403)


def test_a_bearer_stops_when_its_role_stops_trusting(server, issuer, table):
    client = bearer(server, issuer.token())
    ok(client.get(table.path))
    only_bob = policy(trusting(issuer, Condition={"StringEquals": {f"{issuer.name}:sub": "bob"}}))
    aws.client(server.access, "iam").update_assume_role_policy(RoleName="reader", PolicyDocument=only_bob)
    assert "no role that trusts it" in error(client.get(table.path), 403)


def test_issuer_audience_lifetime_and_signature_are_checked(server, issuer, table):
    impostor, now = SigningKey("RS256"), int(time.time())
    impostor.id = issuer.keys[0].id
    role = f"arn:aws:iam::{FIRST_ACCOUNT}:role/reader"
    for token, code, cause in [
        (issuer.token(iss=issuer.url + "x"), "InvalidIdentityToken", "issuer"),
        (issuer.token(aud="elsewhere"), "InvalidIdentityToken", "audience"),
        (issuer.token(nbf=now + 300), "InvalidIdentityToken", "not valid yet"),
        (issuer.token(exp=now - 1), "ExpiredTokenException", "expired"),
        (issuer.token(impostor), "InvalidIdentityToken", "none of the issuer's keys"),
        ("not.a.token", "InvalidIdentityToken", "JWT"),
    ]:
        assert cause in error(bearer(server, token).get(table.path), 401)
        with refused(code, cause):
            assume(server, role, token)


def test_a_token_cannot_be_made_to_last_longer(server, issuer, table):
    end = int(time.time()) + 300
    token = issuer.token(exp=end)
    config = bearer(server, token).table(table.namespace).first["config"]
    assert int(config["s3.session-token-expires-at-ms"]) == end * 1000
    exchange = {"grant_type": "urn:ietf:params:oauth:grant-type:token-exchange", "subject_token": token}
    assert (
        ok(table.rest.session.post(server.access.token_uri, data=exchange), 400)["error"] == "invalid_grant"
    )


def test_a_web_identity_is_traded_for_keys_without_credentials(server, issuer, table):
    ada = {"StringEquals": {f"{issuer.name}:sub": "ada", f"{issuer.name}:aud": AUDIENCE}}
    role = create_role(server.access, trusting(issuer, Condition=ada), allow(WRITE))
    answer = assume(server, role, issuer.token() + "\n", Policy=policy(allow(READ)))
    assert (answer["SubjectFromWebIdentityToken"], answer["Audience"]) == ("ada", AUDIENCE)
    seen = Rest(with_key(server.access, answer["Credentials"]), sigv4="s3tables").table(table.namespace)
    error(seen.commit([], []), 403)
    with refused("AccessDenied"):
        assume(server, role, issuer.token(sub="bob"))


def test_a_new_key_works_at_once_and_the_withdrawn_one_stops(server, issuer, table):
    [old] = issuer.keys
    for subject in ("one", "two"):
        ok(bearer(server, issuer.token(sub=subject)).get(table.path))
    assert issuer.fetches == 1
    issuer.keys = [SigningKey()]
    ok(bearer(server, issuer.token()).get(table.path))
    error(bearer(server, issuer.token(old)).get(table.path), 401)


def test_tokens_with_unknown_keys_share_fetches(server, issuer, table):
    clients = [bearer(server, issuer.token(SigningKey())) for _ in range(16)]
    began = time.monotonic()
    with ThreadPoolExecutor(len(clients)) as pool:
        assert set(pool.map(lambda client: client.get(table.path).status_code, clients)) == {401}
    assert issuer.fetches <= 1 + time.monotonic() - began


def test_an_outage_of_the_issuer_stops_only_unknown_keys(server, issuer, table):
    issuer.down = True
    assert "OIDC issuer" in error(bearer(server, issuer.token()).get(table.path), 503)
    issuer.down = False
    ok(bearer(server, issuer.token()).get(table.path))
    issuer.down = True
    ok(bearer(server, issuer.token(sub="bob")).get(table.path))


def test_without_an_issuer_no_token_is_accepted(start_server, issuer):
    assert "no OIDC issuer" in error(bearer(start_server(), issuer.token()).get("namespaces"), 401)
    assert issuer.fetches == 0


def test_an_issuer_needs_an_audience(issuer, tmp_path):
    flags = ("--data", tmp_path, "--listen", "127.0.0.1:0", "--oidc-issuer", issuer.url)
    assert "needs --oidc-audience" in floeberg("serve", *flags, check=False).stderr


@pytest.mark.parametrize(
    "condition",
    [
        {"StringEquals": {"sts:RoleSessionName": "${NAME:sub}"}},
        {"ForAnyValue:StringEquals": {"NAME:realm_access.roles": "banned"}},
        {"StringEquals": {"http://NAME:sub": "web"}},
    ],
    ids=["variable", "nested", "scheme"],
)
def test_a_deny_on_a_claim_applies(server, issuer, condition):
    named = json.loads(json.dumps(condition).replace("NAME", issuer.name))
    document = policy(trusting(issuer), trusting(issuer, Condition=named) | {"Effect": "Deny"})
    role = aws.client(server.access, "iam").create_role(RoleName="r", AssumeRolePolicyDocument=document)[
        "Role"
    ]["Arn"]
    assume(server, role, issuer.token(realm_access={"roles": ["staff"]}))
    with refused("AccessDenied"):
        assume(server, role, issuer.token(sub="web", realm_access={"roles": ["staff", "banned"]}))


def test_a_deny_on_another_issuers_claim_is_refused(server, issuer):
    stray = trusting(issuer, Condition={"StringEquals": {"idp.example.com:sub": "ada"}}) | {"Effect": "Deny"}
    with refused("MalformedPolicyDocument", f"claims are named {issuer.name}:<claim>"):
        create_role(server.access, stray)


@pytest.mark.parametrize("algorithm", ["ES256", "ES384", "ES512"])
def test_each_curve_signs(server, issuer, table, algorithm):
    issuer.keys.append(key := SigningKey(algorithm))
    ok(bearer(server, issuer.token()).get(table.path))
    impostor = SigningKey(algorithm)
    impostor.id = key.id
    error(bearer(server, issuer.token(impostor)).get(table.path), 401)


@pytest.mark.parametrize(
    ("claim", "value", "trusted"),
    [("aud", "app", True), ("aud", AUDIENCE, True), ("oaud", AUDIENCE, True), ("oaud", "app", False)],
)
def test_aud_follows_the_authorised_party_and_oaud_does_not(server, issuer, claim, value, trusted):
    condition = {"StringEquals": {f"{issuer.name}:{claim}": value}}
    role, token = create_role(server.access, trusting(issuer, Condition=condition)), issuer.token(azp="app")
    with nullcontext() if trusted else refused("AccessDenied"):
        assume(server, role, token)


def test_a_token_of_either_issuer_gets_only_a_role_that_trusts_that_one(start_server, issuer):
    with closing(Issuer()) as second:
        issuers = ("--oidc-issuer", f"{issuer.url},{second.url}", "--oidc-audience", AUDIENCE)
        server = start_server(*issuers, "--oidc-role-claim", "roles,groups")
        own, other = (
            create_role(server.access, trusting(it), allow("s3tables:*")) for it in (issuer, second)
        )

        def status(token):
            return bearer(server, token).get("namespaces").status_code

        assert [status(issuer.token(roles=[own])), status(second.token(groups=[other]))] == [200, 200]
        assert status(second.token(groups=[own])) == 403
        assert status(second.token(groups=[own], iss=issuer.url)) == 401
