"""Fixtures for the end-to-end tests. See docs/contributing.md."""

import os
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pytest
from duckdb import DuckDBPyConnection
from playwright.sync_api import Browser
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import Table

from support import aws, duck, iceberg, postgres, unique
from support.backups import Backup
from support.clickhouse import ClickHouse
from support.cluster import Cluster, new_key
from support.console import Console, chromium
from support.java import Reference
from support.lake import Lake
from support.proxy import Proxy
from support.rest import Rest, RestTable
from support.server import Server
from support.spark import Spark
from support.table_bucket import TableBucket
from support.trino import Trino

# The tests must never find a developer's own cloud account, nor ask a metadata service for one.
for _name in [name for name in os.environ if name.startswith(("AWS_", "PYICEBERG_"))]:
    del os.environ[_name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    NO_PROXY="127.0.0.1,localhost",
    SPARK_LOCAL_IP="127.0.0.1",
    POLARS_ICEBERG_PLANNER="pyiceberg",
    PYSPARK_PYTHON=sys.executable,
)

LOG_TAIL = 8000

# The servers that the running test may have used, each with where its log stood when the test began.
_log_offsets: dict[Server, int] = {}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Sends every test that uses Spark or Trino to one worker, so that one JVM of each serves them all."""
    for item in items:
        if {"spark", "trino"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.xdist_group("spark"))
        elif "browser" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.xdist_group("browser"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup() -> None:
    for server in _log_offsets:
        _log_offsets[server] = server.log_file.stat().st_size


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Shows, beside a failure, what the servers logged during that test."""
    report = yield
    if report.failed:
        for server, offset in _log_offsets.items():
            if log := server.log(offset):
                report.sections.append((f"log of {server.url}", log[-LOG_TAIL:]))
    return report


def _servers(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Server]]:
    def finish(server: Server) -> None:
        del _log_offsets[server]
        if server.running:
            server.kill()
        assert "panicked at" not in server.log(), server.log()[-LOG_TAIL:]

    def start(*flags: str, backend: str = "sqlite", started: bool = True, **options: Any) -> Server:
        if backend != "sqlite":
            assert backend == "postgres", f"no backend {backend}"
            options["database"] = postgres.create_database()
            cleanup.callback(postgres.drop_database, options["database"])
        server = Server(tmp_path_factory.mktemp("server"), flags, **options)
        _log_offsets[server] = 0
        cleanup.callback(finish, server)
        return server.start() if started else server

    with ExitStack() as cleanup:
        yield start


@pytest.fixture
def start_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Server]]:
    """`start_server(*flags, backend="sqlite", **options of Server)`: a server for this test alone."""
    yield from _servers(tmp_path_factory)


@pytest.fixture(scope="session")
def start_shared_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Server]]:
    """As `start_server`, for fixtures that outlive one test."""
    yield from _servers(tmp_path_factory)


@pytest.fixture(params=["sqlite", "postgres"])
def backend(request: pytest.FixtureRequest) -> str:
    """Runs a test once for each store: pass it to `start_server`."""
    return str(request.param)


@pytest.fixture
def cluster(start_server: Callable[..., Server], tmp_path: Path) -> Iterator[Cluster]:
    """An empty database and an empty prefix on S3: `cluster.node(*flags)` starts a server on them."""
    database = postgres.create_database()
    yield Cluster(database, new_key(tmp_path / "master.key"), start_server)
    postgres.drop_database(database)


@pytest.fixture(params=["folder", "s3"])
def backup(request: pytest.FixtureRequest, start_server: Callable[..., Server], tmp_path: Path) -> Backup:
    """An empty backup location, once of each kind: `backup.serve(*flags)` starts a server on it."""
    return Backup(request.param, tmp_path, new_key(tmp_path / "backup.key"), start_server)


@pytest.fixture(scope="session")
def server(start_shared_server: Callable[..., Server]) -> Server:
    """The server with default settings that most tests share. Never stop it."""
    return start_shared_server()


