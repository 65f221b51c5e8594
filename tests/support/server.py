"""The real `floeberg` binary, run as a child process on loopback."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from support import required_env
from support.access import Access

ROOT_ACCESS_KEY = "FLOEBERGTESTROOT0001"
ROOT_SECRET_KEY = "a-secret-that-only-these-tests-ever-use0"
READY = re.compile(r"Floeberg is serving at (\S+:(\d+))\s")
PATIENCE_SECONDS = 60

# A value of None removes the variable.
Env = Mapping[str, str | None]
# For a server that does urgent maintenance, as users' servers do.
URGENT: Env = {"FLOEBERG_MAINTENANCE_URGENT_DELAY": None}


def environment(changes: Env) -> dict[str, str]:
    """This process's variables with `changes`, and without any that Floeberg would take for a setting."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FLOEBERG_")}
    return {name: value for name, value in {**inherited, **changes}.items() if value is not None}


def floeberg(
    *args: str | Path, env: Env | None = None, check: bool = True
) -> subprocess.CompletedProcess[str]:
    """Runs the binary to its end and captures what it prints."""
    done = subprocess.run(
        [required_env("FLOEBERG_BIN"), *args],
        env=environment(env or {}),
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE_SECONDS,
    )
    if check and done.returncode:
        raise AssertionError(f"floeberg {args} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


class Server:
    """One server, kept under `home`. Every start after the first uses the same port and data.

    `flags`, `env` and `wrapper` (a command to run under, such as strace) may change between starts.
    """

    def __init__(
        self,
        home: Path,
        flags: Sequence[str] = (),
        *,
        database: str | None = None,
        env: Env | None = None,
        wrapper: Sequence[str] = (),
    ) -> None:
        self.data = home / "data"
        self.log_file = home / "server.log"
        self.flags = list(flags)
        self.database = database
        self.env: dict[str, str | None] = {
            "FLOEBERG_ROOT_ACCESS_KEY": ROOT_ACCESS_KEY,
            "FLOEBERG_ROOT_SECRET_KEY": ROOT_SECRET_KEY,
            # Most tests count files and snapshots, so they say themselves when maintenance runs.
            "FLOEBERG_MAINTENANCE_URGENT_DELAY": "1h",
            **(env or {}),
        }
        self.wrapper = list(wrapper)
        self.port = 0
        self.url = ""
        self._process: subprocess.Popen[bytes] | None = None
        home.mkdir(parents=True, exist_ok=True)
        self.log_file.touch()

    @property
    def access(self) -> Access:
        """The address and the root key."""
        return Access(self.url, ROOT_ACCESS_KEY, ROOT_SECRET_KEY)

    @property
    def process(self) -> subprocess.Popen[bytes]:
        assert self._process, "the server was never started"
        return self._process

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def log(self, offset: int = 0) -> str:
        """Standard output and error of every start, from byte `offset`."""
        with self.log_file.open("rb") as log:
            log.seek(offset)
            return log.read().decode(errors="replace")

    def start(self) -> "Server":
        """Starts the server and waits until it says that it is ready."""
        assert not self.running, "the server is already running"
        command = [*self.wrapper, required_env("FLOEBERG_BIN"), "serve", "--data", str(self.data)]
        command += ["--listen", f"127.0.0.1:{self.port}", *self.flags]
        if self.database:
            command += ["--database", self.database]
        offset = self.log_file.stat().st_size
        with self.log_file.open("ab") as log:
            # In a process group of its own, so that a signal reaches the server under a wrapper too.
            self._process = subprocess.Popen(
                command,
                env=environment(self.env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (ready := READY.search(self.log(offset))):
            if not self.running or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the server did not start:\n{self.log(offset)}")
            time.sleep(0.01)
        self.url, self.port = ready[1], int(ready[2])
        return self

    def stop(self) -> int:
        """Sends SIGTERM and returns the exit status."""
        return self._end(signal.SIGTERM)

    def kill(self) -> None:
        """`kill -9`."""
        self._end(signal.SIGKILL)

    def restart(self) -> "Server":
        """Stops the server, if it runs, and starts it again."""
        self.stop()
        return self.start()

    def run(self, *args: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Runs a `floeberg` subcommand as a client of this server."""
        return floeberg(*args, env=self.access.env(), check=check)

    def _end(self, how: signal.Signals) -> int:
        if self.running:
            os.killpg(self.process.pid, how)
        return self.process.wait(PATIENCE_SECONDS)
