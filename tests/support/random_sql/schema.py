"""A table's columns and partitioning, read from its document without any engine."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from support.commits import Json


@dataclass(frozen=True)
class Struct:
    fields: dict[str, "Kind"]


@dataclass(frozen=True)
class List:
    element: "Kind"


@dataclass(frozen=True)
class Map:
    """Its keys are strings."""

    value: "Kind"


# A primitive type is its name in Iceberg, such as `decimal(9,2)`.
Kind = str | Struct | List | Map
Columns = dict[str, Kind]
# A transform as Iceberg writes it, such as `bucket[2]`, and the path of its source.
Term = tuple[str, str]


def family(primitive: str) -> str:
    """The name of a type or a transform, without its parameters."""
    return primitive.partition("(")[0].partition("[")[0]


def paths(columns: Columns, prefix: str = "") -> Iterator[tuple[str, Kind]]:
    """The columns, and the fields of the structs among them, such as `c1.x`."""
    for name, kind in columns.items():
        yield prefix + name, kind
        if isinstance(kind, Struct):
            yield from paths(kind.fields, f"{prefix}{name}.")


@dataclass(frozen=True)
class Shape:
    """What a table is now. `history` has the current snapshot, then those of its ancestors that are kept."""

    version: int
    columns: Columns
    partitioning: dict[str, Term]
    history: list[int]
    has_other_specs: bool = False

    @staticmethod
    def of(metadata: Json) -> "Shape":
        schema = next(it for it in metadata["schemas"] if it["schema-id"] == metadata["current-schema-id"])
        spec = next(it for it in metadata["partition-specs"] if it["spec-id"] == metadata["default-spec-id"])
        sources = dict(_paths_by_id(schema))
        partitioning = {
            it["name"]: (it["transform"], sources[it["source-id"]])
            for it in spec["fields"]
            if it["transform"] != "void" and it["source-id"] in sources
        }
        parents = {it["snapshot-id"]: it.get("parent-snapshot-id") for it in metadata.get("snapshots", [])}
        history, snapshot = [], metadata.get("current-snapshot-id", -1)
        while snapshot in parents:
            history.append(snapshot)
            snapshot = parents[snapshot]
        has_other_specs = len(metadata["partition-specs"]) > 1
        return Shape(metadata["format-version"], _columns(schema), partitioning, history, has_other_specs)

    def primitives(self) -> dict[str, str]:
        """The paths that a filter, a partition or a sort order can use, and their types."""
        return {path: it for path, it in paths(self.columns) if isinstance(it, str) and it != "variant"}


def _columns(struct: Json) -> Columns:
    return {field["name"]: _kind(field["type"]) for field in struct["fields"]}


def _kind(written: Any) -> Kind:
    if isinstance(written, str):
        return written.replace(" ", "")
    if written["type"] == "struct":
        return Struct(_columns(written))
    return List(_kind(written["element"])) if written["type"] == "list" else Map(_kind(written["value"]))


def _paths_by_id(struct: Json, prefix: str = "") -> Iterator[tuple[int, str]]:
    for field in struct["fields"]:
        yield field["id"], prefix + field["name"]
        if isinstance(field["type"], dict) and "fields" in field["type"]:
            yield from _paths_by_id(field["type"], f"{prefix}{field['name']}.")
