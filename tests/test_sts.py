"""Sessions of roles."""

import json
import time

import pytest

from support import aws, iceberg, unique
from support.access import Access
from support.aws import refused
from support.identities import (
    FIRST_ACCOUNT,
    READ,
    WRITE,
    allow,
    create_account,
    create_role,
    create_user,
    deny,
    policy,
    table_arn,
    trust,
    with_key,
)
from support.rest import Rest, error, ok


def assume(access, role, **more):
    session = aws.client(access, "sts").assume_role(RoleArn=role, RoleSessionName="job", **more)
    return with_key(access, session["Credentials"])


def signed(access):
    return Rest(access, sigv4="s3tables")


@pytest.fixture
def user(server):
    return create_user(server.access)


@pytest.fixture
def role(server, user):
    """Trusts `user`, and may write every table."""
    return create_role(server.access, trust({"AWS": user.arn}), allow(WRITE))


def test_every_kind_of_caller_learns_who_it_is(server, user, role):
    session_arn = role.replace("iam", "sts").replace("role/", "assumed-role/") + "/job"
    for access, arn in [
        (server.access, f"arn:aws:iam::{FIRST_ACCOUNT}:root"),
        (user.access, user.arn),
        (assume(user.access, role), session_arn),
    ]:
        identity = aws.client(access, "sts").get_caller_identity()
        assert (identity["Arn"], identity["Account"]) == (arn, FIRST_ACCOUNT)


def test_pyiceberg_writes_in_a_session_from_the_cli(user, role, table):
    out = aws.cli(user.access, "sts", "assume-role", "--role-arn", role, "--role-session-name", "job").stdout
    session = with_key(user.access, json.loads(out)["Credentials"])
    token = {"client.session-token": session.session_token}
    loaded = iceberg.catalog(session, sigv4="s3tables", properties=token).load_table((*table.namespace, "t"))
    loaded.append(iceberg.rows("a"))
    assert iceberg.values(loaded) == ["a"]


def test_a_session_has_the_rights_of_its_role_and_not_of_its_user(user, role, table):
    user.grant(allow("s3tables:DeleteTable"))
    error(signed(assume(user.access, role)).delete(table.path), 403)


def test_a_session_policy_narrows_the_role_and_its_vended_credentials(user, role, rest, table):
    other = rest.create_table(table.namespace, "other")
    narrow = policy(allow([*READ, "s3tables:DeleteTable"], table_arn(table.location)))
    client = signed(assume(user.access, role, Policy=narrow))
    error(client.get(other.path), 403)
    error(client.delete(table.path), 403)
    seen = client.table(table.namespace)
    assert aws.read(seen.s3, seen.first["metadata-location"])
    with refused("AccessDenied"):
        seen.put("data/x", b"x")


def test_a_managed_session_policy_narrows_until_it_is_deleted(user, role, table):
    arn = user.iam.create_policy(PolicyName=unique("p"), PolicyDocument=policy(allow(READ)))["Policy"]["Arn"]
    client = signed(assume(user.access, role, PolicyArns=[{"arn": arn}]))
    error(client.table(table.namespace).commit([], []), 403)
    user.iam.delete_policy(PolicyArn=arn)
    error(client.get(table.path), 401)


def test_a_role_must_trust_and_a_missing_role_looks_the_same(server, user, role):
    admin, messages = create_user(server.access, allow("*")), set()
    for arn in (role, role + "x", role.rpartition("/")[2].ljust(20, "x")):
        with refused("AccessDenied") as refusal:
            assume(admin.access, arn)
        messages.add(str(refusal.value))
    assert len(messages) == 1


def test_trust_in_an_account_needs_that_accounts_grant_too(server, table):
    account, root = create_account(server)
    agreed = {"StringEquals": {"sts:ExternalId": "agreed"}}
    role = create_role(server.access, trust({"AWS": account}, Condition=agreed), allow(READ))
    visitor = create_user(root)
    with refused("AccessDenied"):
        assume(visitor.access, role, ExternalId="agreed")
    visitor.grant(allow("sts:AssumeRole", role))
    with refused("AccessDenied"):
        assume(visitor.access, role)
    ok(signed(assume(visitor.access, role, ExternalId="agreed")).get(table.path))


def test_a_trust_policy_gives_no_right_to_manage_the_role(server, user):
    role = create_role(server.access, trust({"AWS": user.arn}, "*"))
    with refused("AccessDenied"):
        aws.client(user.access, "iam").delete_role(RoleName=role.rpartition("/")[2])


def test_a_session_ends_with_the_key_that_started_it(user, role, table):
    client = signed(assume(user.access, role))
    seen = client.table(table.namespace)
    user.iam.delete_access_key(UserName=user.name, AccessKeyId=user.access.access_key)
    error(client.get(table.path), 401)
    with refused("InvalidToken"):
        seen.put("data/x", b"x")


def test_a_session_does_not_pass_to_a_new_role_of_the_same_name(user, role, table):
    client, name = signed(assume(user.access, role)), role.rpartition("/")[2]
    user.iam.delete_role_policy(RoleName=name, PolicyName="rights")
    user.iam.delete_role(RoleName=name)
    user.iam.create_role(RoleName=name, AssumeRolePolicyDocument=policy(trust({"AWS": user.arn})))
    user.iam.put_role_policy(RoleName=name, PolicyName="rights", PolicyDocument=policy(allow(READ)))
    error(client.get(table.path), 401)


def test_older_sessions_are_revoked_as_on_aws(user, role, table):
    old, cut = signed(assume(user.access, role)), int(time.time()) + 1
    time.sleep(max(0, cut - time.time()))
    older = policy(deny("*", Condition={"DateLessThan": {"aws:TokenIssueTime": cut}}))
    user.iam.put_role_policy(RoleName=role.rpartition("/")[2], PolicyName="revoke", PolicyDocument=older)
    assert "denies it explicitly" in error(old.get(table.path), 403)
    ok(signed(assume(user.access, role)).get(table.path))


def test_a_session_lasts_as_asked_and_bounds_what_it_is_vended(user, role, table):
    before = time.time()
    answer = aws.client(user.access, "sts").assume_role(
        RoleArn=role, RoleSessionName="job", DurationSeconds=900
    )
    end = answer["Credentials"]["Expiration"].timestamp()
    assert before + 899 <= end <= time.time() + 900
    config = signed(with_key(user.access, answer["Credentials"])).table(table.namespace).first["config"]
    assert int(config["s3.session-token-expires-at-ms"]) // 1000 == end
    with refused("AccessDenied", "only the files of one table"):
        assume(Access.vended(config), role)


def test_bad_requests_name_their_cause(user, role):
    for more, code, cause in [
        ({"DurationSeconds": 3601}, "ValidationError", "900 to 3600 seconds"),
        ({"Policy": '{"Statement": {}}'}, "MalformedPolicyDocument", "Statement: Effect is missing"),
        ({"Policy": policy(*[allow(READ)] * 50)}, "PackedPolicyTooLarge", "4096 bytes"),
        ({"PolicyArns": [{"arn": role}]}, "ValidationError", "no managed policy"),
        ({"Tags": [{"Key": "a", "Value": "b"}]}, "ValidationError", "parameter Tags"),
    ]:
        with refused(code, cause):
            assume(user.access, role, **more)
