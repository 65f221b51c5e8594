"""Moves tables with the binary, and inspects the result with readers that are not Floeberg's."""

import csv
import gzip
import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import pyarrow.parquet as pq
from pyiceberg.avro.file import AvroFile
from pyiceberg.types import StructType

from support import aws, duck, iceberg, unique
from support.access import Access
from support.commits import Json
from support.server import Env, Server, floeberg

Read = Callable[[str], bytes]
DELETED = 2
POSITION_DELETES = 1


def local(path: str) -> Path:
    return Path("/" + path.removeprefix("file:").lstrip("/"))


def reader(access: Access) -> Read:
    """Reads local files, and `s3://` ones from this server."""
    s3 = aws.client(access)
    return lambda path: aws.read(s3, path) if path.startswith("s3://") else local(path).read_bytes()


def contents(folder: Path) -> dict[str, bytes]:
    return {str(it.relative_to(folder)): it.read_bytes() for it in folder.rglob("*") if it.is_file()}


def remote_env(access: Access) -> dict[str, str]:
    """The variables with which `import`, `export` and `--source` reach another S3 server."""
    return {f"REMOTE_{name}": value for name, value in access.env().items()}


def rewrite_path(
    metadata: str | Path, old: str, new: str, staging: str | Path, *flags: str, env: Env
) -> Json:
    prefixes = ("--from", old, "--to", new)
    done = floeberg("rewrite-path", metadata, *prefixes, "--staging", staging, "--json", *flags, env=env)
    return cast(Json, json.loads(done.stdout))


def move(server: Server, *args: str | Path, env: Env | None = None) -> Json:
    """Runs `import` or `export`, and gives its result."""
    done = floeberg(*args, "--json", env={**server.access.env(), **(env or {})})
    return cast(Json, json.loads(done.stdout))


def refusal(access: Access, *args: str | Path) -> str:
    """The last line of a command that must fail."""
    done = floeberg(*args, env=access.env(), check=False)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stderr.splitlines()[-1]


def plan(read: Read, file_list: str) -> list[tuple[str, str]]:
    return [(source, target) for source, target in csv.reader(read(file_list).decode().splitlines())]


def carry_out(read: Read, file_list: str) -> None:
    """Copies every file of a plan whose targets are local."""
    for source, target in plan(read, file_list):
        local(target).parent.mkdir(parents=True, exist_ok=True)
        local(target).write_bytes(read(source))


def plain_table(server: Server, folder: Path) -> Path:
    """Makes a table of two snapshots, with the values a and then b, in `folder`. Gives its document."""
    catalog, namespace = iceberg.catalog(server.access), unique("ns")
    catalog.create_namespace(namespace)
    table = catalog.create_table(f"{namespace}.t", iceberg.ARROW_SCHEMA)
    table.append(iceberg.rows("a"))
    table.append(iceberg.rows("b"))
    return Path(move(server, "export", f"{namespace}.t", folder)["metadata-location"])


def document(read: Read, path: str) -> Json:
    data = read(path)
    return cast(Json, json.loads(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data))


def avro(data: bytes) -> tuple[dict[str, str], list[Json]]:
    """The header and the records of an Avro file, with every field that it has."""

    def plain(value: Any, kind: Any) -> Any:
        if isinstance(kind, StructType) and value is not None:
            return {field.name: plain(value[at], field.field_type) for at, field in enumerate(kind.fields)}
        return dict(value) if hasattr(value, "items") else value

    file: AvroFile[Any] = AvroFile(cast(Any, SimpleNamespace(open=lambda: io.BytesIO(data))))
    with file:
        return file.header.meta, [plain(record, file.schema.as_struct()) for record in file]


def manifests(read: Read, snapshot: Json) -> Iterator[tuple[Json, list[Json]]]:
    """Each row of a snapshot's manifest list, with the entries of its manifest."""
    for listed in avro(read(snapshot["manifest-list"]))[1]:
        data = read(listed["manifest_path"])
        assert listed["manifest_length"] == len(data), listed["manifest_path"]
        yield listed, avro(data)[1]


def assert_sound(read: Read, metadata: str, gone: str) -> None:
    """Asserts that every live file is as recorded, and that no file which holds paths has the text `gone`."""
    table = document(read, metadata)
    assert gone not in json.dumps(table)
    for statistics in table.get("statistics", []) + table.get("partition-statistics", []):
        assert len(read(statistics["statistics-path"])) == statistics["file-size-in-bytes"]
    for snapshot in table["snapshots"]:
        listed = list(manifests(read, snapshot))
        assert gone not in repr(listed)
        live = [it["data_file"] for _, entries in listed for it in entries if it["status"] != DELETED]
        for file in live:
            _assert_as_recorded(file, read(file["file_path"]), gone)
        total = sum(file.get("content_size_in_bytes") or file["file_size_in_bytes"] for file in live)
        assert int(snapshot["summary"].get("total-files-size", total)) == total


def _assert_as_recorded(file: Json, data: bytes, gone: str) -> None:
    assert file["file_size_in_bytes"] == len(data), file["file_path"]
    if file.get("content") != POSITION_DELETES:
        return
    match file["file_format"].lower():
        case "avro":
            assert gone not in repr(avro(data))
        case "puffin":
            assert gone.encode() not in data
            assert data[file["content_offset"] + 4 :].startswith(bytes.fromhex("d1d33964"))
        case _:
            parquet = pq.ParquetFile(io.BytesIO(data))
            assert gone not in repr([parquet.read().to_pylist(), parquet.metadata.to_dict()])
            paths = parquet.metadata.row_group(0).column(0)
            assert file.get("split_offsets") in (None, [], [4])
            sizes = file.get("column_sizes") or {}
            assert sizes.get(2147483546, paths.total_compressed_size) == paths.total_compressed_size


def rows_by_snapshot(access: Access, metadata: str) -> dict[int, list[tuple[Any, ...]]]:
    """What DuckDB reads, without a catalog, at each snapshot. `access` is for `s3://` files."""
    with duck.with_extensions() as db:
        db.execute(
            f"CREATE SECRET (TYPE s3, KEY_ID '{access.access_key}', SECRET '{access.secret_key}', "
            f"REGION '{access.region}', ENDPOINT '{access.url.removeprefix('http://')}', "
            "URL_STYLE 'path', USE_SSL false)"
        )
        ids = [snapshot["snapshot-id"] for snapshot in document(reader(access), metadata)["snapshots"]]
        scan = "FROM iceberg_scan('{}', snapshot_from_id = {}) ORDER BY ALL"
        return {it: db.execute(scan.format(metadata, it)).fetchall() for it in ids}
