"""Data files that a test writes and inspects itself."""

import io
import uuid
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.table import Table
from pyiceberg.typedef import Record


def numbered(*fields: tuple[str, pa.DataType]) -> pa.Schema:
    """A schema whose columns have the field ids 1, 2 and so on."""
    return pa.schema(
        pa.field(*field, metadata={"PARQUET:field_id": str(at)}) for at, field in enumerate(fields, 1)
    )


def parquet(rows: pa.Table, **options: Any) -> bytes:
    """`options` are those of pyarrow's writer."""
    pq.write_table(rows, body := io.BytesIO(), **options)
    return body.getvalue()


def upload(table: Table, body: bytes, suffix: str = "parquet") -> str:
    """Stores a new file among the table's data, and returns its location."""
    path = f"{table.location()}/data/{uuid.uuid4()}.{suffix}"
    with table.io.new_output(path).create() as stream:
        stream.write(body)
    return path


def _uploaded(table: Table, body: bytes, count: int, *partition: object) -> DataFile:
    return DataFile.from_args(
        2,
        content=DataFileContent.DATA,
        file_path=upload(table, body),
        file_format=FileFormat.PARQUET,
        partition=Record(*partition),
        record_count=count,
        file_size_in_bytes=len(body),
    )


def append_file(table: Table, body: bytes, count: int, *partition: object) -> str:
    """Commits a Parquet file of `count` rows as it is, with no statistics, and returns its location."""
    file = _uploaded(table, body, count, *partition)
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(file)
    return file.file_path


def live_files(table: Table, content: DataFileContent = DataFileContent.DATA) -> list[DataFile]:
    """The entries of the table's newest snapshot, read from its manifests without planning a scan."""
    snapshot = table.refresh().current_snapshot()
    assert snapshot, "the table is empty"
    entries = (
        it for manifest in snapshot.manifests(table.io) for it in manifest.fetch_manifest_entry(table.io)
    )
    return [it.data_file for it in entries if it.data_file.content == content]


def open_parquet(table: Table, path: str) -> pq.ParquetFile:
    with table.io.new_input(path).open() as stream:
        return pq.ParquetFile(io.BytesIO(stream.read()))


def append_small_files(table: Table, count: int, first_id: int = 0) -> None:
    """Commits `count` files of one row each at once, to a table of `id` and `s`."""
    schema = numbered(("id", pa.int64()), ("s", pa.string()))
    bodies = [parquet(pa.table([[first_id + at], ["small"]], schema=schema)) for at in range(count)]
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        for body in bodies:
            append.append_data_file(_uploaded(table, body, 1))
