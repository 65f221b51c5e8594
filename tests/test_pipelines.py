"""Daft, dlt and dbt, from the manual's snippets, beside upkeep. They have an environment of their own."""

import subprocess
from importlib.resources import files

import duckdb
import pytest
import yaml

from support import CACHE, duck, manual
from support.identities import create_user
from support.maintenance import maintain
from support.server import URGENT

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DAFT_ANALYTICS_ENABLED": "0",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
}


@pytest.fixture
def lake(start_server):
    return start_server(env=URGENT)


@pytest.fixture
def run(lake, tmp_path):
    programs = CACHE / "pipelines" / "bin"
    env = lake.access.env() | NO_TELEMETRY | {"HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true"}
    # For root, dlt would keep its state in /var, from one test to the next.
    env["DLT_DATA_DIR"] = str(tmp_path / "dlt")

    def run(program, *arguments):
        done = subprocess.run(
            [programs / program, *arguments], env=env, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def snippet(heading, language="python"):
    [text] = manual.snippets(manual.section("clients", heading), language)
    return text


def rows(access, table):
    with duck.connect(access) as db:
        return db.execute(f"SELECT id, item FROM lake.{table} ORDER BY id").fetchall()


def test_daft_writes_and_reads(lake, run):
    printed = run("python", "-c", snippet("Connecting") + snippet("PyIceberg") + snippet("Daft"))
    assert "{'writer': ['Daft', 'PyIceberg']}" in printed
    lake.run("check", "--deep")


def test_dlt_appends_upserts_and_replaces(lake, run):
    def load(more=""):
        run("python", "-c", snippet("Connecting") + snippet("dlt") + more)

    def then(new, disposition):
        options = "table_name='orders', table_format='iceberg', primary_key='id'"
        return f"pipeline.run({new}, {options}, write_disposition={disposition!r})\n"

    upsert = {"disposition": "merge", "strategy": "upsert"}
    load(then([{"id": 1, "item": "oolong"}, {"id": 2, "item": "salt"}], upsert))
    assert rows(lake.access, "shop.orders") == [(1, "oolong"), (2, "salt")]
    maintain(lake, "shop.orders")
    load(then([{"id": 3, "item": "rice"}], "replace"))
    assert rows(lake.access, "shop.orders") == [(3, "rice")]
    lake.run("check", "--deep")


def test_dbt_rebuilds_a_table_that_stays_granted_and_adds_to_another(lake, run, tmp_path):
    # DuckDB finds its extensions installed, and so downloads none.
    with duckdb.connect(config={"home_directory": str(tmp_path)}) as db:
        for name in ["httpfs", "avro", "aws", "iceberg"]:
            folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
            db.execute(f"INSTALL '{folder}/{name}.duckdb_extension'")
    profile = yaml.safe_load(snippet("dbt", "yaml"))
    profile["lake"]["outputs"]["floeberg"]["config_options"] = {"autoinstall_known_extensions": False}
    (tmp_path / "profiles.yml").write_text(yaml.safe_dump(profile))
    project = {"name": "shop", "profile": "lake", "models": {"+database": "lake"}}
    (tmp_path / "dbt_project.yml").write_text(yaml.safe_dump(project))
    (tmp_path / "models").mkdir()
    for name, kind in ("latest", "table"), ("all_orders", "incremental"):
        model = "{{ config(materialized='%s') }} SELECT {{ var('id') }} AS id, 'tea' AS item"
        (tmp_path / "models" / f"{name}.sql").write_text(model % kind)

    run("dbt", "run", "--vars", "{id: 1}")
    reader = create_user(lake.access)
    lake.run("grant", "read", reader.name, "--table", "shop.latest", "--by-name")
    maintain(lake, "shop.all_orders")
    run("dbt", "run", "--vars", "{id: 2}")
    assert rows(reader.access, "shop.latest") == [(2, "tea")]
    assert rows(lake.access, "shop.all_orders") == [(1, "tea"), (2, "tea")]
    lake.run("check", "--deep")
