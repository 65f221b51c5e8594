"""`floeberg usage`, and the metrics of tables."""

import json
import os
import time

import pytest
import requests

from support.copies import Site
from support.identities import READ, allow, create_account, create_user, in_namespace
from support.maintenance import maintain
from support.rest import Rest, error
from support.server import floeberg

MB = 1_000_000
PARTS = ["current-bytes", "history-bytes", "trash-bytes", "dropped-bytes"]


def megabytes(entry):
    return [round(entry[part] / MB) for part in [*PARTS, "shared-bytes"]]


def fill(site, table):
    """Adds about 8 MB."""
    site.sql(f"INSERT INTO lake.{table} SELECT range, md5(random()::VARCHAR) FROM range(1000, 221000)")


def test_each_byte_counts_once_and_the_total_is_that_of_the_disk(start_server, backend):
    site = Site(start_server(backend=backend))
    fill(site, "n.t")
    size = round(site.usage()["n.t"]["current-bytes"] / MB)
    site.run("table", "clone", "n.t", "dev.c")
    site.run("table", "clone", "n.t", "dev.old")
    site.run("table", "drop", "dev.old")
    table = site.rest.table("n")
    table.put("loose", os.urandom(3 * MB))
    table.put("deleted", os.urandom(2 * MB))
    table.s3.delete_object(Bucket=table.bucket, Key="deleted")
    site.rest.create_table("dev", "gone").put("f", os.urandom(4 * MB))
    site.run("table", "drop", "dev.gone")
    assert size >= 4 and {name: megabytes(entry) for name, entry in site.usage().items()} == {
        "n.t": [size, 3, 2, 0, 0],
        "dev.c": [0, 0, 0, 0, size],
        "dev.old": [0, 0, 0, 0, size],
        "dev.gone": [0, 0, 0, 4, 0],
    }

    site.run("table", "rollback", "n.t", "--to", site.snapshots("n.t")[0])
    assert (megabytes(site.usage()["n.t"]), megabytes(site.usage()["dev.c"])) == (
        [0, 3, 2, 0, size],
        [size, 0, 0, 0, 0],
    )
    site.run("table", "purge", "dev.gone", "--yes")
    usage = site.json("usage")
    (bucket,) = usage["buckets"]
    assert usage["total-bytes"] == bucket["total-bytes"] == sum(bucket[part] for part in PARTS)
    assert bucket["total-bytes"] == sum(space["total-bytes"] for space in bucket["namespaces"])
    assert round(usage["server"]["unreclaimed-bytes"] / MB) == 4
    on_disk = sum(path.stat().st_size for path in site.server.data.rglob("*") if path.is_file())
    counted = usage["server"]["total-bytes"] - (
        usage["server"]["catalog-bytes"] if backend == "postgres" else 0
    )
    assert counted == pytest.approx(on_disk, rel=0.1)
    lines = [line.split()[0] for line in site.run("usage").splitlines()]
    assert lines == ["NAME", "warehouse", "dev", "c", "old", "n", "t", "All", "Waiting", "The", "The"]


def test_a_caller_is_shown_only_what_it_may_read(start_server):
    site = Site(start_server())
    site.run("table", "clone", "n.t", "dev.c")
    reader = create_user(site.server.access, allow(READ, Condition=in_namespace("dev"))).access
    usage = json.loads(floeberg("usage", "--json", env=reader.env()).stdout)
    (space,) = usage["buckets"][0]["namespaces"]
    assert (space["namespace"], space["shared-bytes"], usage["server"]) == (["dev"], 0, None)
    _, foreigner = create_account(site.server)
    assert json.loads(floeberg("usage", "--json", env=foreigner.env()).stdout)["buckets"] == []
    assert "does not exist" in site.refusal("usage", "--bucket", "none")


def samples(access):
    reply = Rest(access).get("/floeberg/v1/metrics")
    assert reply.headers["content-type"].startswith("application/openmetrics-text") and reply.text.endswith(
        "# EOF\n"
    )
    lines = (line.rsplit(" ", 1) for line in reply.text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("floeberg_table_"): int(value) for name, value in lines}


def test_table_metrics_give_the_last_real_write_to_those_who_may_read(start_server, backend, tmp_path):
    (config := tmp_path / "floeberg.toml").write_text("table-metrics = true\n")
    site = Site(start_server("--config", str(config), backend=backend))
    for _ in range(5):
        site.sql("INSERT INTO lake.n.t VALUES (100, 'x')")
    site.rest.create_table("dev", 'say "hi" \\')
    labels = '{account="000000000000",region="us-east-1",bucket="warehouse",namespace="%s",table="%s"}'
    own, written = labels % ("n", "t"), site.metadata("n.t")["snapshots"][-1]["timestamp-ms"] // 1000
    before = samples(site.server.access)
    assert (before[f"data_files{own}"], before[f"delete_files{own}"], before[f"snapshots{own}"]) == (6, 1, 7)
    assert before[f"last_write_timestamp_seconds{own}"] == written and before[f"size_bytes{own}"] > 1000

    time.sleep(1.1)
    site.run("table", "set", "n.t", "team=sales")
    maintain(site.server, "n.t")
    after = samples(site.server.access)
    assert (after[f"last_write_timestamp_seconds{own}"], after[f"data_files{own}"]) == (written, 1)

    reader = create_user(site.server.access, allow(READ, Condition=in_namespace("dev"))).access
    assert {name[name.index("{") :] for name in samples(reader)} == {labels % ("dev", r"say \"hi\" \\")}
    assert requests.get(f"{site.server.url}/floeberg/v1/metrics", timeout=60).status_code == 401
    assert "floeberg_table_" not in requests.get(f"{site.server.url}/metrics", timeout=60).text


def test_table_metrics_are_off_unless_asked_for(rest):
    assert "--table-metrics" in error(rest.get("/floeberg/v1/metrics"), 404)
