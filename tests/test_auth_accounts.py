"""`floeberg account`, and the root key."""

import json

import pytest

from support import aws, unique
from support.aws import refused
from support.identities import FIRST_ACCOUNT, allow, create_account, create_user, with_key
from support.rest import Rest, error, ok
from support.server import floeberg


def printed_key(server, done):
    lines = [line.removeprefix("export ") for line in done.stdout.splitlines() if not line.startswith("#")]
    found = dict(line.split("=") for line in lines)
    key = {"AccessKeyId": found["AWS_ACCESS_KEY_ID"], "SecretAccessKey": found["AWS_SECRET_ACCESS_KEY"]}
    return with_key(server.access, key)


def account_of(access):
    return aws.client(access, "sts").get_caller_identity()["Account"]


def test_an_account_is_made_rekeyed_and_deleted(start_server, backend):
    server = start_server(backend=backend)
    first = printed_key(server, server.run("account", "create", "sales", "--id", "111122223333"))
    assert account_of(first) == "111122223333"
    listed = server.run("account", "list").stdout.split()
    assert listed == ["ID", "NAME", FIRST_ACCOUNT, "default", "111122223333", "sales"]

    second = printed_key(server, server.run("account", "reset-key", "sales"))
    with refused("InvalidClientTokenId"):
        account_of(first)
    aws.client(second, "iam").create_group(GroupName="g")
    assert "still has the group g" in server.run("account", "delete", "sales", check=False).stderr
    aws.client(second, "iam").delete_group(GroupName="g")
    server.run("account", "delete", "111122223333")
    with refused("InvalidClientTokenId"):
        account_of(second)
    assert len(json.loads(server.run("account", "list", "--json").stdout)["accounts"]) == 1


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["create", "default"], "is taken"),
        (["create", "twin", "--id", FIRST_ACCOUNT], "is taken"),
        (["create", "short", "--id", "123"], "twelve digits"),
        (["create", "a b"], "Invalid account name"),
        (["delete", "default"], "first account"),
        (["reset-key", "aws"], "does not exist"),
    ],
)
def test_a_bad_request_names_its_cause(server, args, cause):
    done = server.run("account", *args, check=False)
    assert done.returncode == 1 and cause in done.stderr


def test_only_the_first_root_manages_accounts(server):
    account, root = create_account(server)
    for access in (root, create_user(server.access, allow("*")).access):
        for args in (["list"], ["create", unique("a")], ["reset-key", account], ["delete", account]):
            assert "Only the root" in floeberg("account", *args, env=access.env(), check=False).stderr


def test_a_revoked_root_key_stays_revoked_and_a_new_one_replaces_it(start_server):
    server = start_server()
    aws.client(server.access, "iam").delete_access_key(AccessKeyId=server.access.access_key)
    server.restart()
    error(Rest(server.access, sigv4="s3tables").get("namespaces"), 401)

    holder = None
    for secret in ("second", "third"):
        server.env["FLOEBERG_ROOT_SECRET_KEY"] = secret
        server.restart()
        if holder:
            error(holder.get("namespaces"), 401)
        holder = Rest(
            with_key(server.access, {"AccessKeyId": server.access.access_key, "SecretAccessKey": secret})
        )
        ok(holder.get("namespaces"))
