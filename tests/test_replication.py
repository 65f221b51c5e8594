"""AWS's replication of tables and table buckets, from boto3."""

import json
from dataclasses import replace

import pytest

from support import aws, duck, eventually, manual
from support.aws import refused
from support.copies import REPLICATION, Site, replica_status, replicate_to, replication_role
from support.identities import (
    FIRST_ACCOUNT,
    WAREHOUSE,
    allow,
    create_account,
    create_role,
    create_user,
    policy,
    table_arn,
    trust,
)

SOURCE_RIGHTS = [f"s3tables:{name}" for name in ("GetTable", "GetTableMetadataLocation", "GetTableData")]
DESTINATION_RIGHTS = [
    f"s3tables:{name}"
    for name in (
        "CreateTable",
        "CreateNamespace",
        "PutTableData",
        "GetTableData",
        "UpdateTableMetadataLocation",
    )
]


@pytest.fixture
def site(start_server, backend):
    made = Site(start_server(backend=backend))
    made.api, made.arn = aws.client(made.server.access, "s3tables"), table_arn(made.rest.table("n").location)
    return made


def settled(site, arn, *expected):
    eventually(lambda: tuple(it["replicationStatus"] for it in replica_status(site.server, arn)) == expected)
    return replica_status(site.server, arn)


def count(access, bucket, table="n.t"):
    with duck.connect(access, warehouse=bucket) as db:
        return db.execute(f"SELECT count(*) FROM lake.{table}").fetchone()[0]


def test_a_table_is_replicated_to_another_account_and_region_under_its_role(site, spark):
    _, theirs = create_account(site.server)
    their_api = aws.client(replace(theirs, region="eu-west-1"), "s3tables")
    bucket = their_api.create_table_bucket(name="replicas")["arn"]
    there = [bucket, f"{bucket}/table/*"]
    role = replication_role(site.server, allow(SOURCE_RIGHTS, site.arn), allow(DESTINATION_RIGHTS, there))
    site.api.put_table_replication(tableArn=site.arn, configuration=replicate_to(role, bucket))
    (failed,) = settled(site, site.arn, "failed")
    assert "both accounts must allow it" in failed["failureMessage"] and "destinationTableArn" not in failed

    let_in = policy(allow(DESTINATION_RIGHTS, there, Principal={"AWS": role}))
    their_api.put_table_bucket_policy(tableBucketARN=bucket, resourcePolicy=let_in)
    (done,) = settled(site, site.arn, "completed")
    assert (
        done["lastSuccessfulReplicatedUpdate"]["metadataLocation"]
        == site.rest.table("n").first["metadata-location"]
    )
    replica = their_api.get_table(tableBucketARN=bucket, namespace="n", name="t")
    assert (replica["tableARN"], replica["managedByService"]) == (
        done["destinationTableArn"],
        REPLICATION["Service"],
    )
    assert replica["managedTableInformation"] == {"replicationInformation": {"sourceTableARN": site.arn}}

    site.sql("INSERT INTO lake.n.t VALUES (100, 'x')")
    in_spark = spark.add_catalog(theirs, properties={"warehouse": bucket})
    assert count(theirs, bucket) == 91 and spark.sql(f"SELECT count(*) FROM {in_spark}.n.t") == [(91,)]

    their_api.delete_table_bucket_policy(tableBucketARN=bucket)
    site.sql("INSERT INTO lake.n.t VALUES (101, 'x')")
    assert count(theirs, bucket) == 91 and settled(site, site.arn, "failed")

    their_api.disassociate_table_replication(tableArn=replica["tableARN"])
    assert "managedByService" not in their_api.get_table(tableArn=replica["tableARN"])
    assert "disassociated" in replica_status(site.server, site.arn)[0]["failureMessage"]
    with duck.connect(theirs, warehouse=bucket) as db:
        db.execute("DELETE FROM lake.n.t WHERE id > 10")
    assert count(theirs, bucket) == 1
    with refused("BadRequestException", "not a mirror or a replica"):
        their_api.disassociate_table_replication(tableArn=replica["tableARN"])


def test_a_bucket_is_replicated_with_the_tables_that_come_later(site):
    first, second = (site.api.create_table_bucket(name=name)["arn"] for name in ("first", "second"))
    role, root, source = replication_role(site.server), site.server.access, {"tableBucketARN": WAREHOUSE}
    site.api.put_table_bucket_replication(**source, configuration=replicate_to(role, first, second))
    # Replicas are not replicated again, or these two would go round in a circle.
    site.api.put_table_bucket_replication(tableBucketARN=first, configuration=replicate_to(role, WAREHOUSE))
    site.sql("CREATE TABLE lake.dev.later AS SELECT 1 AS one")
    later = table_arn(site.rest.table("dev", "later").location)
    for arn in (site.arn, later):
        settled(site, arn, "completed", "completed")
    assert (count(root, first), count(root, second, "dev.later")) == (90, 1)
    assert {it["managedByService"] for it in site.api.list_tables(tableBucketARN=first)["tables"]} == {
        REPLICATION["Service"]
    }

    own = site.api.put_table_replication(tableArn=site.arn, configuration=replicate_to(role, second))
    site.sql("INSERT INTO lake.n.t VALUES (100, 'x')")
    assert (count(root, first), count(root, second)) == (90, 91)
    site.api.delete_table_replication(tableArn=site.arn, versionToken=own["versionToken"])
    settled(site, site.arn, "completed", "completed")

    site.api.delete_table_bucket_replication(**source)
    site.sql("INSERT INTO lake.n.t VALUES (101, 'x')")
    assert (count(root, first), count(root, second)) == (91, 91)
    with refused("NotFoundException"):
        replica_status(site.server, site.arn)


