"""A table bucket, as clients of the `s3tables` and Glue APIs use it."""

import json
import uuid
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from pyiceberg.catalog.glue import GlueCatalog

from support import aws, unique
from support.access import Access
from support.commits import Json
from support.rest import Rest

NAMESPACE = "sales"
# The columns of `iceberg.ARROW_SCHEMA`, as CreateTable takes them.
COLUMNS = {
    "iceberg": {"schema": {"fields": [{"name": "id", "type": "long"}, {"name": "s", "type": "string"}]}}
}


def bucket_name() -> str:
    return unique("lake").replace("_", "-")


class _Bound:
    """A boto3 client whose calls all get the same few arguments."""

    def __init__(self, client: Any, **arguments: str) -> None:
        self._client, self._arguments = client, arguments

    def __getattr__(self, operation: str) -> Callable[..., Any]:
        return partial(getattr(self._client, operation), **self._arguments)


class TableBucket:
    """`config` is botocore's, for both of its clients."""

    def __init__(self, access: Access, arn: str, **config: Any) -> None:
        self.access, self.arn, self._config = access, arn, config
        _, _, _, _, self.account, resource = arn.split(":")
        self.name = resource.removeprefix("bucket/")
        self.catalog_id = f"{self.account}:s3tablescatalog/{self.name}"
        self.client = aws.client(access, "s3tables", **config)
        # Calls on the bucket, and on `NAMESPACE`.
        self.api = _Bound(self.client, tableBucketARN=arn)
        self.tables = _Bound(self.client, tableBucketARN=arn, namespace=NAMESPACE)

    @classmethod
    def create(cls, access: Access, name: str | None = None) -> "TableBucket":
        """A new bucket that holds the empty namespace `NAMESPACE`."""
        made = cls(
            access, aws.client(access, "s3tables").create_table_bucket(name=name or bucket_name())["arn"]
        )
        made.api.create_namespace(namespace=[NAMESPACE])
        return made

    def through(self, access: Access, **config: Any) -> "TableBucket":
        """The same bucket, with another key or at another address."""
        return TableBucket(access, self.arn, **config)

    @cached_property
    def glue(self) -> _Bound:
        return _Bound(aws.client(self.access, "glue", **self._config), CatalogId=self.catalog_id)

    @cached_property
    def s3(self) -> Any:
        return aws.client(self.access)

    @cached_property
    def rest(self) -> Rest:
        return Rest(self.access, warehouse=self.arn)

    def glue_catalog(self) -> GlueCatalog:
        """PyIceberg. Glue vends no credentials, so the same key opens the files."""
        properties = {
            "glue.id": self.catalog_id,
            "glue.endpoint": self.access.url,
            "s3.endpoint": self.access.url,
            "client.region": self.access.region,
            "client.access-key-id": self.access.access_key,
            "client.secret-access-key": self.access.secret_key,
        }
        return GlueCatalog("glue", **properties)

    def create_table(self, name: str = "t", **more: Any) -> Json:
        """Creates a table with `COLUMNS`, and returns what GetTable says of it."""
        self.tables.create_table(name=name, format="ICEBERG", **({"metadata": COLUMNS} | more))
        return self.get(name)

    def get(self, name: str = "t") -> Json:
        table = dict(self.tables.get_table(name=name))
        del table["ResponseMetadata"]
        return table

    def names(self) -> list[str]:
        return [table["name"] for table in self.tables.list_tables()["tables"]]

    def document(self, name: str = "t") -> Json:
        """The table's current metadata."""
        return dict(json.loads(aws.read(self.s3, self.get(name)["metadataLocation"])))

    def upload(self, body: Json | bytes, name: str = "t", suffix: str = ".metadata.json") -> str:
        """Writes a new file among the table's metadata, and returns its location."""
        location = f"{self.get(name)['warehouseLocation']}/metadata/{uuid.uuid4()}{suffix}"
        bucket, key = aws.split(location)
        self.s3.put_object(Bucket=bucket, Key=key, Body=body if isinstance(body, bytes) else json.dumps(body))
        return location

    def point(self, location: str, name: str = "t", token: str | None = None) -> Json:
        """UpdateTableMetadataLocation, by default with the current token."""
        token = token or self.get(name)["versionToken"]
        return dict(
            self.tables.update_table_metadata_location(
                name=name, versionToken=token, metadataLocation=location
            )
        )
