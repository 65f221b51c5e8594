"""Builders for the JSON of commits, and for the one file that a snapshot needs."""

import json
import random
import time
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


def _avro_count(value: int) -> bytes:
    rest, out = value << 1, bytearray()
    while rest > 0x7F:
        out.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*out, rest])


def _empty_manifest_list() -> bytes:
    fields = [{"name": name, "type": kind, "field-id": id_} for id_, name, kind in _MANIFEST_FILE_FIELDS]
    schema = json.dumps({"type": "record", "name": "manifest_file", "fields": fields})
    header = {"avro.schema": schema, "avro.codec": "null", "format-version": "2"}
    pairs = b"".join(_avro_count(len(text)) + text.encode() for pair in header.items() for text in pair)
    return b"Obj\x01" + _avro_count(len(header)) + pairs + _avro_count(0) + b"sixteen sync byt"


EMPTY_MANIFEST_LIST = _empty_manifest_list()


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
