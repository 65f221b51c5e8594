"""Access without JSON: in the console, and the same in the commands."""

import json

import pytest
from pyiceberg.exceptions import ForbiddenError

from support import aws, iceberg, unique
from support.console import path
from support.identities import allow, create_user, deny, policy, table_arn


def who(server, table):
    found = json.loads(server.run("grant", "who", table, "--json").stdout)
    return {it["name"]: it["access"] for it in found}


def test_a_group_is_made_granted_and_deleted(console, server, namespace, orders):
    user, group = create_user(server.access), unique("group")
    console.sign_in(server.access, "/console/access/groups")
    console.field("Group name").fill(group)
    console.press("Create group")
    console.field("User").select_option(user.name)
    console.press("Add to group")

    console.open(path(namespace, table="orders", tab="access"))
    console.field("Who").select_option(f"groups/{group}")
    console.field("On").first.select_option(label="Its whole namespace")
    console.press("Grant")
    assert console.said() == f"{group} may now read namespace {namespace} in warehouse."
    assert [user.name, "user", "Read"] in console.rows("Who can use it")
    assert iceberg.values(iceberg.catalog(user.access).load_table(orders.name())) == list("abcde")
    assert f"namespace {namespace}" in server.run("grant", "list", group, "--group").stdout

    console.press("Revoke", row=group)
    assert user.name not in who(server, f"{namespace}.orders")
    console.open(f"/console/access/groups/{group}")
    console.field("May").select_option("write")
    console.field("Table or namespace").fill(f"{namespace}.nothing")
    console.press("Grant")
    assert "has no table or namespace" in console.refusal()
    console.field("Table or namespace").fill(f"{namespace}.orders")
    console.press("Grant")
    assert who(server, f"{namespace}.orders")[user.name] == "write"

    console.field("Table or namespace").fill(f"{namespace}.orders")
    console.press("Grant")
    assert console.said().endswith("That replaces the grant to read and write it.")

    console.press("Delete group")
    assert f"The grant to read table {namespace}.orders" in console.text()
    console.press("Delete for good")
    with pytest.raises(ForbiddenError):
        iceberg.catalog(user.access).load_table(orders.name())


def test_a_user_is_found_and_deleted(console, server):
    user = create_user(server.access, allow("s3tables:GetTable"))
    console.sign_in(server.access, "/console/access/users")
    console.field("Part of a name").fill(user.name[3:].upper())
    console.press("Find")
    assert [row[0] for row in console.rows()] == [user.name]
    console.follow(user.name)
    console.press("Delete user")
    assert user.access.access_key in console.text() and "The inline policy rights" in console.text()
    console.press("Delete for good")
    assert user.name not in server.run("user", "list").stdout


def test_the_commands_have_groups_and_say_who_can_read(start_server, backend):
    server = start_server(backend=backend)
    catalog = iceberg.catalog(server.access)
    catalog.create_namespace("n")
    catalog.create_table("n.t", iceberg.ARROW_SCHEMA)
    create_user(server.access, name="member")
    create_user(server.access, deny("s3tables:GetTableData"), name="barred")
    create_user(server.access, allow("s3tables:*"), name="admin")
    create_user(server.access, name="sender")
    server.run("group", "create", "team")
    for user in ("member", "barred"):
        server.run("group", "add", "team", user)
    server.run("grant", "read", "team", "--group", "--table", "n.t")
    server.run("grant", "append", "sender", "--namespace", "n")
    assert who(server, "n.t") == {"admin": "write", "member": "read", "sender": "append"}
    assert [
        it["user-name"] for it in json.loads(server.run("group", "members", "team", "--json").stdout)
    ] == ["barred", "member"]

    server.run("group", "remove", "team", "member")
    assert "member" not in who(server, "n.t")
    assert "--yes" in server.run("group", "delete", "team", check=False).stderr
    server.run("group", "delete", "team", "--yes")
    assert json.loads(server.run("group", "list", "--json").stdout) == []


def test_root_can_mend_a_policy_that_shuts_everyone_out(console, server, namespace, orders):
    console.sign_in(server.access, path(namespace, table="orders", tab="policy"))
    console.field("Policy document").fill(
        policy(deny("s3tables:*", table_arn(orders.location()), Principal="*"))
    )
    console.press("Save")
    assert console.said() == "Saved the policy."
    console.press("Delete")
    console.press("Delete the policy")
    assert iceberg.values(orders.refresh()) == list("abcde")


def test_roots_last_key_stays(open_console, start_server):
    server = start_server()
    console = open_console(server.url)
    console.sign_in(server.access, "/console/keys")
    for button in ("Deactivate", "Delete"):
        console.press(button)
        assert "only active key" in console.refusal()
    assert [row[1] for row in console.rows()] == ["Active"]


def test_a_reactivated_key_needs_a_new_sign_in(console, server):
    user = create_user(server.access)
    console.sign_in(user.access)
    for status in ("Inactive", "Active"):
        aws.client(server.access, "iam").update_access_key(
            UserName=user.name, AccessKeyId=user.access.access_key, Status=status
        )
    console.open("/console")
    assert console.text("h1") == "Sign in"
    console.sign_in(user.access)
    assert "Nothing has been granted to you" in console.text()
