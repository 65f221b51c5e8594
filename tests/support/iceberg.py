"""PyIceberg."""

from collections.abc import Iterable

import pyarrow as pa
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table import Table
from pyiceberg.typedef import Record

from support import aws
from support.access import Access

ARROW_SCHEMA = pa.schema([("id", pa.int64()), ("s", pa.string())])

# As partition values, these put every character into a key that some server has decoded wrongly.
AWKWARD_VALUES = ("a b", "a+b", "5%", "a%20b", "x/y", "k=v&w?#", "é")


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


def append_paths(table: Table, paths: Iterable[str]) -> None:
    """Commits data files to an unpartitioned table, whether or not they exist."""
    common = {"content": DataFileContent.DATA, "file_format": FileFormat.PARQUET, "partition": Record()}
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        for path in paths:
            append.append_data_file(
                DataFile.from_args(2, file_path=path, record_count=1, file_size_in_bytes=1, **common)
            )


def values(table: Table, snapshot_id: int | None = None) -> list[str]:
    """The table's column `s`, sorted."""
    return sorted(table.scan(snapshot_id=snapshot_id).to_arrow()["s"].to_pylist())


def data_files(table: Table) -> set[str]:
    """The locations of the current snapshot's data files."""
    return {task.file.file_path for task in table.scan().plan_files()}


def stored_files(access: Access, table: Table) -> set[str]:
    """The locations of all objects in the table's bucket."""
    bucket, _ = aws.split(table.location())
    return {f"s3://{bucket}/{key}" for key in aws.keys(aws.client(access), bucket)}


def assert_whole(access: Access, identifier: str) -> None:
    """Asserts that every manifest list, manifest and file of every retained snapshot exists."""
    table = catalog(access).load_table(identifier)
    # Listed before anything is read, because reading a live file would bring it back from the trash.
    stored = stored_files(access, table)
    for snapshot in table.snapshots():
        named = {snapshot.manifest_list}
        for manifest in snapshot.manifests(table.io):
            named.add(manifest.manifest_path)
            named.update(entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io))
        assert named <= stored, f"snapshot {snapshot.snapshot_id} has lost {named - stored}"
