"""The IAM API, through boto3 and the AWS CLI."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
import requests
from botocore.exceptions import ClientError

from support import aws, manual, unique
from support.aws import refused
from support.identities import (
    FIRST_ACCOUNT,
    READ,
    allow,
    create_account,
    create_user,
    deny,
    policy,
    trust,
    with_key,
)
from support.rest import Rest, error, ok

DOCUMENT = policy(allow(READ))
TRUSTED = policy(trust({"AWS": FIRST_ACCOUNT}))
READ_ONLY = "arn:aws:iam::aws:policy/AmazonS3TablesReadOnlyAccess"


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, start_shared_server):
    return start_shared_server(backend=request.param)


@pytest.fixture
def iam(server):
    return aws.client(server.access, "iam")


def create(iam, kind, name, **more):
    required = {"Role": {"AssumeRolePolicyDocument": TRUSTED}, "Policy": {"PolicyDocument": DOCUMENT}}
    made = getattr(iam, f"create_{kind.lower()}")(**{f"{kind}Name": name}, **required.get(kind, {}), **more)
    return made[kind]


def naming(kind, entity):
    return {"PolicyArn": entity["Arn"]} if kind == "Policy" else {f"{kind}Name": entity[f"{kind}Name"]}


@pytest.mark.parametrize("kind", ["User", "Group", "Role", "Policy"])
def test_an_entity_is_created_listed_in_pages_and_deleted(iam, kind):
    word, path, stem = kind.lower(), f"/{unique('team')}/", unique("Name")
    plural = "Policies" if kind == "Policy" else f"{kind}s"
    made = [create(iam, kind, f"{stem}{number}", Path=path) for number in range(3)]
    assert made[0]["Arn"] == f"arn:aws:iam::{FIRST_ACCOUNT}:{word}{path}{stem}0"
    assert getattr(iam, f"get_{word}")(**naming(kind, made[0]))[kind] == made[0]
    with refused("EntityAlreadyExists"):
        create(iam, kind, f"{stem}0".upper())

    listing = iam.get_paginator(f"list_{plural.lower()}")
    pages = listing.paginate(PathPrefix=path, PaginationConfig={"PageSize": 2})
    assert [page[plural] for page in pages] == [made[:2], made[2:]]

    getattr(iam, f"delete_{word}")(**naming(kind, made[0]))
    with refused("NoSuchEntity"):
        getattr(iam, f"get_{word}")(**naming(kind, made[0]))


@pytest.mark.parametrize("kind", ["User", "Group", "Role"])
def test_inline_and_attached_policies_keep_their_holder_until_removed(iam, kind):
    holder, managed = naming(kind, create(iam, kind, unique("holder"))), create(iam, "Policy", unique("p"))

    def call(operation, **more):
        return getattr(iam, operation.format(kind.lower()))(**holder, **more)

    awkward = policy(allow(READ, Sid="a+b %20 <é>"))
    call("put_{}_policy", PolicyName="one", PolicyDocument=DOCUMENT)
    call("put_{}_policy", PolicyName="one", PolicyDocument=awkward)
    assert call("get_{}_policy", PolicyName="one")["PolicyDocument"] == json.loads(awkward)
    assert call("list_{}_policies")["PolicyNames"] == ["one"]
    with refused("DeleteConflict", "inline policies"):
        call("delete_{}")
    call("delete_{}_policy", PolicyName="one")
    with refused("NoSuchEntity"):
        call("delete_{}_policy", PolicyName="one")

    call("attach_{}_policy", PolicyArn=managed["Arn"])
    assert [it["PolicyArn"] for it in call("list_attached_{}_policies")["AttachedPolicies"]] == [
        managed["Arn"]
    ]
    [listed] = iam.list_entities_for_policy(PolicyArn=managed["Arn"])[f"Policy{kind}s"]
    assert listed.items() >= holder.items()
    assert iam.get_policy(PolicyArn=managed["Arn"])["Policy"]["AttachmentCount"] == 1
    with refused("DeleteConflict", "attached policies"):
        call("delete_{}")
    with refused("DeleteConflict", "attachments"):
        iam.delete_policy(PolicyArn=managed["Arn"])
    call("detach_{}_policy", PolicyArn=managed["Arn"])
    call("delete_{}")


@pytest.mark.parametrize("kind", ["User", "Role", "Policy"])
def test_tags_are_text_and_their_keys_have_no_case(iam, kind):
    named = naming(kind, create(iam, kind, unique("tagged"), Tags=[{"Key": "team", "Value": "old"}]))
    tags = [{"Key": "Team", "Value": "<a & 'b'>"}, {"Key": "empty", "Value": ""}]
    getattr(iam, f"tag_{kind.lower()}")(**named, Tags=tags)
    assert getattr(iam, f"get_{kind.lower()}")(**named)[kind]["Tags"] == tags
    getattr(iam, f"untag_{kind.lower()}")(**named, TagKeys=["TEAM", "absent"])
    assert getattr(iam, f"list_{kind.lower()}_tags")(**named)["Tags"] == tags[1:]


def test_rights_follow_a_group_and_the_default_version_of_its_policy(server, iam, table):
    user, group, arn = create_user(server.access), unique("group"), create(iam, "Policy", unique("p"))["Arn"]
    create(iam, "Group", group)
    iam.attach_group_policy(GroupName=group, PolicyArn=arn)
    client = Rest(user.access)
    error(client.get(table.path), 403)

    iam.add_user_to_group(GroupName=group, UserName=user.name)
    ok(client.get(table.path))
    assert [it["Arn"] for it in iam.get_group(GroupName=group)["Users"]] == [user.arn]
    assert [it["GroupName"] for it in iam.list_groups_for_user(UserName=user.name)["Groups"]] == [group]

    iam.create_policy_version(PolicyArn=arn, PolicyDocument=policy(deny("*")), SetAsDefault=True)
    error(client.get(table.path), 403)
    versions = iam.list_policy_versions(PolicyArn=arn)["Versions"]
    assert [(it["VersionId"], it["IsDefaultVersion"]) for it in versions] == [("v2", True), ("v1", False)]
    first = iam.get_policy_version(PolicyArn=arn, VersionId="v1")["PolicyVersion"]
    assert first["Document"] == json.loads(DOCUMENT)
    with refused("DeleteConflict"):
        iam.delete_policy_version(PolicyArn=arn, VersionId="v2")
    iam.set_default_policy_version(PolicyArn=arn, VersionId="v1")
    iam.delete_policy_version(PolicyArn=arn, VersionId="v2")
    assert (
        iam.create_policy_version(PolicyArn=arn, PolicyDocument=DOCUMENT)["PolicyVersion"]["VersionId"]
        == "v3"
    )
    ok(client.get(table.path))

    iam.remove_user_from_group(GroupName=group, UserName=user.name)
    error(client.get(table.path), 403)


def test_built_in_policies_are_attached_and_never_changed(server, iam, table):
    user = create_user(server.access)
    iam.attach_user_policy(UserName=user.name, PolicyArn=READ_ONLY)
    ok(Rest(user.access).get(table.path))
    error(Rest(user.access).delete(table.path), 403)
    assert READ_ONLY in [it["Arn"] for it in iam.list_policies(Scope="AWS", OnlyAttached=True)["Policies"]]
    assert READ_ONLY not in [it["Arn"] for it in iam.list_policies(Scope="Local")["Policies"]]
    with refused("AccessDenied", "built in"):
        iam.create_policy_version(PolicyArn=READ_ONLY, PolicyDocument=policy(allow("*")), SetAsDefault=True)


def test_a_role_is_updated(iam):
    name = create(iam, "Role", unique("role"))["RoleName"]
    other = policy(trust({"AWS": "111122223333"}))
    iam.update_role(RoleName=name, Description="Loads\nsales", MaxSessionDuration=7200)
    iam.update_assume_role_policy(RoleName=name, PolicyDocument=other)
    role = iam.get_role(RoleName=name)["Role"]
    assert (role["Description"], role["MaxSessionDuration"]) == ("Loads\nsales", 7200)
    assert role["AssumeRolePolicyDocument"] == json.loads(other)


def test_a_user_rotates_its_own_keys_and_no_others(server, iam):
    user = create_user(server.access, allow("iam:*AccessKey*", "arn:aws:iam::*:user/${aws:username}"))
    other, own = create_user(server.access), aws.client(user.access, "iam")
    fresh = with_key(user.access, own.create_access_key()["AccessKey"])
    for name in (other.name, "nobody"):
        with refused("AccessDenied"):
            own.create_access_key(UserName=name)
    with refused("NoSuchEntity"):
        own.delete_access_key(AccessKeyId=other.access.access_key)

    own.update_access_key(AccessKeyId=user.access.access_key, Status="Inactive")
    with refused("InvalidClientTokenId"):
        own.list_access_keys()
    keys = aws.client(fresh, "iam").list_access_keys()["AccessKeyMetadata"]
    statuses = {key["AccessKeyId"]: key["Status"] for key in keys}
    assert statuses == {user.access.access_key: "Inactive", fresh.access_key: "Active"}
    with refused("DeleteConflict", "access keys"):
        iam.delete_user(UserName=user.name)


def test_the_limit_on_keys_holds_under_a_race(iam):
    name = create(iam, "User", unique("user"))["UserName"]

    def attempt(_):
        try:
            return iam.create_access_key(UserName=name)["AccessKey"]["Status"]
        except ClientError as failure:
            return failure.response["Error"]["Code"]

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(attempt, range(24))) == ["Active"] * 20 + ["LimitExceeded"] * 4
    pages = iam.get_paginator("list_access_keys").paginate(UserName=name, PaginationConfig={"PageSize": 7})
    assert len({key["AccessKeyId"] for page in pages for key in page["AccessKeyMetadata"]}) == 20


def test_attaching_can_be_limited_to_one_policy(server):
    only = {"ArnEquals": {"iam:PolicyARN": READ_ONLY}}
    user = create_user(server.access, allow("iam:AttachUserPolicy", Condition=only))
    own = aws.client(user.access, "iam")
    own.attach_user_policy(UserName=user.name, PolicyArn=READ_ONLY)
    with refused("AccessDenied"):
        own.attach_user_policy(UserName=user.name, PolicyArn="arn:aws:iam::aws:policy/AdministratorAccess")


def test_accounts_share_no_entities(server, iam):
    name, (account, root) = unique("same"), create_account(server)
    theirs, ours = aws.client(root, "iam"), create(iam, "Policy", name)["Arn"]
    create(iam, "User", name)
    iam.attach_user_policy(UserName=name, PolicyArn=READ_ONLY)
    assert theirs.list_users()["Users"] == []
    assert theirs.list_entities_for_policy(PolicyArn=READ_ONLY)["PolicyUsers"] == []
    assert create(theirs, "User", name)["Arn"] == f"arn:aws:iam::{account}:user/{name}"
    with refused("NoSuchEntity"):
        theirs.get_policy(PolicyArn=ours)
    with refused("NoSuchEntity"):
        theirs.attach_user_policy(UserName=name, PolicyArn=ours)


def test_bad_input_is_named_and_changes_nothing(server, iam):
    user, name = create_user(server.access, allow(READ)), unique("never")
    with refused("MalformedPolicyDocument", r"Statement\[1\].Action: \"s3tables:GetTabel\""):
        user.grant(allow(READ), deny("s3tables:GetTabel"))
    assert iam.get_user_policy(UserName=user.name, PolicyName="rights")["PolicyDocument"] == json.loads(
        DOCUMENT
    )
    with refused("MalformedPolicyDocument", "user/nobody.* does not exist"):
        nobody = policy(trust({"AWS": f"arn:aws:iam::{FIRST_ACCOUNT}:user/nobody"}))
        iam.create_role(RoleName=name, AssumeRolePolicyDocument=nobody)
    for more, cause in [
        ({"Path": "/a"}, "end with a slash"),
        ({"Path": "/\0/"}, "visible ASCII"),
        ({"MaxSessionDuration": 50_000}, "3600 to 43200"),
        ({"PermissionsBoundary": READ_ONLY}, "does not support the parameter PermissionsBoundary"),
        ({"Tags": [{"Key": "a\nb", "Value": ""}]}, "printable"),
    ]:
        with refused("ValidationError", cause):
            create(iam, "Role", name, **more)
    with refused("ValidationError", "Invalid user name"):
        iam.create_user(UserName="a/b")
    for missing in (name, "<b>&\0'"):
        with refused("NoSuchEntity"):
            iam.get_role(RoleName=missing)


def test_every_action_of_aws_is_either_documented_or_refused_by_name(server, iam):
    documented = set(re.findall(r"`(\w+)`", manual.section("compatibility", "IAM and STS")))
    stranger = create_user(server.access).access
    for service in ("iam", "sts"):
        model, client = aws.client(stranger, service).meta.service_model, Rest(stranger, sigv4=service)
        for action in model.operation_names:
            body = f"Action={action}&Version={model.api_version}".encode()
            reply = client.post("/", body, {"Content-Type": "application/x-www-form-urlencoded"})
            code = ElementTree.fromstring(reply.text).findtext("Error/Code")
            assert (
                code in ("InvalidAction", "ValidationError", "AccessDenied") or action == "GetCallerIdentity"
            )
            assert (code != "InvalidAction") == (action in documented), action
    with refused("InvalidAction", 'does not support the IAM action "ListSAMLProviders"'):
        iam.list_saml_providers()


def test_a_request_without_a_good_signature_is_refused(server):
    unsigned = requests.post(server.url, data={"Action": "ListUsers", "Version": "2010-05-08"}, timeout=60)
    assert unsigned.status_code == 403 and "MissingAuthenticationToken" in unsigned.text
    wrong = with_key(server.access, {"AccessKeyId": server.access.access_key, "SecretAccessKey": "wrong"})
    with refused("SignatureDoesNotMatch"):
        aws.client(wrong, "iam").list_users()


def test_the_cli_grants_with_a_policy_saved_on_windows(server, table, tmp_path):
    def cli(*args):
        return json.loads(aws.cli(server.access, "iam", *args).stdout or "{}")

    name, saved = unique("cli"), tmp_path / "policy.json"
    saved.write_text(json.dumps(json.loads(DOCUMENT), indent=2), encoding="utf-8-sig", newline="\r\n")
    rights = ("--user-name", name, "--policy-name", "rights")
    cli("create-user", "--user-name", name)
    cli("put-user-policy", *rights, "--policy-document", f"file://{saved}")
    assert cli("get-user-policy", *rights)["PolicyDocument"] == json.loads(DOCUMENT)
    key = cli("create-access-key", "--user-name", name)["AccessKey"]
    ok(Rest(with_key(server.access, key)).get(table.path))
