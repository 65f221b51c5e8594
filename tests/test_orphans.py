"""What orphan removal spares."""

from support import aws
from support.iceberg import ARROW_SCHEMA, rows, stored_files
from support.maintenance import maintain


def test_hidden_paths_are_spared_as_by_java(server, catalog, s3, namespace):
    t = catalog.create_table(f"{namespace}.t", ARROW_SCHEMA)
    t.update_spec().add_field("id", "bucket[2]", "_shard").commit()
    t.append(rows("a"))
    hidden = [
        "_checkpoints/offsets/0",
        "data/_SUCCESS",
        "data/.staging/x",
        "data/_other=1/x",
        "data/_shard=1/.x.crc",
    ]
    orphans = ["data/x_y.parquet", "data/_shard=1/x.parquet"]
    for key in hidden + orphans:
        s3.put_object(Bucket=aws.split(t.location())[0], Key=key, Body=b"x")
    stored = stored_files(server.access, t)
    maintain(server, f"{namespace}.t", "--only", "orphans", "--older-than", "0s")
    assert stored - stored_files(server.access, t) == {f"{t.location()}/{key}" for key in orphans}
