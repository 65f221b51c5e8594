"""ClickHouse, embedded as chdb."""

import json
from typing import Any

from support import unique
from support.access import Access


class ClickHouse:
    """A session with the catalog attached as a database of its own."""

    def __init__(self, access: Access, *, warehouse: str = "warehouse") -> None:
        # Imported late: the library is large, and most test processes never need it.
        from chdb.session import Session

        self.database = unique("lake")
        self._session = Session()
        self.sql("SET allow_experimental_database_iceberg = 1, allow_experimental_insert_into_iceberg = 1")
        self.sql(
            f"CREATE DATABASE {self.database} ENGINE = DataLakeCatalog('{access.uri}/v1') SETTINGS "
            f"catalog_type = 'rest', warehouse = '{warehouse}', catalog_credential = '{access.credential}'"
        )

    def table(self, namespace: str, name: str = "t") -> str:
        """The table's name in SQL."""
        return f"{self.database}.`{namespace}.{name}`"

    def sql(self, statement: str) -> list[tuple[Any, ...]]:
        output = self._session.query(statement, "JSONCompactEachRow")
        return [tuple(json.loads(line)) for line in output.bytes().splitlines()]

    def close(self) -> None:
        self.sql(f"DROP DATABASE {self.database}")
        self._session.close()
