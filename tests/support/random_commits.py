"""Seeded commits to a given document. Most are valid, and some just miss.

Where that can be known ahead, they avoid the differences from Java in docs/reference/compatibility.md.
"""

import time
from random import Random
from typing import Any

from support import commits
from support.commits import Json, dashed
from support.random_layouts import Layouts

REFS = ["main", "main", "main", "audit", "v1"]
TABLE_PROPERTIES = {
    "owner": ["ana", "é"],
    "format-version": ["1"],
    "write.metadata.previous-versions-max": ["0", "2", "5", "many"],
}
VIEW_PROPERTIES = {
    "comment": ["daily"],
    "replace.drop-dialect.allowed": ["true", "TRUE", "no"],
    "version.history.num-entries": ["0", "1", "3", "many"],
}


def update(action: str, **fields: Any) -> Json:
    return {"action": action} | dashed(fields)


def past_ms() -> int:
    """A writer's time that cannot be taken for the server's."""
    return int(time.time() * 1000) - 10_000


class Commit:
    """What commits to tables and to views share. An instance makes one request."""

    def __init__(self, random: Random, base: Json, version: int) -> None:
        self.random = random
        self.base = base
        self.layouts = Layouts(random, version, base.get("last-column-id", 0))
        self.chance = self.layouts.chance

    def nearly(self, right: int) -> int:
        return right if self.chance(0.93) else right + self.random.choice([-2, 1])

    def known(self, items: str, key: str) -> int:
        """The id of one of the document's items, or now and then of none."""
        ids = [item[key] for item in self.base[items]]
        return int(self.random.choice(ids)) if ids and self.chance(0.9) else 77

    def uuid(self, key: str) -> str:
        return str(self.base[key]).upper() if self.chance(0.97) else "00000000-0000-0000-0000-000000000000"

    def property_updates(self, choices: dict[str, list[str]]) -> list[Json]:
        names = self.random.sample(sorted(choices), self.random.randint(0, 2))
        if self.chance(0.4):
            return [update("remove-properties", removals=names)]
        return [commits.set_properties({name: self.random.choice(choices[name]) for name in names})]


