"""Seeded schemas, partition specs and sort orders. Most are valid, and some just miss."""

import copy
import itertools
from collections.abc import Iterator
from random import Random
from typing import Any

from support.commits import Json

# Each type, with defaults that fit it or nearly do.
V1_TYPES: dict[str, list[Any]] = {
    "boolean": [True, "true"],
    "int": [-7, 2**31, 1.5],
    "long": [2**63 - 1, 2**63, "1"],
    "float": [1.5, "1.5"],
    "double": [-0.25],
    "decimal(9,2)": ["14.20", "14.2", 14.2],
    "decimal(38, 0)": ["-5"],
    "date": ["2024-02-29", "2023-02-29"],
    "time": ["22:31:08.123456", "24:00:01"],
    "timestamp": ["2017-11-16T22:31:08.123456", "2017-11-16 22:31:08"],
    "timestamptz": ["2017-11-16T22:31:08.123456+00:00", "2017-11-16T22:31:08+01:00"],
    "string": ['é"\n', 1],
    "STRING": [""],
    "uuid": ["f79c3e09-677c-4bbd-a479-3f349cb785e7", "f79c3e09"],
    "fixed[2]": ["00FF", "00"],
    "binary": ["0A0B0C", "0G"],
}
V3_TYPES: dict[str, list[Any]] = {
    "timestamp_ns": ["2017-11-16T22:31:08.123456789", "2300-01-01T00:00:00"],
    "timestamptz_ns": ["2017-11-16T22:31:08.123456789+00:00"],
    "unknown": [1],
    "variant": ["x"],
    "geometry": ["POINT (1 2)"],
    "geometry(srid:3857)": [1],
    "geography": [1],
    "geography(srid:4269, karney)": [1],
}
BAD_TYPES = ["decimal(39, 0)", "fixed[]", "varchar", "geography(srid:4269, flat)"]
TRANSFORMS = ["identity", "void", "bucket[8]", "truncate[4]", "year", "month", "day", "hour", "zorder"]


def walk(kind: Any) -> Iterator[Json]:
    """The named fields within a type, at every depth."""
    if isinstance(kind, dict):
        for field in kind.get("fields", []):
            yield field
            yield from walk(field["type"])
        for part in ("element", "key", "value"):
            yield from walk(kind.get(part))


class Layouts:
    def __init__(self, random: Random, version: int, last_column_id: int) -> None:
        self.random = random
        self.version = version
        self.ids = itertools.count(last_column_id + 1)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def kind(self, depth: int) -> Any:
        shape = self.random.choice(["struct", "list", "map"]) if depth < 2 and self.chance(0.2) else None
        if shape == "struct":
            return {
                "type": shape,
                "fields": [self.field(depth + 1) for _ in range(self.random.randint(1, 2))],
            }
        if shape == "list":
            return {"type": shape, **self.inline("element", depth)}
        if shape == "map":
            return {"type": shape, "key-id": next(self.ids), "key": "string", **self.inline("value", depth)}
        if self.chance(0.01):
            return self.random.choice(BAD_TYPES)
        return self.random.choice(
            list(V3_TYPES if self.chance(0.3 if self.version >= 3 else 0.02) else V1_TYPES)
        )

    def inline(self, name: str, depth: int) -> Json:
        return {
            f"{name}-id": next(self.ids),
            name: self.kind(depth + 1),
            f"{name}-required": self.chance(0.3),
        }

    def field(self, depth: int = 0) -> Json:
        number = next(self.ids)
        name = "c1" if self.chance(0.02) else f"c{number}"
        field = {"id": number, "name": name, "required": self.chance(0.3), "type": self.kind(depth)}
        if self.chance(0.2):
            field["doc"] = f"column {number} 🧊"
        values = (V1_TYPES | V3_TYPES).get(str(field["type"]), [1])
        for default in ("initial-default", "write-default"):
            if self.chance(0.15 if self.version >= 3 else 0.02):
                field[default] = values[0] if self.chance(0.6) else self.random.choice(values)
        return field

    def schema(self, base: Json | None = None) -> Json:
        """A new schema, or `base` with a column added, dropped, renamed or retyped."""
        fields = copy.deepcopy(base["fields"]) if base else [self.field() for _ in range(3)]
        change = self.random.choice(["add", "add", "drop", "rename", "retype"]) if fields else "add"
        if change == "add":
            fields.insert(self.random.randint(0, len(fields)), self.field())
        elif change == "drop":
            fields.remove(self.random.choice(fields))
        elif change == "rename":
            self.random.choice(fields)["name"] = self.random.choice(["p0", "renamed", "a.b"])
        else:
            self.random.choice(fields)["type"] = self.kind(0)
        schema: Json = {"type": "struct", "schema-id": self.random.randint(0, 9), "fields": fields}
        if self.chance(0.15):
            required = [field["id"] for field in walk(schema) if field["required"]]
            schema["identifier-field-ids"] = [self.random.choice(required or [1])]
        return schema

    def field_count(self) -> int:
        return self.random.choices([0, 1, 2], [1, 6, 2])[0]

    def source(self, schema: Json) -> Json:
        fields = [field for field in walk(schema) if isinstance(field["type"], str) or self.chance(0.2)]
        columns = [field["id"] for field in fields]
        source = self.random.choice(columns) if columns and self.chance(0.97) else 999
        transform = self.random.choice(TRANSFORMS[:3] if self.chance(0.7) else [*TRANSFORMS, "bucket[0]"])
        return {"source-id": source, "transform": transform}

    def spec(self, schema: Json, last_partition_id: int = 999) -> Json:
        first = 1000 if self.chance(0.9 if self.version == 1 else 0.2) else last_partition_id + 1
        fields = []
        for position in range(self.field_count()):
            name = f"p{position}" if self.chance(0.95) else self.random.choice(["", "p0", "c1"])
            fields.append({"name": name, "field-id": first + position, **self.source(schema)})
        if self.chance(0.1):
            for field in fields[self.random.randint(0, 1) :]:
                del field["field-id"]
        return {"spec-id": self.random.randint(0, 9), "fields": fields}

    def sort_order(self, schema: Json) -> Json:
        fields = [
            {
                "direction": self.random.choice(["asc", "desc", "DESC"]),
                "null-order": self.random.choice(["nulls-first", "nulls-last"]),
                **self.source(schema),
            }
            for _ in range(self.field_count())
        ]
        return {"order-id": self.random.randint(1, 9) if fields else 0, "fields": fields}
