"""Statements and questions in the SQL of DuckDB, Spark and ClickHouse."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from support.random_sql import statements as s
from support.random_sql.filters import Filter
from support.random_sql.schema import Columns, Kind, List, Map, Shape, Struct, Term, family

LINEAGE = ("_row_id", "_last_updated_sequence_number")
# In the answer to `Sql.matches`, this stands in place of a filter's number beside the count of all rows.
COUNT = -1


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def pairs(properties: dict[str, str]) -> str:
    return listed(f"'{key}' = '{value}'" for key, value in properties.items())


class Sql:
    """What the dialects share. `text` gives None for a statement that the engine does not have."""

    # The names of the primitive types that differ from Iceberg's, and None for those that the engine lacks.
    TYPES: ClassVar[dict[str, str | None]]
    # Formats of nested types, and of their values.
    STRUCT, FIELD, LIST, MAP = "", "", "", ""
    STRUCT_OF, FIELD_OF, LIST_OF, MAP_OF, ENTRY_OF = "", "", "", "", ""
    BYTES, RANGE, IS_NAN = "unhex('{}')", "", "isnan({})"
    HAS_LINEAGE = True

    def has(self, kind: Kind) -> bool:
        match kind:
            case Struct(fields):
                return all(map(self.has, fields.values()))
            case List(inner) | Map(inner):
                return self.has(inner)
        return self.TYPES.get(kind, kind) is not None

    def type(self, kind: Kind) -> str:
        match kind:
            case Struct(fields):
                return self.STRUCT.format(
                    listed(self.FIELD.format(n, self.type(k)) for n, k in fields.items())
                )
            case List(element):
                return self.LIST.format(self.type(element))
            case Map(value):
                return self.MAP.format(self.type(value))
        return self.TYPES.get(kind) or kind

    def literal(self, value: Any, kind: Kind) -> str:
        match value, kind:
            case None, _:
                inner = "NULL"
            case _, Struct(fields):
                cells = (self.FIELD_OF.format(n, self.literal(value[n], k)) for n, k in fields.items())
                inner = self.STRUCT_OF.format(listed(cells))
            case _, List(element):
                inner = self.LIST_OF.format(listed(self.literal(it, element) for it in value))
            case _, Map(of):
                entries = (self.ENTRY_OF.format(key, self.literal(it, of)) for key, it in value.items())
                inner = self.MAP_OF.format(listed(entries))
            case _, "binary" | "fixed[3]":
                inner = self.BYTES.format(value)
            case _:
                inner = f"'{value}'"
        return f"CAST({inner} AS {self.type(kind)})"

    def select(self, rows: s.Rows, columns: Columns) -> str:
        def cells(name: str, kind: Kind) -> str:
            if name == "id":
                return "n"
            *first, last = (self.literal(value, kind) for value in rows.values[name])
            cases = " ".join(f"WHEN n % {len(first) + 1} = {at} THEN {it}" for at, it in enumerate(first))
            return f"CASE {cases} ELSE {last} END" if first else last

        source = self.RANGE.format(rows.ids.start, rows.ids.stop)
        return f"SELECT {listed(f'{cells(n, k)} AS {n}' for n, k in columns.items())} FROM {source}"

    def condition(self, where: list[int] | Filter) -> str:
        if not isinstance(where, Filter):
            return f"id IN ({listed(where)})"
        if where.test == "nan":
            return self.IS_NAN.format(where.path)
        if where.value is None:
            return f"{where.path} IS {where.test.upper()}"
        return f"{where.path} {where.test} {self.literal(where.value, where.kind)}"

    def term(self, term: Term) -> str:
        transform, path = term
        width = transform.removeprefix(family(transform)).strip("[]")
        return (
            path if transform == "identity" else f"{family(transform)}({listed(filter(None, (width, path)))})"
        )

    def by(self, terms: list[Term]) -> str:
        return f" PARTITIONED BY ({listed(map(self.term, terms))})" if terms else ""

    def declare(self, columns: Columns) -> str:
        return listed(f"{name} {self.type(kind)}" for name, kind in columns.items())

    def text(self, statement: s.Statement, shape: Shape) -> str | None:
        match statement:
            case s.Insert(rows):
                return f"INSERT INTO $t {self.select(rows, shape.columns)}"
            case s.Delete(where):
                return f"DELETE FROM $t WHERE {self.condition(where)}"
            case s.Update(ids, column, value):
                new = self.literal(value, shape.columns[column])
                return f"UPDATE $t SET {column} = {new} WHERE {self.condition(ids)}"
            case s.Merge(rows):
                changes = listed(f"{name} = b.{name}" for name in rows.values)
                return (
                    f"MERGE INTO $t AS a USING ({self.select(rows, shape.columns)}) AS b ON a.id = b.id "
                    f"WHEN MATCHED THEN UPDATE SET {changes} WHEN NOT MATCHED THEN INSERT *"
                )
            case s.AddColumn(path, kind, None) if self.has(kind):
                return f"ALTER TABLE $t ADD COLUMN {path} {self.type(kind)}"
            case s.DropColumn(path):
                return f"ALTER TABLE $t DROP COLUMN {path}"
            case s.RenameColumn(path, name):
                return f"ALTER TABLE $t RENAME COLUMN {path} TO {name}"
            case s.PromoteColumn(path, kind) if self.has(kind):
                return f"ALTER TABLE $t ALTER COLUMN {path} TYPE {self.type(kind)}"
        return None

    def rows(self, shape: Shape) -> str:
        """A query for every row, with its lineage where there is one."""
        cells = [
            f"CAST({n} AS {self.type('string')}) AS {n}" if k == "variant" else n
            for n, k in shape.columns.items()
        ]
        lineage = LINEAGE if self.HAS_LINEAGE and shape.version >= 3 else ()
        return f"SELECT {listed([*cells, *lineage])} FROM $t"

    def matches(self, filters: Sequence[Filter]) -> str:
        """One query for the count, and for the ids that each filter selects. Each part prunes by itself."""
        parts = [f"SELECT {at}, id FROM $t WHERE {self.condition(it)}" for at, it in enumerate(filters)]
        count = f"SELECT {COUNT} AS question, CAST(count(*) AS {self.type('long')}) AS answer FROM $t"
        return " UNION ALL ".join([count, *parts])


class DuckDbSql(Sql):
    TYPES: ClassVar = {"long": "bigint", "binary": "blob", "fixed[3]": "blob"}
    STRUCT, FIELD, LIST, MAP = "struct({})", "{} {}", "{}[]", "map(string, {})"
    STRUCT_OF, FIELD_OF, LIST_OF, MAP_OF, ENTRY_OF = "{{{}}}", "{}: {}", "[{}]", "MAP {{{}}}", "'{}': {}"
    RANGE = "range({}, {}) AS r(n)"

    def text(self, statement: s.Statement, shape: Shape) -> str | None:
        if shape.version == 1 and isinstance(statement, s.RowChange):
            return None
        match statement:
            case s.Create(columns, terms, properties) if properties["format-version"] != "1":
                return f"CREATE TABLE $t ({self.declare(columns)}){self.by(terms)} WITH ({pairs(properties)})"
            # It could not read the table afterwards, and so could not say which row it meant to keep.
            case s.Update() | s.Merge() if shape.has_other_specs and not shape.partitioning:
                return None
            case s.AddColumn(_, Struct() | List() | Map() | "variant"):
                return None
            case s.AddColumn(path, kind, default) if default is not None:
                value = self.literal(default, kind)
                return f"ALTER TABLE $t ADD COLUMN {path} {self.type(kind)} DEFAULT {value}"
            case s.PromoteColumn(path) if "." in path:
                return None
            case s.Repartition(drop, add):
                terms = [it for name, it in shape.partitioning.items() if name != drop] + (
                    [add] if add else []
                )
                if not terms:
                    return "ALTER TABLE $t RESET PARTITIONED BY"
                return f"ALTER TABLE $t SET PARTITIONED BY ({listed(map(self.term, terms))})"
            case s.Upgrade(version):
                return f"ALTER TABLE $t SET ('format-version' = '{version}')"
        return super().text(statement, shape)


class SparkSql(Sql):
    TYPES: ClassVar = {
        "timestamp": "timestamp_ntz",
        "timestamptz": "timestamp",
        "uuid": "string",
        "fixed[3]": "binary",
        "time": None,
        "timestamp_ns": None,
    }
    STRUCT, FIELD, LIST, MAP = "struct<{}>", "{}: {}", "array<{}>", "map<string, {}>"
    STRUCT_OF, FIELD_OF, LIST_OF = "named_struct({})", "'{}', {}", "array({})"
    MAP_OF, ENTRY_OF = "map({})", "'{}', {}"
    RANGE = "range({}, {}) AS r(n)"

    def text(self, statement: s.Statement, shape: Shape) -> str | None:
        match statement:
            case s.Create(columns, terms, properties):
                return (
                    f"CREATE TABLE $t ({self.declare(columns)}) USING iceberg{self.by(terms)} "
                    f"TBLPROPERTIES ({pairs(properties)})"
                )
            case s.MoveColumnFirst(path):
                return f"ALTER TABLE $t ALTER COLUMN {path} FIRST"
            case s.Repartition(None, add) if add:
                return f"ALTER TABLE $t ADD PARTITION FIELD {self.term(add)}"
            case s.Repartition(drop, None):
                return f"ALTER TABLE $t DROP PARTITION FIELD `{drop}`"
            case s.Repartition(drop, add) if add:
                return f"ALTER TABLE $t REPLACE PARTITION FIELD `{drop}` WITH {self.term(add)}"
            case s.Sort(term, descending, nulls_first):
                how = f"{'DESC' if descending else 'ASC'} NULLS {'FIRST' if nulls_first else 'LAST'}"
                return f"ALTER TABLE $t WRITE ORDERED BY {self.term(term)} {how}"
            case s.Upgrade(version):
                return f"ALTER TABLE $t SET TBLPROPERTIES ('format-version' = '{version}')"
            case s.Rollback(snapshots):
                return f"CALL $catalog.system.rollback_to_snapshot('$t', $back{snapshots})"
            case s.Tidy(procedure):
                options = (
                    "" if procedure == "rewrite_manifests" else ", options => map('rewrite-all', 'true')"
                )
                return f"CALL $catalog.system.{procedure}(table => '$t'{options})"
        return super().text(statement, shape)


class ClickHouseSql(Sql):
    TYPES: ClassVar = {
        "boolean": "Bool",
        "int": "Int32",
        "long": "Int64",
        "float": "Float32",
        "double": "Float64",
        "date": "Date32",
        "time": "Time64(6)",
        "timestamp": "DateTime64(6)",
        "timestamptz": "DateTime64(6, 'UTC')",
        "timestamp_ns": "DateTime64(9)",
        "string": "String",
        "uuid": "UUID",
        "binary": "String",
        "fixed[3]": "FixedString(3)",
        "variant": None,
    }
    STRUCT, FIELD, LIST, MAP = "Tuple({})", "{} {}", "Array({})", "Map(String, {})"
    STRUCT_OF, FIELD_OF, LIST_OF, MAP_OF, ENTRY_OF = "tuple({})", "{1}", "[{}]", "map({})", "'{}', {}"
    RANGE, IS_NAN = "(SELECT toInt64(generate_series) AS n FROM generate_series({}, {} - 1))", "isNaN({})"
    HAS_LINEAGE = False

    def type(self, kind: Kind) -> str:
        return f"Nullable({super().type(kind)})" if isinstance(kind, str) else super().type(kind)

    def literal(self, value: Any, kind: Kind) -> str:
        if value is None and not isinstance(kind, str):
            # A nested value cannot be null here.
            value = dict.fromkeys(kind.fields) if isinstance(kind, Struct) else {}
        return super().literal(value, kind)

    def text(self, statement: s.Statement, shape: Shape) -> str | None:
        match statement:
            case s.Delete() | s.Update() if shape.version != 2:
                return None
            # It would then read both the old row and the new: see `Write.is_misfiled`.
            case s.Update() if shape.has_other_specs:
                return None
            case s.Delete(where):
                return f"ALTER TABLE $t DELETE WHERE {self.condition(where)}"
            case s.Update(ids, column, value):
                new = self.literal(value, shape.columns[column])
                return f"ALTER TABLE $t UPDATE {column} = {new} WHERE {self.condition(ids)}"
            case s.Merge() | s.AddColumn(_, Struct() | List() | Map()):
                return None
            case s.AddColumn(path) | s.DropColumn(path) | s.RenameColumn(path) | s.PromoteColumn(path) if (
                "." in path
            ):
                return None
            case s.PromoteColumn(path, kind):
                return f"ALTER TABLE $t MODIFY COLUMN {path} {self.type(kind)}"
        return super().text(statement, shape)