@pytest.fixture
def proxy(server: Server) -> Iterator[Proxy]:
    """A fault proxy in front of `server`. Clients reach it with `server.access.at(proxy.url)`."""
    with closing(Proxy(server.port)) as running:
        yield running


@pytest.fixture
def rest(server: Server) -> Iterator[Rest]:
    client = Rest(server.access)
    with client.session:
        yield client


@pytest.fixture
def namespace(rest: Rest) -> str:
    """A new, empty namespace."""
    name = unique("ns")
    rest.create_namespace(name)
    return name


@pytest.fixture
def table(rest: Rest, namespace: str) -> RestTable:
    """The empty table `t` (`id` long, `s` string) in `namespace`."""
    return rest.create_table(namespace)


@pytest.fixture
def table_bucket(server: Server) -> TableBucket:
    """A new table bucket with one empty namespace, and boto3 for `s3tables` and Glue."""
    return TableBucket.create(server.access)


@pytest.fixture
def s3(server: Server) -> Any:
    """boto3 with the root key."""
    return aws.client(server.access)


@pytest.fixture
def catalog(server: Server) -> RestCatalog:
    """PyIceberg."""
    return iceberg.catalog(server.access)


@pytest.fixture
def duckdb(server: Server) -> Iterator[DuckDBPyConnection]:
    """DuckDB, with the catalog attached as `lake`."""
    with duck.connect(server.access) as db:
        yield db


@pytest.fixture
def clickhouse(server: Server) -> Iterator[ClickHouse]:
    with closing(ClickHouse(server.access)) as session:
        yield session


@pytest.fixture(scope="session")
def spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Spark]:
    """The one Spark session. It has no catalog until `spark.add_catalog(access)`."""
    shared = Spark(tmp_path_factory.mktemp("spark"))
    yield shared
    shared.session.stop()


@pytest.fixture(scope="session")
def trino(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Trino]:
    """The one Trino. It has no catalog until `trino.add_catalog(access)`."""
    with closing(Trino(tmp_path_factory.mktemp("trino"))) as shared:
        yield shared


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as running:
        yield running


@pytest.fixture
def open_console(browser: Browser) -> Iterator[Callable[..., Console]]:
    """`open_console(url, **options of the context)`: a person of their own, who has not signed in yet."""
    opened: list[Console] = []

    def start(url: str, **options: Any) -> Console:
        usual: dict[str, Any] = {
            "permissions": ["clipboard-read", "clipboard-write"],
            "ignore_https_errors": True,
        }
        opened.append(Console(browser.new_context(**usual | options).new_page(), url))
        return opened[-1]

    yield start
    for it in opened:
        it.page.context.close()
    assert [fault for it in opened for fault in it.faults] == []


@pytest.fixture
def console(open_console: Callable[..., Console], server: Server) -> Console:
    return open_console(server.url)


@pytest.fixture
def orders(catalog: RestCatalog, namespace: str) -> Table:
    """The table `orders` in `namespace`, with five rows in two files."""
    table: Table = catalog.create_table((namespace, "orders"), iceberg.ARROW_SCHEMA)
    table.append(iceberg.rows("a", "b"))
    table.append(iceberg.rows("c", "d", "e", first_id=2))
    return table


@pytest.fixture
def lake(
    server: Server,
    namespace: str,
    spark: Spark,
    duckdb: DuckDBPyConnection,
    catalog: RestCatalog,
    clickhouse: ClickHouse,
) -> Lake:
    """The name `t` in `namespace`, in all four engines. The test creates the table."""
    return Lake(server, namespace, spark, duckdb, catalog, clickhouse)


@pytest.fixture(scope="session")
def reference() -> Iterator[Reference]:
    """Apache's Java library, as the judge of requests and documents."""
    with closing(Reference()) as running:
        yield running
