"""Random types, partitioning and properties, for a table that its engines are likely to accept."""

from collections.abc import Sequence
from random import Random

from support.random_sql.schema import Columns, Kind, List, Map, Shape, Struct, Term, family
from support.random_sql.statements import Create

NAMES = "abcdefghjklmopq"
PROMOTIONS = {
    "int": "long",
    "float": "double",
    "decimal(9,2)": "decimal(18,2)",
    "decimal(18,2)": "decimal(38,2)",
}
PRIMITIVES = [
    *["int", "float", "string", "decimal(9,2)"] * 2,
    *["boolean", "long", "double", "decimal(18,2)", "date", "timestamp", "timestamptz", "binary", "uuid"],
]
BY_DOZENS = ("truncate[12]", "id")
_BY_TIME = ["year", "month", "day"]
TRANSFORMS = {
    "boolean": [],
    "float": [],
    "double": [],
    "time": ["bucket[2]"],
    "uuid": ["bucket[2]"],
    "fixed": ["bucket[2]"],
    "date": [*_BY_TIME, "bucket[2]"],
    "timestamp": [*_BY_TIME, "hour", "bucket[2]"],
    "timestamptz": [*_BY_TIME, "hour", "bucket[2]"],
    "timestamp_ns": [*_BY_TIME, "hour"],
}
PROPERTIES = {
    "write.parquet.compression-codec": ["snappy", "gzip", "lz4", "uncompressed"],
    "write.metadata.metrics.default": ["none", "counts", "full", "truncate(2)"],
    "write.parquet.page-row-limit": ["2"],
    "write.parquet.bloom-filter-enabled.column.a": ["true"],
    "write.object-storage.enabled": ["true"],
    "write.delete.granularity": ["partition"],
    "write.target-file-size-bytes": ["3000"],
}
MERGE_MANIFESTS = {"commit.manifest-merge.enabled": "true", "commit.manifest.min-count-to-merge": "2"}


def random_kind(rng: Random, version: int, readers: Sequence[str], depth: int = 0) -> Kind:
    def inner() -> Kind:
        return random_kind(rng, version, readers, depth + 1)

    if depth < 2 and rng.random() < 0.25:
        struct = Struct({"a": inner(), "b": inner()})
        nested: list[Kind] = [struct, struct, List(inner()), Map(inner())]
        return rng.choice(nested)
    rare = ["fixed[3]"]
    if "spark" not in readers:
        rare += ["time", "timestamp_ns"] if version >= 3 else ["time"]
    if version >= 3 and depth == 0:
        rare.append("variant")
    return rng.choice(rare if rng.random() < 0.1 else PRIMITIVES)


def random_term(rng: Random, primitives: dict[str, str], writers: Sequence[str]) -> Term:
    # These two cannot write to a table that is partitioned by a field of a struct.
    flat = {"duckdb", "clickhouse"} & set(writers)
    path = rng.choice([path for path in primitives if not (flat and "." in path)])
    if path == "id":
        return rng.choice([("bucket[2]", path), ("bucket[3]", path), BY_DOZENS])
    if primitives[path] == "uuid" and {"clickhouse", "pyiceberg"} & set(writers):
        return "bucket[2]", path
    others = TRANSFORMS.get(family(primitives[path]), ["bucket[2]", "truncate[2]"])
    return rng.choice(["identity", "identity", *others]), path


def random_table(rng: Random, writers: Sequence[str], readers: Sequence[str]) -> Create:
    versions = [2, 2, 2]
    if "duckdb" not in writers and {"spark", "pyiceberg"} & set(writers):
        versions.append(1)
    if {"spark", "duckdb"} & set(writers):
        versions.append(3)
    version = rng.choice(versions)
    columns: Columns = {"id": "long"} | {name: random_kind(rng, version, readers) for name in NAMES[:3]}
    primitives = Shape(version, columns, {}, []).primitives()
    terms = [random_term(rng, primitives, writers) for _ in range(rng.choice([0, 1, 1, 1, 1, 2]))]

    properties = {"format-version": str(version)}
    properties |= {key: rng.choice(values) for key, values in PROPERTIES.items() if rng.random() < 0.12}
    if rng.random() < 0.25:
        properties |= MERGE_MANIFESTS
    # Spark copies on write unless it is told otherwise, and DuckDB refuses a table that tells it to.
    if "spark" in writers:
        properties |= {
            f"write.{it}.mode": "merge-on-read" for it in ("delete", "update", "merge") if rng.random() < 0.7
        }
    return Create(columns, list({path: (transform, path) for transform, path in terms}.values()), properties)
