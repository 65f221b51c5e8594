"""pylance and LanceDB, given a URI and a key."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import lance
import lance_namespace
import lancedb
import numpy as np
import pyarrow as pa
import pytest
from lancedb.index import IvfFlat

from support import aws, unique
from support.lance_api import SCHEMA, new_namespace, properties


@pytest.fixture
def space(server):
    return new_namespace(server.access, unique("ns"))


def points(first, count):
    """Each row's vector is its id, four times."""
    ids = np.arange(first, first + count)
    return pa.table({"id": ids, "vector": pa.FixedSizeListArray.from_arrays(ids.repeat(4).astype("f4"), 4)})


def test_pylance(s3, space):
    table = space.child("t")
    table.write(points(0, 10))
    assert table.write(points(10, 10), "append").count_rows() == 20
    assert table.write(points(100, 300), "overwrite").count_rows() == 300
    table.open().create_index("vector", "IVF_FLAT", num_partitions=2)
    search = table.open().scanner(nearest={"column": "vector", "q": [222.0] * 4, "k": 1})
    assert "ANN" in search.explain_plan() and search.to_table()["id"].to_pylist() == [222]
    assert table.open(version=1).count_rows() == 10

    assert table.open().cleanup_old_versions(timedelta(0), delete_unverified=True).old_versions == 3
    bucket, prefix = aws.split(table.location())
    assert len(aws.keys(s3, bucket, f"{prefix}/data/")) == 1 and table.ids() == list(range(100, 400))

    client = table.client()
    assert client.list_tables(lance_namespace.ListTablesRequest(id=list(space.id))).tables == ["t"]
    client.drop_table(lance_namespace.DropTableRequest(id=list(table.id)))
    with pytest.raises(lance_namespace.TableNotFoundError):
        client.describe_table(lance_namespace.DescribeTableRequest(id=list(table.id)))


def test_lancedb(server, space):
    db, at = lancedb.connect_namespace("rest", properties(server.access)), {"namespace_path": list(space.id)}
    db.create_table("t", points(0, 10), **at).add(points(10, 10))
    assert db.open_table("t", **at).count_rows() == 20
    table = db.create_table("t", points(100, 300), mode="overwrite", **at)
    table.create_index("vector", config=IvfFlat(num_partitions=2))
    assert len(table.list_indices()) == 1 and table.search([222.0] * 4).limit(1).to_list()[0]["id"] == 222
    table.optimize(cleanup_older_than=timedelta(milliseconds=1))
    assert table.list_versions()[0]["version"] > 3 and db.open_table("t", **at).count_rows() == 300
    assert list(db.list_tables(**at).tables) == ["t"]
    db.drop_table("t", **at)
    assert list(db.list_tables(**at).tables) == []


def test_eight_appenders_lose_nothing(space):
    table = space.child("t")
    table.overwrite().raise_for_status()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: table.write([number], "append"), range(24)))
    assert table.ids() == list(range(24))


def test_a_client_outlives_its_first_credentials(start_server):
    table = new_namespace(start_server("--credential-lifetime", "3s").access, "n").child("t")
    table.write([1])
    dataset = table.open()
    time.sleep(3.1)
    assert dataset.to_table()["id"].to_pylist() == [1]
    lance.write_dataset(pa.table({"id": [2]}, SCHEMA), dataset, mode="append")
    assert table.ids() == [1, 2]
