"""Builders for the JSON of commits, and for the files that a snapshot needs."""

import json
import random
import time
from collections.abc import Sequence
from typing import Any

Json = dict[str, Any]

SCHEMA: Json = {
    "type": "struct",
    "schema-id": 0,
    "fields": [
        {"id": 1, "name": "id", "type": "long", "required": False},
        {"id": 2, "name": "s", "type": "string", "required": False},
    ],
}

# The required fields of a version 2 manifest list.
_MANIFEST_FILE_FIELDS = [
    (500, "manifest_path", "string"),
    (501, "manifest_length", "long"),
    (502, "partition_spec_id", "int"),
    (517, "content", "int"),
    (515, "sequence_number", "long"),
    (516, "min_sequence_number", "long"),
    (503, "added_snapshot_id", "long"),
    (504, "added_files_count", "int"),
    (505, "existing_files_count", "int"),
    (506, "deleted_files_count", "int"),
    (512, "added_rows_count", "long"),
    (513, "existing_rows_count", "long"),
    (514, "deleted_rows_count", "long"),
]
_DATA_FILE_FIELDS = [
    (134, "content", "int"),
    (100, "file_path", "string"),
    (101, "file_format", "string"),
    (102, "partition", {"type": "record", "name": "r102", "fields": []}),
    (103, "record_count", "long"),
    (104, "file_size_in_bytes", "long"),
]
_SYNC = b"sixteen sync byt"


def _avro(*values: int | str) -> bytes:
    out = bytearray()
    for value in values:
        text = value.encode() if isinstance(value, str) else b""
        rest = (value if isinstance(value, int) else len(text)) << 1
        while rest > 0x7F:
            out.append(rest & 0x7F | 0x80)
            rest >>= 7
        out += bytes([rest]) + text
    return bytes(out)


def _record(name: str, fields: Sequence[tuple[int, str, Any]]) -> Json:
    typed = [{"name": field, "type": kind, "field-id": id_} for id_, field, kind in fields]
    return {"type": "record", "name": name, "fields": typed}


def _container(schema: Json, only_record: bytes = b"") -> bytes:
    header = _avro(3, "avro.schema", json.dumps(schema), "avro.codec", "null", "format-version", "2", 0)
    block = _avro(1, len(only_record)) + only_record + _SYNC if only_record else b""
    return b"Obj\x01" + header + _SYNC + block


_LIST_SCHEMA = _record("manifest_file", _MANIFEST_FILE_FIELDS)
_MANIFEST_SCHEMA = _record(
    "manifest_entry", [(0, "status", "int"), (2, "data_file", _record("r2", _DATA_FILE_FIELDS))]
)
EMPTY_MANIFEST_LIST = _container(_LIST_SCHEMA)


def manifest_of(data_file: str, size: int) -> bytes:
    """A manifest that adds one file, of one row."""
    return _container(_MANIFEST_SCHEMA, _avro(1, 0, data_file, "PARQUET", 1, size))


def manifest_list_of(manifest: str, size: int, snapshot_id: int) -> bytes:
    """A manifest list that names one `manifest_of`."""
    return _container(_LIST_SCHEMA, _avro(manifest, size, 0, 0, 1, 1, snapshot_id, 1, 0, 0, 1, 0, 0))


def new_snapshot_id() -> int:
    return random.SystemRandom().randrange(1, 2**63)


def add_snapshot(
    snapshot_id: int, sequence: int, manifest_list: str, parent: int | None = None, **more: Any
) -> Json:
    """An `add-snapshot` update. `more` adds or replaces fields: `first_row_id=0`, `timestamp_ms=1`."""
    snapshot: Json = {
        "snapshot-id": snapshot_id,
        "sequence-number": sequence,
        "timestamp-ms": int(time.time() * 1000),
        "manifest-list": manifest_list,
        "summary": {"operation": "append"},
        "schema-id": 0,
    }
    if parent is not None:
        snapshot["parent-snapshot-id"] = parent
    return {"action": "add-snapshot", "snapshot": snapshot | dashed(more)}


def set_ref(name: str, snapshot_id: int, kind: str = "branch") -> Json:
    return {"action": "set-snapshot-ref", "ref-name": name, "type": kind, "snapshot-id": snapshot_id}


def set_properties(properties: dict[str, str]) -> Json:
    return {"action": "set-properties", "updates": properties}


def assert_ref(name: str, snapshot_id: int | None) -> Json:
    return {"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": snapshot_id}


def dashed(fields: Json) -> Json:
    """Keyword arguments as the protocol spells them."""
    return {name.replace("_", "-"): value for name, value in fields.items()}
