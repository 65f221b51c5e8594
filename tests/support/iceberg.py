"""PyIceberg."""

import pyarrow as pa
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import Table

from support.access import Access

ARROW_SCHEMA = pa.schema([("id", pa.int64()), ("s", pa.string())])


def catalog(
    access: Access, *, sigv4: str | None = None, properties: dict[str, str] | None = None
) -> RestCatalog:
    """Uses OAuth2, or signs with SigV4 under the name `sigv4`. `properties` join the catalog's."""
    if sigv4:
        auth = {
            "rest.sigv4-enabled": "true",
            "rest.signing-name": sigv4,
            "rest.signing-region": access.region,
            "client.access-key-id": access.access_key,
            "client.secret-access-key": access.secret_key,
        }
    else:
        auth = {"credential": access.credential, "oauth2-server-uri": access.token_uri}
    return RestCatalog("floeberg", **({"uri": access.uri} | auth | (properties or {})))


def rows(*values: str, first_id: int = 0) -> pa.Table:
    """Rows of `ARROW_SCHEMA`, with these values of `s` and ids that count up."""
    ids = range(first_id, first_id + len(values))
    return pa.table({"id": list(ids), "s": list(values)}, schema=ARROW_SCHEMA)


def values(table: Table, snapshot_id: int | None = None) -> list[str]:
    """The table's column `s`, sorted."""
    return sorted(table.scan(snapshot_id=snapshot_id).to_arrow()["s"].to_pylist())
