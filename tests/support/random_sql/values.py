"""Awkward values of each type, and the one form in which the engines' values are compared."""

import datetime as dt
import struct
import uuid
from decimal import Decimal
from random import Random
from typing import Any

from support.random_sql.schema import Kind, List, Map, Struct, family

# A primitive is text, in hex if it is binary. A struct or a map is a dict.
Value = str | list["Value"] | dict[str, "Value"] | None

_INSTANTS = [
    "1970-01-01 00:00:00.000000",
    "1969-12-31 23:59:59.999999",
    "2024-02-29 23:59:59.000001",
    "2024-02-01 00:00:00.000000",
    "2024-03-01 12:30:00.500000",
    "1931-07-04 01:02:03.000004",
    "2262-06-01 00:00:00.000000",
]
_FLOATS = ["NaN", "NaN", "0.0", "-0.0", "1.1", "-2.5", "Infinity", "-Infinity", "3e38"]
# Bounds are cut at 16 characters in manifests, and at 64 or 256 bytes in Parquet's footers.
_LONG_STRINGS = ["p" * 16 + "a", "p" * 16 + "b", "é" * 40, "\U0010ffff" * 17, "\ud7ff" * 17, "z" * 260]
POOLS = {
    "boolean": ["true", "false"],
    "int": ["0", "1", "-1", "7", "-10", "2147483647", "-2147483600"],
    "long": ["0", "1", "-1", "7", "4294967297", "9223372036854775807", "-9223372036854775800"],
    "float": _FLOATS,
    "double": _FLOATS,
    "decimal": ["0.00", "0.01", "-0.01", "1.28", "-1.29", "9999999.99", "-9999999.90"],
    "date": ["1970-01-01", "1969-12-31", "2024-02-29", "2024-02-01", "1931-07-04", "9999-12-31"],
    "time": ["00:00:00.000000", "12:00:00.000001", "23:59:59.999999"],
    "timestamp": _INSTANTS,
    "timestamptz": _INSTANTS,
    "timestamp_ns": [f"{instant}{last}" for instant in _INSTANTS[:-1] for last in ("000", "999")],
    "string": ["", "a", "ab", "a b/c=%", "null", "é😀", "\uffff", *_LONG_STRINGS],
    "uuid": [str(uuid.UUID(int=it)) for it in (1, 2**127 - 1, 2**127 + 5, 2**128 - 1, 2**63)],
    "binary": ["", "00", "61", "7f80", "80", "ff" * 17, "61" * 16 + "ff" * 60],
    "fixed": ["000000", "616263", "7fffff", "ff0001"],
    "variant": ["1", "text", ""],
}


def random_value(rng: Random, kind: Kind) -> Value:
    if rng.random() < 0.2:
        return None
    match kind:
        case Struct(fields):
            return {name: random_value(rng, it) for name, it in fields.items()}
        case List(element):
            return [random_value(rng, element) for _ in range(rng.randrange(3))]
        case Map(value):
            return {key: random_value(rng, value) for key in "jk"[: rng.randrange(3)]}
    return rng.choice(POOLS[family(kind)])


def native(value: Any, kind: Kind) -> Any:
    """A `Value` as the Python object that Arrow and PyIceberg take."""
    if value is None:
        return None
    match kind:
        case Struct(fields):
            return {name: native(value[name], it) for name, it in fields.items()}
        case List(element):
            return [native(it, element) for it in value]
        case Map(inner):
            return [(key, native(it, inner)) for key, it in value.items()]
    match family(kind):
        case "boolean":
            return value == "true"
        case "int" | "long":
            return int(value)
        case "float":
            return struct.unpack("f", struct.pack("f", float(value)))[0]
        case "double":
            return float(value)
        case "decimal":
            return Decimal(value)
        case "date":
            return dt.date.fromisoformat(value)
        case "time":
            return dt.time.fromisoformat(value)
        case "timestamp":
            return dt.datetime.fromisoformat(value)
        case "timestamptz":
            return dt.datetime.fromisoformat(value).replace(tzinfo=dt.UTC)
        case "uuid":
            return uuid.UUID(value).bytes
        case "binary" | "fixed":
            return bytes.fromhex(value)
    return value


def plain(found: Any, kind: Kind) -> Any:
    """What Arrow gave for a cell, in a form that is the same for every engine and keeps the type's order."""
    match found, kind:
        case None, _:
            return None
        case _, Struct(fields):
            return {name: plain(found[name], it) for name, it in fields.items()}
        case _, List(element):
            return [plain(it, element) for it in found]
        case _, Map(inner):
            return {plain(key, "string"): plain(it, inner) for key, it in found}
        case bytes(), "string":
            return found.decode(errors="backslashreplace")
        case bytes(), "uuid":
            return str(uuid.UUID(bytes=found))
        case bytes(), _:
            return found.hex()
        case dt.datetime(), _:
            utc = found.astimezone(dt.UTC).replace(tzinfo=None) if found.tzinfo else found
            return utc.isoformat(" ", "microseconds") + f"{getattr(found, 'nanosecond', 0):03}"
        case dt.date() | dt.time() | uuid.UUID(), _:
            return str(found)
    return found
