"""Values that must not be found, and a search for them in all that a user or the master key can open."""

import datetime as dt
import gzip
import hmac
import io
import struct
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESGCMSIV

from support import aws, backups, postgres
from support.access import Access
from support.rest import Rest
from support.server import Server

# Every planted text starts with this. Each marker is the greatest of its column, so bounds have it.
TEXT = "Zq7"
ID = 7_654_321_987
DAY = dt.date(2187, 11, 23)
MOMENT = dt.datetime(2187, 11, 23, 1, 2, 3, 456789)
DAYS = (DAY - dt.date(1970, 1, 1)).days
MICROS = (MOMENT - dt.datetime(1970, 1, 1)) // dt.timedelta(microseconds=1)
# Each as a reader gives it, and as a bound holds it.
VALUES: set[Any] = {ID, 1_987_654_321, 98765.4321, Decimal("9876543.21"), DAY, MOMENT, MICROS}
VALUES |= {struct.pack("<q", ID), struct.pack("<i", 1_987_654_321), struct.pack("<d", 98765.4321)}
VALUES |= {struct.pack(">i", 987654321), struct.pack("<i", DAYS), struct.pack("<q", MICROS)}
WORDS = [TEXT.encode() + b"-", str(ID).encode(), b"2187-11-23"]
FRAME = 64 * 1024 + 16


@dataclass(frozen=True)
class Column:
    """Its type in Spark and in DuckDB, and there, an ordinary value for the number `{n}` and the marker."""

    spark: tuple[str, str, str]
    duckdb: tuple[str, str, str] | None = None

    def of(self, engine: str) -> tuple[str, str, str]:
        return self.duckdb if engine == "duckdb" and self.duckdb else self.spark


COLUMNS = {
    "name": Column(("STRING", "'A' || {n}", f"'{TEXT}-name'")),
    "small": Column(("INT", "CAST({n} AS INT)", "1987654321")),
    "ratio": Column(("DOUBLE", "{n} / 4", "98765.4321")),
    "amount": Column(("DECIMAL(9, 2)", "{n}", "9876543.21")),
    "born": Column(("DATE", "DATE '2001-02-03'", f"DATE '{DAY}'")),
    "seen": Column(
        ("TIMESTAMP_NTZ", "TIMESTAMP_NTZ '2001-02-03 04:05:06'", f"TIMESTAMP_NTZ '{MOMENT}'"),
        ("TIMESTAMP", "TIMESTAMP '2001-02-03 04:05:06'", f"TIMESTAMP '{MOMENT}'"),
    ),
    "photo": Column(
        ("BINARY", "X'01'", f"CAST('{TEXT}-photo' AS BINARY)"), ("BLOB", "'1'", f"'{TEXT}-photo'")
    ),
    "home": Column(
        (
            "STRUCT<street: STRING, city: STRING>",
            "named_struct('street', 'B', 'city', 'C')",
            f"named_struct('street', '{TEXT}-street', 'city', 'C')",
        ),
        (
            "STRUCT(street STRING, city STRING)",
            "struct_pack(street := 'B', city := 'C')",
            f"struct_pack(street := '{TEXT}-street', city := 'C')",
        ),
    ),
    "tags": Column(
        ("ARRAY<STRING>", "array('D', NULL)", f"array('{TEXT}-tag')"),
        ("STRING[]", "['D', NULL]", f"['{TEXT}-tag']"),
    ),
    "notes": Column(
        ("MAP<STRING, STRING>", "map('E', 'F')", f"map('{TEXT}-key', '{TEXT}-value')"),
        ("MAP(STRING, STRING)", "map(['E'], ['F'])", f"map(['{TEXT}-key'], ['{TEXT}-value'])"),
    ),
}


def definitions(engine: str, names: list[str] | None = None) -> str:
    """The columns of a table: `id`, `region`, and these of `COLUMNS`."""
    return ", ".join(
        ["id BIGINT", "region STRING", *(f"{it} {COLUMNS[it].of(engine)[0]}" for it in names or COLUMNS)]
    )


def people(engine: str, first: int, end: int, names: list[str] | None = None) -> str:
    """A query for ordinary rows. Those with even ids are in the region `eu`."""
    number = "id" if engine == "spark" else "range"
    values = (COLUMNS[it].of(engine)[1].replace("{n}", number) for it in names or COLUMNS)
    return (
        f"SELECT {number}, if({number} % 2 = 0, 'eu', 'us'), {', '.join(values)} FROM range({first}, {end})"
    )


def person(engine: str, names: list[str] | None = None, region: str = "'eu'", number: int = ID) -> str:
    """A query for a row that has a marker in each column."""
    return f"SELECT {number}, {region}, {', '.join(COLUMNS[it].of(engine)[2] for it in names or COLUMNS)}"


