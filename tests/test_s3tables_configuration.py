"""Tags, encryption, storage class, metrics and maintenance through the s3tables API."""

import pytest

from support import identities
from support.aws import refused
from support.identities import allow, create_user
from support.table_bucket import NAMESPACE, TableBucket, bucket_name

KMS = {"sseAlgorithm": "aws:kms", "kmsKeyArn": "arn:aws:kms:us-east-1:000000000000:key/1"}
TIERED = {"storageClass": "INTELLIGENT_TIERING"}


def test_kms_is_refused_wherever_it_is_asked_for(table_bucket):
    name = bucket_name()
    for call, arguments in [
        (table_bucket.client.create_table_bucket, {"name": name}),
        (table_bucket.api.put_table_bucket_encryption, {}),
        (table_bucket.create_table, {}),
    ]:
        with refused("BadRequestException", "aws:kms is not supported"):
            call(**arguments, encryptionConfiguration=KMS)
    assert table_bucket.names() == table_bucket.client.list_table_buckets(prefix=name)["tableBuckets"] == []


def test_a_storage_class_is_fixed_when_a_table_is_made(start_server, backend):
    bucket = TableBucket.create(start_server(backend=backend).access)
    bucket.rest.create_table(NAMESPACE, "earlier")
    bucket.api.put_table_bucket_storage_class(storageClassConfiguration=TIERED)
    bucket.rest.create_table(NAMESPACE, "later")
    bucket.create_table("own", storageClassConfiguration={"storageClass": "STANDARD"})

    classes = {name: bucket.tables.get_table_storage_class(name=name) for name in bucket.names()}
    assert {name: it["storageClassConfiguration"]["storageClass"] for name, it in classes.items()} == {
        "earlier": "STANDARD",
        "later": "INTELLIGENT_TIERING",
        "own": "STANDARD",
    }


def test_what_is_not_set_is_not_found(table_bucket):
    table_bucket.api.put_table_bucket_metrics_configuration()
    table_bucket.api.delete_table_bucket_metrics_configuration()
    for call in (
        table_bucket.api.get_table_bucket_metrics_configuration,
        table_bucket.api.get_table_bucket_policy,
    ):
        with refused("NotFoundException"):
            call()


def test_maintenance_has_the_defaults_of_aws(table_bucket):
    table_bucket.create_table()
    of_bucket = table_bucket.api.get_table_bucket_maintenance_configuration()["configuration"]
    of_table = table_bucket.tables.get_table_maintenance_configuration(name="t")["configuration"]
    defaults = {
        "icebergUnreferencedFileRemoval": {"unreferencedDays": 3, "nonCurrentDays": 10},
        "icebergCompaction": {"targetFileSizeMB": 512, "strategy": "auto"},
        "icebergSnapshotManagement": {"minSnapshotsToKeep": 1, "maxSnapshotAgeHours": 120},
    }
    assert of_bucket | of_table == {
        job: {"status": "enabled", "settings": {job: it}} for job, it in defaults.items()
    }


def test_disabling_a_job_keeps_its_settings(table_bucket):
    table_bucket.create_table()
    job = "icebergSnapshotManagement"
    for value in ({"settings": {job: {"minSnapshotsToKeep": 7}}}, {"status": "disabled"}):
        table_bucket.tables.put_table_maintenance_configuration(name="t", type=job, value=value)

    kept = {"status": "disabled", "settings": {job: {"minSnapshotsToKeep": 7, "maxSnapshotAgeHours": 120}}}
    assert table_bucket.tables.get_table_maintenance_configuration(name="t")["configuration"][job] == kept
    assert table_bucket.tables.get_table_maintenance_job_status(name="t")["status"][job] == {
        "status": "Disabled"
    }


@pytest.mark.parametrize(
    ("job", "value", "saying"),
    [
        ("icebergCompaction", {"settings": {"icebergCompaction": {"targetFileSizeMB": 63}}}, "64 to 512"),
        ("icebergCompaction", {"settings": {"icebergCompaction": {"strategy": "best"}}}, "best"),
        (
            "icebergCompaction",
            {"settings": {"icebergSnapshotManagement": {}}},
            "not those of icebergCompaction",
        ),
        ("icebergCompaction", {"status": "paused"}, "paused"),
        ("icebergUnreferencedFileRemoval", {}, "not a type of maintenance"),
    ],
)
def test_bad_maintenance_is_refused(table_bucket, job, value, saying):
    table_bucket.create_table()
    with refused("BadRequestException", saying):
        table_bucket.tables.put_table_maintenance_configuration(name="t", type=job, value=value)


def test_tags_have_limits_and_a_refusal_changes_none(table_bucket):
    client, bucket = table_bucket.client, {"resourceArn": table_bucket.arn}
    full = {f"é {number}": "'\"<&>" for number in range(50)}
    client.tag_resource(**bucket, tags=full)
    for tags, saying in [
        ({"é 0": "changed", "one more": ""}, "at most 50"),
        ({"AWS:mine": ""}, "reserved"),
        ({"k" * 129: ""}, "1 to 128"),
        ({"é 0": "v" * 257}, "over 256"),
    ]:
        with refused("BadRequestException", saying):
            client.tag_resource(**bucket, tags=tags)
    assert client.list_tags_for_resource(**bucket)["tags"] == full


def test_each_option_of_a_create_needs_its_own_right(server, table_bucket):
    user = create_user(server.access, allow(["s3tables:CreateTable", "s3tables:CreateTableBucket"]))
    limited = table_bucket.through(user.access)
    for option, action in [
        ({"tags": {"k": "v"}}, "TagResource"),
        ({"storageClassConfiguration": TIERED}, "StorageClass"),
        ({"encryptionConfiguration": {"sseAlgorithm": "AES256"}}, "Encryption"),
    ]:
        with refused("AccessDeniedException", action):
            limited.client.create_table_bucket(name=bucket_name(), **option)
        with refused("AccessDeniedException", action):
            limited.tables.create_table(name="t", format="ICEBERG", **option)
    assert table_bucket.names() == []


def test_conditions_see_tags_at_once(server, table_bucket):
    public = {"StringEquals": {"aws:ResourceTag/audience": "all"}}
    reader = table_bucket.through(create_user(server.access, allow(identities.READ, Condition=public)).access)
    table = table_bucket.create_table(tags={"audience": "all"})
    assert reader.get() == table
    table_bucket.client.untag_resource(resourceArn=table["tableARN"], tagKeys=["audience"])
    with refused("AccessDeniedException"):
        reader.get()
