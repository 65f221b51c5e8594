"""ClickHouse, embedded as chdb."""

import json
from typing import Any

import pyarrow as pa

from support import unique
from support.access import Access


class ClickHouse:
    """A session with the catalog attached as a database of its own: with OAuth2, or as on S3 Tables."""

    def __init__(self, access: Access, *, sigv4: bool = False, warehouse: str = "warehouse") -> None:
        # Imported late: the library is large, and most test processes never need it.
        from chdb.session import Session

        self.database = unique("lake")
        self._session = Session()
        self.sql("SET allow_experimental_database_iceberg = 1, allow_experimental_insert_into_iceberg = 1")
        if sigv4:
            url = access.uri
            settings = (
                f"catalog_type = 's3tables', region = '{access.region}', storage_endpoint = '{access.url}/', "
                f"aws_access_key_id = '{access.access_key}', aws_secret_access_key = '{access.secret_key}'"
            )
        else:
            url = f"{access.uri}/v1"
            settings = f"catalog_type = 'rest', catalog_credential = '{access.credential}'"
        self.sql(
            f"CREATE DATABASE {self.database} ENGINE = DataLakeCatalog('{url}') "
            f"SETTINGS warehouse = '{warehouse}', {settings}"
        )

    def table(self, namespace: str, name: str = "t") -> str:
        """The table's name in SQL."""
        return f"{self.database}.`{namespace}.{name}`"

    def sql(self, statement: str) -> list[tuple[Any, ...]]:
        output = self._session.query(statement, "JSONCompactEachRow")
        return [tuple(json.loads(line)) for line in output.bytes().splitlines()]

    def arrow(self, statement: str) -> pa.Table:
        output = self._session.query(statement, "ArrowStream").bytes()
        return pa.ipc.open_stream(output).read_all() if output else pa.table({})

    def close(self) -> None:
        self.sql(f"DROP DATABASE {self.database}")
        self._session.close()
