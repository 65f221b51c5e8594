"""docs/losing-a-machine.md, run as it is written."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from support import iceberg, required_env
from support.access import Access
from support.backups import on_s3
from support.cluster import upstream
from support.iceberg import ARROW_SCHEMA, rows, values
from support.manual import section, snippets
from support.server import environment

# Where the reader would wait: for a server that was started, and for the lag to come down.
WAIT = """
until curl -sf --noproxy '*' "http://$FLOEBERG_LISTEN/metrics" |
  grep -Eq '^floeberg_(read_only 1|backup_timestamp_seconds [1-9])'; do kill -0 $!; sleep 0.1; done
"""


@on_s3
def test_the_guide_leads_from_no_backup_through_a_lost_machine_to_the_tables(backup, start_server, tmp_path):
    server = start_server(env={"FLOEBERG_ROOT_ACCESS_KEY": None, "FLOEBERG_ROOT_SECRET_KEY": None})
    access = Access(server.url, *(server.data / "root.key").read_text().split())
    catalog, written = iceberg.catalog(access), sorted(["a", os.urandom(100_000).hex()])
    catalog.create_namespace("shop")
    catalog.create_table("shop.orders", ARROW_SCHEMA).append(rows(*written))
    server.stop()
    server.data.rename(tmp_path / "floeberg-data")

    script, store = (
        "".join(snippets(section("losing-a-machine", "Losing a machine, and getting it back"), "sh")),
        upstream(),
    )
    for example, real in [
        ("s3://offsite/lake", backup.url),
        ("https://s3.example.com", store.url),
        ("KEY_ID=...", f"KEY_ID={store.access_key}"),
        ("ACCESS_KEY=...", f"ACCESS_KEY={store.secret_key}"),
        (" &\n", f" &{WAIT}"),
    ]:
        assert example in script
        script = script.replace(example, real)
    path = f"{Path(required_env('FLOEBERG_BIN')).parent}:{os.environ['PATH']}"
    env = environment({"PATH": path, "FLOEBERG_LISTEN": f"127.0.0.1:{server.port}"})
    with (tmp_path / "output").open("w+") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", script], cwd=tmp_path, env=env, stdout=output, stderr=output, process_group=0
        )
        try:
            status, printed = shell.wait(180), (tmp_path / "output").read_text()
            assert status == 0 and "no faults" in printed and "shop.orders" in printed, printed
            table = iceberg.catalog(access).load_table("shop.orders")
            assert values(table) == written
            table.append(rows("after"))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
