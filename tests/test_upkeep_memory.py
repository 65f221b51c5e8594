"""Tables that are far larger decoded than a thread may hold are compacted. The benchmark shows the memory."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from support import files, iceberg
from support.maintenance import maintain


def compact(server):
    assert maintain(server, "n.t", "--only", "compaction")["data files"] == (2, 1)


@pytest.fixture
def own(start_server):
    server = start_server()
    iceberg.catalog(server.access).create_namespace("n")
    return server


def test_a_small_file_that_repeats_a_large_value(own):
    count, text = 1536, "a long value " * 15_000
    t = iceberg.catalog(own.access).create_table("n.t", iceberg.ARROW_SCHEMA)
    repeated = pa.DictionaryArray.from_arrays(pa.array([0] * count, pa.int32()), [text])
    schema = files.numbered(("id", pa.int64()), ("s", repeated.type))
    rows = pa.table([range(count), repeated], schema)
    body = files.parquet(rows, compression="zstd", store_schema=False, dictionary_pagesize_limit=2**24)
    assert len(body) < 100_000 and count * len(text) > 256 * 2**20
    files.append_file(t, body, count)
    t.append(iceberg.rows(text, first_id=count))

    compact(own)
    (file,) = files.live_files(t)
    keys = []
    for batch in files.open_parquet(t, file.file_path).iter_batches(64):
        assert pc.all(pc.equal(batch["s"], text), skip_nulls=False).as_py()
        keys += batch["id"].to_pylist()
    assert sorted(keys) == list(range(count + 1))


def test_thousands_of_columns(own):
    schema = files.numbered(*((f"c{at}", pa.int64()) for at in range(3000)))
    rows = pa.table([range(at, at + 300) for at in range(len(schema))], schema)
    t = iceberg.catalog(own.access).create_table("n.t", pa.schema(it.remove_metadata() for it in schema))
    body = files.parquet(rows, compression="zstd")
    for _ in range(2):
        files.append_file(t, body, len(rows))

    compact(own)
    (file,) = files.live_files(t)
    assert files.open_parquet(t, file.file_path).read().equals(pa.concat_tables([rows, rows]))
