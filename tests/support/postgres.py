"""Fresh databases on the PostgreSQL server that ./test starts."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from support import ROOT, eventually, free_ports, required_env, unique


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


def is_leased(url: str) -> bool:
    """Whether a node holds reclaim or a webhook, or did when it died."""
    return psql(url, "SELECT count(*) FROM leases WHERE held_until > 0") != "0"


class OwnPostgres:
    """A server for one test, to crash or to configure. With `primary`, its synchronous standby."""

    def __init__(self, primary: "OwnPostgres | None" = None) -> None:
        # Not under pytest's folder, which the user that PostgreSQL runs as may not enter.
        self.folder = Path(tempfile.mkdtemp(prefix="floeberg-postgres."))
        self.url: str = self._script("follow", primary.url) if primary else self._script("start")
        self.port = port_of(self.url)
        self._frozen: list[int] = []
        if primary:
            primary.set("synchronous_standby_names", "*")
            eventually(lambda: psql(primary.url, "SELECT sync_state FROM pg_stat_replication") == "sync")

    def set(self, name: str, value: str) -> None:
        psql(self.url, f"ALTER SYSTEM SET {name} = '{value}'")
        psql(self.url, "SELECT pg_reload_conf()")
        eventually(lambda: psql(self.url, f"SHOW {name}") == value)

    def promote(self) -> None:
        assert psql(self.url, "SELECT pg_promote()") == "t"

    def freeze(self) -> None:
        """Stops every process of the server where it is. Its connections stay open, and say nothing."""
        os.kill(self.processes()[0], signal.SIGSTOP)
        self._frozen = self.processes()
        self._signal(signal.SIGSTOP)

    def processes(self) -> list[int]:
        """The postmaster, and then its children."""
        first = (self.folder / "postmaster.pid").read_text().split()[0]
        return [int(first), *map(int, subprocess.check_output(["pgrep", "--parent", first]).split())]

    def _signal(self, how: signal.Signals) -> None:
        for process in self._frozen:
            with suppress(ProcessLookupError):
                os.kill(process, how)

    def crash(self) -> None:
        self._script("crash")

    def resume(self) -> None:
        self._script("resume")

    def allow_only(self, rule: str) -> None:
        """Restarts with this line of pg_hba.conf."""
        (self.folder / "pg_hba.conf").write_text(rule + "\n")
        self.resume()

    def close(self) -> None:
        self._signal(signal.SIGCONT)
        self._script("stop")

    def _script(self, verb: str, *more: str) -> str:
        command: list[str | Path] = [ROOT / "scripts/postgres", verb, self.folder, *more]
        return subprocess.check_output(command, text=True).strip()


def port_of(url: str) -> int:
    return urlsplit(url).port or 5432


def at_port(url: str, port: int) -> str:
    return url.replace(f":{port_of(url)}/", f":{port}/")


class PgBouncer:
    """In transaction mode, with so few connections to `url` that clients keep changing them."""

    def __init__(self, url: str) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="floeberg-pgbouncer."))
        [port] = free_ports(1)
        self.url = at_port(url, port)
        (self.folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={port_of(url)} user=floeberg\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 6\nserver_round_robin = 1\n"
        )
        self.folder.chmod(0o755)
        # It refuses to run as root.
        user = ["--user", "postgres"] if os.geteuid() == 0 else []
        self._process = subprocess.Popen(["/usr/sbin/pgbouncer", "--quiet", *user, str(self.folder / "ini")])
        eventually(lambda: subprocess.run(["pg_isready", "-q", "-d", self.url]).returncode == 0)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.folder)