class TableCommit(Commit):
    def __init__(self, random: Random, base: Json, manifest_list: str) -> None:
        super().__init__(random, base, base["format-version"])
        self.manifest_list = manifest_list
        self.schema = next(each for each in base["schemas"] if each["schema-id"] == base["current-schema-id"])
        self.sequence = base.get("last-sequence-number", 0)
        self.next_row_id = base.get("next-row-id", 0)
        self.snapshots = [snapshot["snapshot-id"] for snapshot in base["snapshots"]]

    def request(self) -> Json:
        makers = [self.append] * 4 + [self.move_ref, self.expire, self.statistics, self.keys, self.upgrade]
        makers += [self.evolve_schema, self.evolve_spec, self.evolve_order] * 2
        makers += [lambda: self.property_updates(TABLE_PROPERTIES)]
        updates = [
            each for make in self.random.choices(makers, k=self.random.randint(1, 3)) for each in make()
        ]
        if self.chance(0.1):
            updates.append(self.forget_layout())
        return {"requirements": self.requirements(), "updates": updates}

    def requirements(self) -> list[Json]:
        members = {
            "last-assigned-field-id": "last-column-id",
            "last-assigned-partition-id": "last-partition-id",
            **{name: name for name in ("current-schema-id", "default-spec-id", "default-sort-order-id")},
        }
        name, ref = self.random.choice(sorted(members)), self.random.choice(REFS)
        at = self.base["refs"].get(ref, {}).get("snapshot-id")
        return [
            {"type": "assert-table-uuid", "uuid": self.uuid("table-uuid")},
            {"type": f"assert-{name}", name: self.nearly(self.base[members[name]])},
            commits.assert_ref(ref, at if self.chance(0.95) else self.random.choice([None, 77])),
        ]

    def snapshot_id(self) -> int:
        return int(self.random.choice(self.snapshots)) if self.snapshots and self.chance(0.9) else 77

    def append(self) -> list[Json]:
        version = self.layouts.version
        parent = self.snapshot_id() if self.snapshots and self.chance(0.9) else None
        step = int(self.chance(0.03 if version == 1 else 0.9))
        new, more = self.random.randrange(100, 2**63), dict[str, Any](timestamp_ms=past_ms())
        if version >= 3 and self.chance(0.95):
            rows = self.random.choice([0, 5, 5, 2**53 + 1]) if self.chance(0.97) else -1
            more |= {"first_row_id": self.next_row_id - int(self.chance(0.07)), "added_rows": rows}
            self.next_row_id += rows
        self.sequence += step
        self.snapshots.append(new)
        added = commits.add_snapshot(new, self.sequence, self.manifest_list, parent, **more)
        if self.chance(0.03):
            return [added, added]
        return [added, commits.set_ref(self.random.choice(REFS), new)] if self.chance(0.9) else [added]

    def move_ref(self) -> list[Json]:
        name = self.random.choice(REFS)
        if self.chance(0.25):
            return [update("remove-snapshot-ref", ref_name=name)]
        ref = commits.set_ref(name, self.snapshot_id(), "branch" if self.chance(0.7) else "tag")
        for setting in ("min-snapshots-to-keep", "max-snapshot-age-ms", "max-ref-age-ms"):
            if self.chance(0.2):
                ref[setting] = self.random.choice([0, 1, 1000, None])
        return [ref]

    def expire(self) -> list[Json]:
        ids = [self.snapshot_id() for _ in self.snapshots[:2]]
        return [update("remove-snapshots", snapshot_ids=ids)]

    def statistics(self) -> list[Json]:
        kind, snapshot = self.random.choice(["statistics", "partition-statistics"]), self.snapshot_id()
        if self.chance(0.3):
            return [update(f"remove-{kind}", snapshot_id=snapshot)]
        file = {"snapshot-id": snapshot, "statistics-path": self.manifest_list, "file-size-in-bytes": 9}
        if kind == "statistics":
            blob = {"type": "theta", "snapshot-id": snapshot, "sequence-number": 1, "fields": [1]}
            blob |= {"properties": {"ndv": "4"}} if self.chance(0.5) else {}
            file |= {"file-footer-size-in-bytes": self.random.randint(1, 8), "blob-metadata": [blob]}
        return [{"action": f"set-{kind}", kind: file}]

    def keys(self) -> list[Json]:
        name = self.random.choice(["k1", "k2"])
        if self.chance(0.4):
            return [update("remove-encryption-key", key_id=name)]
        key = {"key-id": name, "encrypted-key-metadata": self.random.choice(["a2V5", "b3RoZXI=", "?"])}
        return [update("add-encryption-key", encryption_key=key | {"encrypted-by-id": "k0"})]

    def upgrade(self) -> list[Json]:
        version = self.layouts.version + self.random.choice([-1, 0, 0, 1])
        if version > 3:
            return [update("assign-uuid", uuid=self.base["table-uuid"])]
        self.layouts.version = max(version, self.layouts.version)
        return [update("upgrade-format-version", format_version=version)]

    def choice_of_id(self, items: str, key: str) -> int:
        return -1 if self.chance(0.7) else self.known(items, key)

    def some_of(self, add: Json, choose: Json) -> list[Json]:
        return self.random.choices([[add, choose], [add], [choose]], [6, 1, 1])[0]

    def evolve_schema(self) -> list[Json]:
        earlier = self.random.choice(self.base["schemas"])
        self.schema = earlier if self.chance(0.15) else self.layouts.schema(self.schema)
        choose = update("set-current-schema", schema_id=self.choice_of_id("schemas", "schema-id"))
        return self.some_of(update("add-schema", schema=self.schema), choose)

    def evolve_spec(self) -> list[Json]:
        spec = self.layouts.spec(self.schema, self.base["last-partition-id"])
        choose = update("set-default-spec", spec_id=self.choice_of_id("partition-specs", "spec-id"))
        return self.some_of(update("add-spec", spec=spec), choose)

    def evolve_order(self) -> list[Json]:
        choose = update("set-default-sort-order", sort_order_id=self.choice_of_id("sort-orders", "order-id"))
        return self.some_of(update("add-sort-order", sort_order=self.layouts.sort_order(self.schema)), choose)

    def forget_layout(self) -> Json:
        if self.chance(0.5):
            return update("remove-schemas", schema_ids=[self.known("schemas", "schema-id")])
        return update("remove-partition-specs", spec_ids=[self.known("partition-specs", "spec-id")])


