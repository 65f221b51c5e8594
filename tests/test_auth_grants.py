"""What a grant opens, what it stays with, and how soon it stops."""

import base64
import json
from contextlib import closing

import pytest
from pyiceberg.exceptions import ForbiddenError

from support import aws, duck, iceberg, manual, unique
from support.access import Access
from support.aws import refused
from support.identities import (
    READ,
    WAREHOUSE,
    WRITE,
    allow,
    create_account,
    create_user,
    deny,
    in_namespace,
    policy,
    table_arn,
)
from support.rest import Rest, error, ok, table_path
from support.server import floeberg


@pytest.fixture
def s3tables(server):
    return aws.client(server.access, "s3tables")


def naming(table):
    return {"tableBucketARN": WAREHOUSE, "namespace": table.namespace[0], "name": table.name}


def rename(table, name):
    body = {"source": table.identifier, "destination": {"namespace": table.namespace, "name": name}}
    ok(table.rest.post("tables/rename", body), 204)


def test_a_grant_on_one_table_is_enough_to_read_it_and_nothing_else(server, catalog, rest, table):
    name, other = (*table.namespace, "t"), rest.create_table(table.namespace, "other")
    catalog.load_table(name).append(iceberg.rows("a"))
    user = create_user(server.access, allow(READ, table_arn(table.location)))
    own = iceberg.catalog(user.access)
    assert iceberg.values(own.load_table(name)) == ["a"]
    with pytest.raises(ForbiddenError):
        own.load_table((*table.namespace, "other"))
    with refused("AccessDenied"):
        aws.read(aws.client(user.access), other.first["metadata-location"])
    # Spark asks for its metadata tables this way, and needs a 404.
    error(Rest(user.access).get(table_path(name, "files")), 404, "NoSuchTableException")
    error(Rest(user.access).get(table_path((*table.namespace, "other"), "files")), 403)


def test_a_readers_vended_credentials_cannot_write(server, table):
    table.put("data/f", b"f")
    seen = Rest(create_user(server.access, allow(READ)).access).table(table.namespace)
    file = {"Bucket": table.bucket, "Key": "data/f"}
    for write in (seen.s3.put_object, seen.s3.delete_object, seen.s3.create_multipart_upload):
        with refused("AccessDenied", "s3tables:PutTableData"):
            write(**file)
    assert seen.s3.get_object(**file)["Body"].read() == b"f"


def test_a_grant_on_a_namespace_lets_duckdb_and_pyiceberg_work_there_only(server, rest, namespace):
    elsewhere = unique("ns")
    rest.create_namespace(elsewhere)
    user = create_user(server.access, allow("s3tables:*", f"{WAREHOUSE}*", Condition=in_namespace(namespace)))
    with closing(duck.connect(user.access)) as db:
        db.execute(f"CREATE TABLE lake.{namespace}.made AS SELECT 1::BIGINT AS id, 'a' AS s")
    own = iceberg.catalog(user.access)
    assert iceberg.values(own.load_table((namespace, "made"))) == ["a"]
    assert not own.table_exists((namespace, "absent"))
    with pytest.raises(ForbiddenError):
        own.create_table((elsewhere, "t"), iceberg.ARROW_SCHEMA)
    with pytest.raises(ForbiddenError):
        own.rename_table((namespace, "made"), (elsewhere, "made"))


def test_a_staged_tables_files_are_open_to_its_creator_while_it_may_create(server, namespace):
    creator, other = (create_user(server.access, allow("s3tables:CreateTable")) for _ in range(2))
    staged = Rest(creator.access).create_table(namespace, stage_create=True)
    location = staged.put("data/f", b"f")
    with refused("AccessDenied"):
        aws.read(aws.client(other.access), location)
    creator.revoke()
    with refused("AccessDenied"):
        aws.read(staged.s3, location)


def test_grants_follow_a_rename_and_do_not_pass_to_a_reused_name(server, s3tables, rest, table):
    by_arn, by_policy = (
        create_user(server.access, allow(READ, table_arn(table.location))),
        create_user(server.access),
    )
    document = policy(allow(READ, table_arn(table.location), Principal={"AWS": by_policy.arn}))
    s3tables.put_table_policy(**naming(table), resourcePolicy=document)
    rename(table, "renamed")
    successor = rest.create_table(table.namespace, "t")
    for user in (by_arn, by_policy):
        ok(Rest(user.access).get(table_path(table.namespace, "renamed")))
        error(Rest(user.access).get(successor.path), 403)
    assert s3tables.get_table_policy(**naming(table) | {"name": "renamed"})["resourcePolicy"] == document
    with refused("NotFoundException"):
        s3tables.get_table_policy(**naming(successor))


