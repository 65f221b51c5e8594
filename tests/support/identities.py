"""Accounts, users, roles and policies, made as an administrator would make them."""

import json
from dataclasses import dataclass, replace
from typing import Any

from support import aws, unique
from support.access import Access
from support.commits import Json
from support.server import Server

FIRST_ACCOUNT = "000000000000"
WAREHOUSE = f"arn:aws:s3tables:us-east-1:{FIRST_ACCOUNT}:bucket/warehouse"

# What Iceberg clients need to read a table, and to write it too.
READ = [f"s3tables:{name}" for name in ("GetTable", "GetTableMetadataLocation", "GetTableData")]
WRITE = [*READ, "s3tables:UpdateTableMetadataLocation", "s3tables:PutTableData"]


def allow(action: str | list[str], resource: str | list[str] = "*", **more: Any) -> Json:
    return {"Effect": "Allow", "Action": action, "Resource": resource, **more}


def deny(action: str | list[str], resource: str | list[str] = "*", **more: Any) -> Json:
    return allow(action, resource, **more) | {"Effect": "Deny"}


def trust(principal: Json, action: str = "sts:AssumeRole", **more: Any) -> Json:
    return {"Effect": "Allow", "Principal": principal, "Action": action, **more}


def in_namespace(namespace: str) -> Json:
    """A `Condition`."""
    return {"StringEquals": {"s3tables:namespace": namespace}}


def policy(*statements: Json) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def table_arn(location: str, bucket_arn: str = WAREHOUSE) -> str:
    return f"{bucket_arn}/table/{aws.split(location)[0].removesuffix('--table-s3')}"


def with_key(access: Access, key: Json) -> Access:
    """The same server, with the key in an answer of IAM or STS."""
    return replace(
        access,
        access_key=key["AccessKeyId"],
        secret_key=key["SecretAccessKey"],
        session_token=key.get("SessionToken"),
    )


@dataclass(frozen=True)
class User:
    """`iam` is the client of the administrator who made the user."""

    name: str
    arn: str
    access: Access
    iam: Any

    def grant(self, *statements: Json) -> None:
        """Replaces the user's rights."""
        self.iam.put_user_policy(UserName=self.name, PolicyName="rights", PolicyDocument=policy(*statements))

    def revoke(self) -> None:
        self.iam.delete_user_policy(UserName=self.name, PolicyName="rights")


def create_user(admin: Access, *statements: Json, name: str | None = None) -> User:
    iam, name = aws.client(admin, "iam"), name or unique("user")
    arn = iam.create_user(UserName=name)["User"]["Arn"]
    user = User(name, arn, with_key(admin, iam.create_access_key(UserName=name)["AccessKey"]), iam)
    if statements:
        user.grant(*statements)
    return user


def create_role(admin: Access, trusted: Json, *statements: Json, **options: Any) -> str:
    """Returns the role's ARN."""
    iam, name = aws.client(admin, "iam"), unique("role")
    role = iam.create_role(RoleName=name, AssumeRolePolicyDocument=policy(trusted), **options)["Role"]
    if statements:
        iam.put_role_policy(RoleName=name, PolicyName="rights", PolicyDocument=policy(*statements))
    return str(role["Arn"])


def create_account(server: Server) -> tuple[str, Access]:
    """Returns the account's id, and its root's key."""
    made = json.loads(server.run("account", "create", unique("account"), "--json").stdout)
    key = {"AccessKeyId": made["access-key-id"], "SecretAccessKey": made["secret-access-key"]}
    return made["account"]["id"], with_key(server.access, key)
