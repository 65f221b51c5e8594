"""DuckDB."""

from importlib.resources import files

import duckdb

from support.access import Access


def with_extensions() -> duckdb.DuckDBPyConnection:
    """A database with the extensions from their PyPI packages, so that DuckDB downloads nothing."""
    db = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 2})
    load_extensions(db, "httpfs", "avro", "aws", "iceberg")
    return db


def load_extensions(db: duckdb.DuckDBPyConnection, *names: str) -> None:
    for name in names:
        folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        db.execute(f"LOAD '{folder}/{name}.duckdb_extension'")


def connect(
    access: Access, *, sigv4: str | None = None, warehouse: str = "warehouse"
) -> duckdb.DuckDBPyConnection:
    """Attaches the catalog as `lake`, with OAuth2, or with SigV4 under the name `sigv4`."""
    db = with_extensions()
    if sigv4:
        db.execute(
            f"CREATE SECRET catalog_key (TYPE s3, KEY_ID '{access.access_key}', "
            f"SECRET '{access.secret_key}', REGION '{access.region}')"
        )
        auth = (
            f"AUTHORIZATION_TYPE 'sigv4', SECRET catalog_key, SIGV4_SERVICE '{sigv4}', "
            f"SIGV4_REGION '{access.region}'"
        )
    else:
        auth = f"CLIENT_ID '{access.access_key}', CLIENT_SECRET '{access.secret_key}'"
    db.execute(f"ATTACH '{warehouse}' AS lake (TYPE iceberg, ENDPOINT '{access.uri}', {auth})")
    return db


def connect_among_writers(access: Access) -> duckdb.DuckDBPyConnection:
    """With the storage secret that docs/clients.md asks for, where others commit during a statement."""
    db = connect(access)
    db.execute(
        f"CREATE SECRET (TYPE s3, KEY_ID '{access.access_key}', SECRET '{access.secret_key}', "
        f"ENDPOINT '{access.url.removeprefix('http://')}', URL_STYLE 'path', USE_SSL false)"
    )
    return db