def test_a_grant_by_name_is_for_whatever_has_the_name(server, rest, table):
    named = {"StringEquals": {"s3tables:namespace": table.namespace[0], "s3tables:tableName": "t"}}
    client = Rest(create_user(server.access, allow(READ, Condition=named)).access)
    seen = client.table(table.namespace)
    rename(table, "renamed")
    with refused("AccessDenied"):
        aws.read(seen.s3, seen.first["metadata-location"])
    ok(client.get(rest.create_table(table.namespace, "t").path))


def test_a_new_user_of_an_old_name_inherits_no_grant(server, s3tables, table):
    old = create_user(server.access)
    document = policy(allow(READ, Principal={"AWS": old.arn}))
    s3tables.put_table_policy(**naming(table), resourcePolicy=document)
    old.iam.delete_access_key(UserName=old.name, AccessKeyId=old.access.access_key)
    old.iam.delete_user(UserName=old.name)
    client = Rest(create_user(server.access, name=old.name).access)
    error(client.get(table.path), 403)
    s3tables.put_table_policy(**naming(table), resourcePolicy=document)
    ok(client.get(table.path))


def test_another_account_needs_both_sides(server, s3tables, table):
    account, root = create_account(server)
    guest = create_user(root, allow(WRITE))
    clients = [Rest(access, warehouse=WAREHOUSE) for access in (root, guest.access, create_user(root).access)]

    def statuses():
        return [client.get(table.path).status_code for client in clients]

    assert statuses() == [403, 403, 403]
    s3tables.put_table_policy(
        **naming(table), resourcePolicy=policy(allow(WRITE, Principal={"AWS": account}))
    )
    assert statuses() == [200, 200, 403]
    shared = iceberg.catalog(guest.access, properties={"warehouse": WAREHOUSE}).load_table(
        (*table.namespace, "t")
    )
    shared.append(iceberg.rows("from afar"))
    assert iceberg.values(shared) == ["from afar"]
    s3tables.delete_table_policy(**naming(table))
    assert statuses() == [403, 403, 403]


def test_buckets_of_one_name_in_other_accounts_and_regions_share_no_grant(server):
    name, (_, foreign) = unique("same").replace("_", "-"), create_account(server)
    west = Access(server.url, server.access.access_key, server.access.secret_key, region="eu-west-1")
    owners = (server.access, west, foreign)
    arns = [aws.client(owner, "s3tables").create_table_bucket(name=name)["arn"] for owner in owners]
    everyone = policy(allow("s3tables:*", Principal="*"))
    aws.client(server.access, "s3tables").put_table_bucket_policy(
        tableBucketARN=arns[0], resourcePolicy=everyone
    )
    user = create_user(server.access)
    assert [Rest(user.access, warehouse=arn).get("namespaces").status_code for arn in arns] == [200, 403, 403]


def test_a_deny_binds_the_root_which_can_still_remove_it(s3tables, rest, table):
    s3tables.put_table_policy(**naming(table), resourcePolicy="\ufeff" + policy(deny("*", Principal="*")))
    assert "denies it explicitly" in error(rest.get(table.path), 403)
    with refused("AccessDenied"):
        table.put("data/f", b"f")
    with refused("BadRequestException", r"Statement\[0\]: Principal is missing"):
        s3tables.put_table_policy(**naming(table), resourcePolicy=policy(allow("*")))
    assert (
        json.loads(s3tables.get_table_policy(**naming(table))["resourcePolicy"])["Statement"][0]["Effect"]
        == "Deny"
    )
    s3tables.delete_table_policy(**naming(table))
    ok(rest.get(table.path))


def test_conditions_see_tags_and_the_connection(server, s3tables, table):
    same_team = {"StringEquals": {"aws:ResourceTag/team": "${aws:PrincipalTag/team}"}}
    user = create_user(server.access, allow(READ, Condition=same_team))
    client = Rest(user.access)
    user.iam.tag_user(UserName=user.name, Tags=[{"Key": "Team", "Value": "red"}])
    error(client.get(table.path), 403)
    s3tables.tag_resource(resourceArn=table_arn(table.location), tags={"team": "red"})
    ok(client.get(table.path))
    for network, status in (("127.0.0.0/8", 200), ("10.0.0.0/8", 403)):
        user.grant(allow(READ, Condition={"IpAddress": {"aws:SourceIp": network}}))
        ok(client.get(table.path, {"X-Forwarded-For": "10.0.0.1"}), status)


