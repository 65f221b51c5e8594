"""A restriction that could never apply is refused when it is put, and goes on loading if it is stored."""

import sqlite3
from contextlib import closing

import pytest

from support.aws import refused
from support.identities import WAREHOUSE, allow, create_user, deny, policy, table_arn
from support.rest import Rest

BY_NAME = f"{WAREHOUSE}/table/orders"


@pytest.mark.parametrize(
    ("statement", "saying"),
    [
        (deny("s3table:*"), "did you mean s3tables"),
        (deny(["kms:*", "flowberg:Backup"]), "did you mean floeberg"),
        (deny("iam:CreateUsr"), "did you mean iam:CreateUser"),
        ({"Effect": "Allow", "NotAction": "s3table:Delete*", "Resource": "*"}, "did you mean s3tables"),
        (deny("*", BY_NAME), "ends in its id"),
        (deny("*", "arn:aws:s3tables:*:*:bucket/*/table/secret*"), "ends in its id"),
        (deny("*", f"{WAREHOUSE}/namespace/sales"), "ends in its id"),
        (deny("*", WAREHOUSE.replace("s3tables", "s3table")), "did you mean s3tables"),
        (deny("*", "arn:aws:s3tables:::bucket/warehouse/*"), "nothing has the ARN"),
        (deny("*", WAREHOUSE.replace("bucket/", "buckets/")), "nothing has the ARN"),
        (deny("*", WAREHOUSE.replace("ware", "Ware")), "nothing has the ARN"),
        ({"Effect": "Allow", "Action": "*", "NotResource": BY_NAME}, "ends in its id"),
    ],
)
def test_it_is_refused(server, statement, saying):
    with refused("MalformedPolicyDocument", rf"At Statement\[1\].*{saying}"):
        create_user(server.access, allow("*"), statement)


def test_what_can_apply_or_belongs_to_another_service_is_accepted(server, table):
    places = [table_arn(table.location), *(WAREHOUSE + end for end in ("", "/*", "*", "/table/*", "/t*"))]
    actions = [
        "s3:*",
        "s3express:*",
        "sqs:*",
        "s3table*:*",
        "iam:UpdateUser",
        "sts:AssumeRoot",
        "dynamodb:DeleteTable",
    ]
    create_user(server.access, deny(actions, places), allow("s3table:*", BY_NAME))


def test_one_that_an_earlier_release_stored_still_loads(start_server):
    server = start_server()
    user = create_user(server.access, allow("s3tables:*"))
    server.stop()
    with closing(sqlite3.connect(server.data / "catalog.db")) as database, database:
        document = policy(allow("s3tables:*"), deny("s3table:*", BY_NAME)).encode()
        sql = "UPDATE entity_texts SET value = ? WHERE name = ?"
        assert database.execute(sql, (document, b"rights")).rowcount == 1
    server.start()
    Rest(user.access).create_namespace("n")
