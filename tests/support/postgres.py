"""Fresh databases on the PostgreSQL server that ./test starts."""

import subprocess
import tempfile
from pathlib import Path

from support import ROOT, required_env, unique


def psql(url: str, sql: str) -> str:
    """Runs one statement and returns its rows, unaligned."""
    done = subprocess.run(["psql", "-XAtq", "-d", url, "-c", sql], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"psql failed on {sql}: {done.stderr}")
    return done.stdout.strip()


def create_database() -> str:
    """Makes an empty database and returns its URL."""
    admin, name = required_env("FLOEBERG_TEST_POSTGRES"), unique("test")
    psql(admin, f"CREATE DATABASE {name}")
    return f"{admin.rpartition('/')[0]}/{name}"


def drop_database(url: str) -> None:
    psql(required_env("FLOEBERG_TEST_POSTGRES"), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


class OwnPostgres:
    """A server for one test, to crash or to configure."""

    def __init__(self) -> None:
        # Not under pytest's folder, which the user that PostgreSQL runs as may not enter.
        self.folder = Path(tempfile.mkdtemp(prefix="floeberg-postgres."))
        self.url = self._script("start")

    def crash(self) -> None:
        self._script("crash")

    def resume(self) -> None:
        self._script("resume")

    def allow_only(self, rule: str) -> None:
        """Restarts with this line of pg_hba.conf."""
        (self.folder / "pg_hba.conf").write_text(rule + "\n")
        self.resume()

    def close(self) -> None:
        self._script("stop")

    def _script(self, verb: str) -> str:
        return subprocess.check_output([ROOT / "scripts/postgres", verb, self.folder], text=True).strip()