def test_only_an_explicit_call_changes_an_owner(server, namespace):
    owned = {"StringEquals": {"floeberg:owner": "${aws:PrincipalArn}"}}
    rights = (allow([*WRITE, "s3tables:CreateTable", "s3tables:RenameTable"]), allow("*", Condition=owned))
    ada, bob = (create_user(server.access, *rights) for _ in range(2))
    Rest(ada.access).create_table(namespace)
    table, name = Rest(bob.access).table(namespace), f"{namespace}.renamed"
    table.append()
    rename(table, "renamed")
    assert server.run("table", "owner", name).stdout.strip() == ada.arn
    error(Rest(bob.access).delete(table_path(namespace, "renamed")), 403)

    def hand_over(user, to):
        return floeberg("table", "owner", name, "--set", to, env=user.access.env(), check=False)

    assert "floeberg:SetTableOwner" in hand_over(bob, bob.arn).stderr
    assert "not the ARN of an existing" in hand_over(ada, f"{bob.arn}x").stderr
    assert hand_over(ada, bob.arn).stdout.strip() == bob.arn
    error(Rest(ada.access).delete(table_path(namespace, "renamed")), 403)
    ok(Rest(bob.access).delete(table_path(namespace, "renamed")), 204)


def revoke_key(user):
    user.iam.update_access_key(UserName=user.name, AccessKeyId=user.access.access_key, Status="Inactive")


@pytest.mark.parametrize("revoke", [revoke_key, lambda user: user.revoke()], ids=["key", "grant"])
def test_a_revocation_stops_every_credential_at_once(server, table, revoke):
    user = create_user(server.access, allow(READ))
    bearer, signer = Rest(user.access), Rest(user.access, sigv4="s3tables")
    seen = bearer.table(table.namespace)
    file = dict(zip(("Bucket", "Key"), aws.split(seen.first["metadata-location"]), strict=True))
    presigned = seen.s3.generate_presigned_url("get_object", file)

    def working():
        return [bearer.get(table.path).ok, signer.get(table.path).ok, bearer.session.get(presigned).ok]

    assert working() == [True] * 3
    revoke(user)
    assert working() == [False] * 3


def test_the_manuals_example_opens_one_namespace_for_reading(start_server):
    server = start_server()
    root = Rest(server.access)
    for namespace in ("sales", "payroll"):
        root.create_namespace(namespace)
        root.create_table(namespace)
    example = json.loads(manual.page("access").split("EOF")[1].lstrip("'"))
    ada = Rest(create_user(server.access, *example["Statement"]).access)
    assert ok(ada.get("namespaces"))["namespaces"] == [["payroll"], ["sales"]]
    error(ada.table("sales").commit([], []), 403)
    error(ada.get(table_path("payroll", "t")), 403)


def test_a_deny_on_a_nested_namespace_holds_however_it_is_spelled(server, rest, table):
    inner = [*table.namespace, "inner"]
    rest.create_namespace(inner)
    user = create_user(server.access, allow("*"), deny("*", Condition=in_namespace(".".join(inner))))
    for spelling in (inner, ["\x1f".join(inner)]):
        body = {"source": table.identifier, "destination": {"namespace": spelling, "name": "t"}}
        error(Rest(user.access).post("tables/rename", body), 403)


def test_a_missing_parent_is_made_only_by_one_who_may_make_it(server, rest):
    top = unique("top")
    inner = [top, "middle", "inner"]
    user = create_user(
        server.access, allow("*"), deny("s3tables:CreateNamespace", Condition=in_namespace(top))
    )
    error(Rest(user.access).post("namespaces", {"namespace": inner}), 403)
    error(rest.get(f"namespaces/{top}"), 404)
    rest.create_namespace(top)
    ok(Rest(user.access).post("namespaces", {"namespace": inner}))


def test_a_listing_of_a_whole_bucket_leaves_out_namespaces_that_may_not_be_listed(server, table_bucket):
    for namespace in ("hr", "sales", "secret", "shop", "tax"):
        if namespace != "sales":
            table_bucket.rest.create_namespace(namespace)
        for name in "abc":
            table_bucket.rest.create_table(namespace, name)
    hidden = {"StringEquals": {"s3tables:namespace": ["hr", "secret", "tax"]}}
    user = create_user(server.access, allow("*"), deny("s3tables:ListTables", Condition=hidden))
    shown = [f"{namespace}.{name}" for namespace in ("sales", "shop") for name in "abc"]
    listing = table_bucket.through(user.access).client.get_paginator("list_tables")
    for size in (1, 3, 4, 1000):
        pages = list(listing.paginate(tableBucketARN=table_bucket.arn, PaginationConfig={"PageSize": size}))
        assert [f"{it['namespace'][0]}.{it['name']}" for page in pages for it in page["tables"]] == shown
        assert len(pages) == -(-len(shown) // size)
        for page in pages[:-1]:
            assert base64.urlsafe_b64decode(page["continuationToken"] + "==").startswith((b"sales", b"shop"))

    listed = floeberg("table", "list", "--bucket", table_bucket.name, env=user.access.env()).stdout
    assert [word for word in listed.split() if word.endswith((".a", ".b", ".c"))] == shown
    for name in ("secret.a", "shop.a"):
        server.run("table", "drop", name, "--bucket", table_bucket.name)
    dropped = floeberg("table", "list", "--dropped", "--bucket", table_bucket.name, env=user.access.env())
    assert "shop.a" in dropped.stdout and "secret" not in dropped.stdout
