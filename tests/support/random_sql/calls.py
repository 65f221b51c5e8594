"""Statements as calls of PyIceberg: their text, and the names that it may use."""

import itertools
import uuid
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import expressions, types
from pyiceberg.catalog import Catalog
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.sorting import NullOrder
from pyiceberg.transforms import parse_transform

from support.random_sql import statements as s
from support.random_sql.filters import Filter
from support.random_sql.schema import Columns, Kind, List, Map, Shape, Struct, Term
from support.random_sql.values import Value, native

PREDICATES: dict[str, Any] = {
    "=": expressions.EqualTo,
    "<>": expressions.NotEqualTo,
    "<": expressions.LessThan,
    "<=": expressions.LessThanOrEqual,
    ">": expressions.GreaterThan,
    ">=": expressions.GreaterThanOrEqual,
    "null": expressions.IsNull,
    "not null": expressions.NotNull,
    "nan": expressions.IsNaN,
}


class PyIcebergCalls:
    """The dialect. In its text, `t` is the table, and the other names are those of `scope`."""

    def text(self, statement: s.Statement, shape: Shape) -> str | None:
        def alter(call: str) -> str:
            return f"t.update_schema().{call}.commit()"

        def of(new: s.Rows) -> str:
            return f"rows(t, {new.ids}, {new.values})"

        # It writes no manifests in format v3.
        if shape.version >= 3 and isinstance(statement, s.RowChange):
            return None
        match statement:
            case s.Create(columns, terms, properties) if properties["format-version"] != "3":
                return f"create(catalog, '$t', {columns}, {terms}, {properties})"
            case s.Insert(new):
                return f"t.append({of(new)})"
            case s.AddFile(new) if not shape.partitioning:
                return f"add_file(t, {of(new)})"
            case s.Merge(new):
                return f"t.overwrite({of(new)}, In('id', {new.ids}))"
            case s.Delete(Filter() as where):
                return f"t.delete(predicate({where}))"
            case s.Delete(ids):
                return f"t.delete(In('id', {ids}))"
            case s.AddColumn(path, kind, None) if kind != "variant":
                return alter(f"add_column({tuple(path.split('.'))}, typed({kind!r}))")
            case s.DropColumn(path):
                return alter(f"delete_column('{path}')")
            case s.RenameColumn(path, name):
                return alter(f"rename_column('{path}', '{name}')")
            case s.PromoteColumn(path, kind):
                return alter(f"update_column('{path}', typed('{kind}'))")
            case s.MoveColumnFirst(path):
                return alter(f"move_first('{path}')")
            case s.Repartition(drop, add):
                removal = f".remove_field('{drop}')" if drop else ""
                addition = f".add_field('{add[1]}', '{add[0]}')" if add else ""
                return f"t.update_spec(){removal}{addition}.commit()"
            case s.Sort((transform, path), descending, nulls_first):
                nulls = "NullOrder.NULLS_FIRST" if nulls_first else "NullOrder.NULLS_LAST"
                order = (
                    f"{'desc' if descending else 'asc'}('{path}', parse_transform('{transform}'), {nulls})"
                )
                return f"t.update_sort_order().{order}.commit()"
            case s.Upgrade(2):
                return "t.transaction().upgrade_table_version(2).commit_transaction()"
            case s.Rollback(snapshots):
                return f"t.manage_snapshots().rollback_to_snapshot($back{snapshots}).commit()"
        return None


def scope() -> dict[str, Any]:
    own = (create, rows, add_file, predicate, typed, Filter, Struct, List, Map)
    return {it.__name__: it for it in (*own, expressions.In, NullOrder, parse_transform)}


def typed(kind: Kind) -> Any:
    """PyIceberg's form of a type. It gives the fields new ids when it takes them."""
    ids = itertools.count(1)

    def convert(kind: Kind) -> Any:
        match kind:
            case Struct(fields):
                return types.StructType(
                    *(types.NestedField(next(ids), n, convert(k)) for n, k in fields.items())
                )
            case List(element):
                return types.ListType(next(ids), convert(element), element_required=False)
            case Map(value):
                return types.MapType(next(ids), types.StringType(), next(ids), convert(value), False)
        return types.IcebergType.model_validate(kind)

    return convert(kind)


def create(
    catalog: Catalog, name: str, columns: Columns, terms: list[Term], properties: dict[str, str]
) -> None:
    schema = Schema(*typed(Struct(columns)).fields)
    transaction = catalog.create_table_transaction(name, schema, properties=properties)
    with transaction, transaction.update_spec() as spec:
        for transform, path in terms:
            spec.add_field(path, transform)


def rows(table: Table, ids: range, values: dict[str, list[Value]]) -> pa.Table:
    kinds = Shape.of(table.metadata.model_dump(mode="json")).columns
    cells = {name: [native(it[id_ % len(it)], kinds[name]) for id_ in ids] for name, it in values.items()}
    schema = table.schema().as_arrow()
    # Arrow builds no extension type, such as a UUID, from Python's objects inside a nested type.
    return pa.table(cells | {"id": list(ids)}, _bare(schema)).cast(schema)


def add_file(table: Table, new: pa.Table) -> None:
    path = f"{table.location()}/data/{uuid.uuid4()}.parquet"
    with table.io.new_output(path).create() as stream:
        pq.write_table(new.cast(_bare(new.schema)), stream)
    table.add_files([path])


def predicate(where: Filter) -> Any:
    operands = [] if where.value is None else [native(where.value, where.kind)]
    return PREDICATES[where.test](where.path, *operands)


def _bare(schema: pa.Schema) -> pa.Schema:
    """Without field ids and extension types."""

    def bare(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(kind):
            return pa.struct([(it.name, bare(it.type)) for it in kind])
        if pa.types.is_map(kind):
            return pa.map_(kind.key_type, bare(kind.item_type))
        if pa.types.is_large_list(kind):
            return pa.large_list(bare(kind.value_type))
        return getattr(kind, "storage_type", kind)

    return pa.schema([(it.name, bare(it.type)) for it in schema])