def _atoms(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for inner in [*value.items()] if isinstance(value, dict) else value:
            yield from _atoms(inner)
    else:
        yield value


def _decoded(data: bytes) -> Iterator[Any]:
    """The bytes themselves, and every value in them."""
    yield data
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        file = pq.ParquetFile(io.BytesIO(data))
        yield from _atoms([file.read().to_pylist(), file.metadata.to_dict()])
    elif data.startswith(b"Obj\x01"):
        yield from _atoms(list(fastavro.reader(io.BytesIO(data))))
    elif data.startswith(b"\x28\xb5\x2f\xfd"):
        yield from _decoded(zstandard.ZstdDecompressor().stream_reader(data).read())
    elif data.startswith(b"\x1f\x8b"):
        yield from _decoded(gzip.decompress(data))
    elif data.startswith(b"\xff\xff\xff\xff"):
        yield from _atoms(pa.ipc.open_stream(data).read_all().to_pylist())


def holds_marker(data: bytes) -> bool:
    for value in _decoded(data):
        raw = value.encode() if isinstance(value, str) else value
        if raw in VALUES or (isinstance(raw, bytes) and any(word in raw for word in WORDS)):
            return True
    return False


def marked(files: Mapping[str, bytes]) -> list[str]:
    """The names of those files that have a marker in their name or their contents."""
    return [name for name, data in files.items() if holds_marker(name.encode()) or holds_marker(data)]


def fetched(access: Access, table: str) -> dict[str, bytes]:
    """All that a reader of the table can get."""
    rest, s3, (namespace, name) = Rest(access), aws.client(access), table.split(".")
    own, loaded = f"/floeberg/v1/warehouse/tables/{namespace}/{name}", rest.table(namespace, name)
    routes = [
        loaded.path,
        own,
        f"{own}/history?all=true",
        f"{own}/health",
        f"{own}/trash",
        "/floeberg/v1/changes",
    ]
    files = {route: rest.get(route).content for route in routes}
    for key in aws.keys(s3, loaded.bucket):
        files[key] = aws.read(s3, f"{loaded.location}/{key}")
    return files


class Vault:
    """What someone finds who has a server's disk, its database and its master key."""

    def __init__(self, server: Server) -> None:
        self.server = server
        master = bytes.fromhex((server.data / "master.key").read_text())
        self._wrapper = AESGCMSIV(hmac.digest(master, b"floeberg blob key wrapping v1", "sha256"))
        self._marked_keys: dict[str, bytes] = {}

    def _rows(self) -> list[list[bytes]]:
        source = "FROM blobs LEFT JOIN bodies ON blob = id WHERE length(wrapped_key) > 0"
        if not self.server.database:
            return backups.sql(self.server, f"SELECT id, wrapped_key, COALESCE(bytes, x'') {source}")
        lines = postgres.psql(self.server.database, f"SELECT id, wrapped_key, bytes {source}").splitlines()
        return [[bytes.fromhex(cell[2:]) for cell in line.split("|")] for line in lines]

    def _open(self, blob: bytes, wrapped: bytes, stored: bytes) -> bytes:
        cipher, starts = AESGCM(self._wrapper.decrypt(blob[4:], wrapped, blob)), range(8, len(stored), FRAME)
        nonces = (struct.pack(">QI", index, at == starts[-1]) for index, at in enumerate(starts))
        frames = zip(nonces, starts, strict=True)
        return b"".join(
            cipher.decrypt(nonce, stored[at : at + FRAME], stored[:8] + blob) for nonce, at in frames
        )

    def search(self) -> list[str]:
        """Where a marker is, or the key of a blob in which an earlier search found one."""
        found, files = [], {path.name: path for path in (self.server.data / "blobs").glob("*/*")}
        for blob, wrapped, inline in self._rows():
            if holds_marker(self._open(blob, wrapped, inline or files[blob.hex()].read_bytes())):
                found.append(f"blob {uuid.UUID(bytes=blob)}")
                self._marked_keys[found[-1]] = wrapped
        for path in self.server.data.glob("catalog.db*"):
            raw = path.read_bytes()
            found += [f"{word!r} in {path.name}" for word in WORDS if word in raw]
            found += [
                f"the key of {name} in {path.name}" for name, key in self._marked_keys.items() if key in raw
            ]
        if self.server.database:
            keys = (
                "SELECT encode(key, 'escape') FROM objects UNION ALL SELECT encode(key, 'escape') FROM trash"
            )
            found += marked(dict.fromkeys(postgres.psql(self.server.database, keys).splitlines(), b""))
        return found