class ViewCommit(Commit):
    def __init__(self, random: Random, base: Json) -> None:
        super().__init__(random, base, version=3)

    def request(self) -> Json:
        updates = self.replace() if self.chance(0.6) else []
        if self.chance(0.25):
            updates.append(
                update("set-current-view-version", view_version_id=self.known("versions", "version-id"))
            )
        if self.chance(0.3):
            updates += self.property_updates(VIEW_PROPERTIES)
        if self.chance(0.05):
            updates.append(update("upgrade-format-version", format_version=self.random.randint(0, 2)))
        return {
            "requirements": [{"type": "assert-view-uuid", "uuid": self.uuid("view-uuid")}],
            "updates": updates,
        }

    def replace(self) -> list[Json]:
        updates = [update("add-schema", schema=self.layouts.schema())] if self.chance(0.3) else []
        schema_id = -1 if self.chance(0.9 if updates else 0.05) else self.known("schemas", "schema-id")
        dialects = self.random.choices(
            [["spark"], ["spark", "Trino"], ["spark", "SPARK"], ["trino"]], [6, 3, 1, 1]
        )[0]
        version = view_version(
            self.random.randint(1, 9), schema_id, f"SELECT {self.random.randint(1, 12)}", dialects
        )
        updates.append(update("add-view-version", view_version=version))
        return (
            [*updates, update("set-current-view-version", view_version_id=-1)]
            if self.chance(0.9)
            else updates
        )


def view_version(version_id: int, schema_id: int, sql: str, dialects: list[str]) -> Json:
    return {
        "version-id": version_id,
        "schema-id": schema_id,
        "timestamp-ms": past_ms(),
        "summary": {"engine-name": "test"},
        "default-namespace": ["reports"],
        "representations": [{"type": "sql", "sql": sql, "dialect": dialect} for dialect in dialects],
    }


def new_table(random: Random, name: str) -> Json:
    """A `CreateTableRequest`."""
    version = random.choices([1, 2, 3, 9], [6, 6, 6, 1])[0]
    layouts = Layouts(random, version, last_column_id=random.randint(0, 9))
    schema = layouts.schema()
    properties = {"format-version": str(version), "uuid": "reserved", "owner": "ana"}
    if layouts.chance(0.3):
        choices = ["commit.retry.num-retries", "encryption.key-id", "write.metadata.metrics.column.c3"]
        properties[random.choice([*choices, "write.parquet.compression-codec"])] = random.choice(["-1", "4"])
    spec, order = layouts.spec(schema), layouts.sort_order(schema)
    return {
        "name": name,
        "schema": schema,
        "partition-spec": spec,
        "write-order": order,
        "properties": properties,
    }


def damaged(random: Random, value: Any) -> Any:
    """A copy of a JSON value in which one part, at any depth, is missing or awkward."""
    if not (isinstance(value, dict | list) and value) or random.random() < 0.1:
        return random.choice([None, None, -1, 0, 1, 1000, 2**31, -(2**63), 1.0, "", "1", "c1", [], {}, True])
    copy: Any = value.copy()
    place = random.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if random.random() < 0.15:
        del copy[place]
    else:
        copy[place] = damaged(random, copy[place])
    return copy