def test_a_taken_name_and_a_dropped_replica_are_reported(site):
    bucket = site.api.create_table_bucket(name="replicas")["arn"]
    site.run("namespace", "clone", "n", "n", "--to-bucket", "replicas")
    configuration = replicate_to(replication_role(site.server), bucket)
    site.api.put_table_replication(tableArn=site.arn, configuration=configuration)
    assert "already exists" in settled(site, site.arn, "failed")[0]["failureMessage"]
    site.run("table", "drop", "n.t", "--bucket", "replicas")
    settled(site, site.arn, "completed")

    site.api.delete_table(tableBucketARN=bucket, namespace="n", name="t")
    assert "was dropped" in settled(site, site.arn, "failed")[0]["failureMessage"]
    site.api.put_table_replication(tableArn=site.arn, configuration=configuration)
    settled(site, site.arn, "completed")


def test_the_configuration_is_checked_and_versioned(site):
    bucket, role = site.api.create_table_bucket(name="replicas")["arn"], replication_role(site.server)
    table, good = {"tableArn": site.arn}, replicate_to(role, bucket)
    with refused("NotFoundException"):
        site.api.get_table_replication(**table)
    untrusting = create_role(site.server.access, trust({"Service": "glue.amazonaws.com"}))
    for bad, cause in (
        (replicate_to(role, WAREHOUSE), "source's bucket"),
        (replicate_to(role, bucket, bucket), "named twice"),
        (replicate_to(role, *(f"{bucket}{n}" for n in range(6))), "1 to 5"),
        (replicate_to(f"{role}x", bucket), "has no role"),
        (replicate_to(untrusting, bucket), "trust policy"),
    ):
        with refused("BadRequestException", cause):
            site.api.put_table_replication(**table, configuration=bad)

    old = site.api.put_table_replication(**table, configuration=good)["versionToken"]
    new = site.api.put_table_replication(**table, configuration=good, versionToken=old)["versionToken"]
    assert (
        site.api.get_table_replication(**table).items()
        >= {"versionToken": new, "configuration": good}.items()
    )
    with refused("ConflictException"):
        site.api.put_table_replication(**table, configuration=good, versionToken=old)
    with refused("ConflictException"):
        site.api.delete_table_replication(**table, versionToken=old)


def test_a_role_must_be_passed_and_is_judged_at_each_step(site):
    bucket, root = site.api.create_table_bucket(name="replicas")["arn"], site.server.access
    from_here = {
        "StringEquals": {"aws:SourceAccount": FIRST_ACCOUNT},
        "ArnLike": {"aws:SourceArn": f"{WAREHOUSE}*"},
    }
    role = create_role(root, trust(REPLICATION, Condition=from_here), allow("s3tables:*"))
    user, request = create_user(root), {"tableArn": site.arn, "configuration": replicate_to(role, bucket)}

    def passing(**condition):
        user.grant(
            allow("s3tables:PutTableReplication"),
            allow("iam:PassRole", role, Condition={"StringEquals": condition}),
        )
        return aws.client(user.access, "s3tables")

    # The second is a key that only AWS knows: a policy may name it, and is then of no use here.
    for condition in ({"iam:PassedToService": "glue.amazonaws.com"}, {"iam:AssociatedResourceArn": "x"}):
        with refused("AccessDeniedException", "iam:PassRole"):
            passing(**condition).put_table_replication(**request)
    passing(**{"iam:PassedToService": REPLICATION["Service"]}).put_table_replication(**request)
    settled(site, site.arn, "completed")

    name = role.rpartition("/")[2]
    user.iam.update_assume_role_policy(RoleName=name, PolicyDocument=policy(trust({"AWS": FIRST_ACCOUNT})))
    site.sql("INSERT INTO lake.n.t VALUES (100, 'x')")
    assert (
        "trust policy" in settled(site, site.arn, "failed")[0]["failureMessage"] and count(root, bucket) == 90
    )


def test_the_manual_replicates_a_bucket(site):
    (snippet,) = manual.snippets(manual.section("copies", "AWS's replication"), "python")
    destination, iam = (
        site.api.create_table_bucket(name="replicas")["arn"],
        aws.client(site.server.access, "iam"),
    )
    exec(
        snippet,
        {"json": json, "iam": iam, "s3tables": site.api, "source": WAREHOUSE, "destination": destination},
    )
    settled(site, site.arn, "completed")
    assert count(site.server.access, destination) == 90
