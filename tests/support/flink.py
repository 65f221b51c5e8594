"""Flink, in a process of its own. See tests/flink."""

import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from support import ROOT, java, unique
from support.access import Access

PROJECT = ROOT / "tests" / "flink"
OPENS = [f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in ("util", "lang", "nio")]
PATIENCE_SECONDS = 300


def _command(main_class: str, *arguments: str) -> list[str]:
    return java.command(main_class, *arguments, project=PROJECT, options=["-Xmx1g", *OPENS])


def sql(access: Access, script: str) -> list[str]:
    """Runs statements that are written as in the manual. Returns the queries' rows as Flink prints them."""
    script = script.replace("http://127.0.0.1:8181", access.url).replace("KEY:SECRET", access.credential)
    command = _command("floeberg.Statements", *filter(None, map(str.strip, script.split(";"))))
    env = os.environ | {"AWS_ENDPOINT_URL": access.url}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


class Flink:
    """Runs one job at a time."""

    def __init__(self, access: Access) -> None:
        settings = {
            "CATALOG_URI": access.uri,
            "CATALOG_TOKEN_URI": access.token_uri,
            "CATALOG_CREDENTIAL": access.credential,
            "AWS_REGION": access.region,
            "AWS_ENDPOINT_URL": access.url,
        }
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            _command("floeberg.Upserts"), stdin=pipe, stdout=pipe, env=os.environ | settings, text=True
        )

    def ask(self, *words: str | Path) -> None:
        assert self._process.stdin and self._process.stdout
        print(*words, sep="\t", file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer == "ok\n", answer

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


class UpsertJob:
    """Upserts rows into a table of `id` and `s`, through `FlinkSink` or `IcebergSink`."""

    def __init__(self, flink: Flink, sink: str, table: str, home: Path) -> None:
        self._flink, self._sink, self._table, self._home = flink, sink, table, home
        (home / "input").mkdir()

    def start(self, checkpoint: Path | None = None) -> None:
        self._flink.ask("start", self._sink, self._table, self._home, *([checkpoint] if checkpoint else []))

    def cancel(self) -> None:
        self._flink.ask("cancel")

    def feed(self, rows: dict[int, str]) -> None:
        whole = self._home / unique("rows")
        whole.write_text("".join(f"{key},{text}\n" for key, text in rows.items()))
        whole.rename(self._home / "input" / whole.name)

    def checkpoint(self, job_id: str, number: str) -> Path:
        return self._home / "checkpoints" / job_id / f"chk-{number}"

    def run_until(self, holds: Callable[[], object]) -> None:
        """Fails with the job's own error, if it has one."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not holds():
            self._flink.ask("check")
            assert time.monotonic() < deadline, "the job did not get there"
            time.sleep(0.2)
