"""Runs the snippets of the manual as a reader would: one after another, in one shell."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from support import ROOT, manual, required_env
from support.access import Access
from support.server import Env, Server, environment

NO_KEY: Env = {"FLOEBERG_ROOT_ACCESS_KEY": None, "FLOEBERG_ROOT_SECRET_KEY": None}
DUCKDB = """
import os, sys
from support import access, duck
names = "AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"
for row in duck.connect(access.Access(*map(os.getenv, names))).execute(sys.stdin.read()).fetchall():
    print(*row)
"""
# The command that takes a snippet on its standard input, by the engine that the snippet's first line names.
ENGINES = {
    "boto3": sys.executable,
    "PyIceberg": sys.executable,
    "DuckDB": f"eval \"$(floeberg env)\"; PYTHONPATH={ROOT / 'tests'} {sys.executable} -c '{DUCKDB}'",
    "PostgreSQL": 'psql -Xq -v ON_ERROR_STOP=1 "$SHOP"',
}


def root_access(server: Server) -> Access:
    """The key of a server that was started with `NO_KEY`."""
    key, secret = (server.data / "root.key").read_text().split()
    return Access(server.url, key, secret)


def script(text: str) -> str:
    """All snippets of some Markdown, in their order, as one script for bash."""

    def typed(language: str, code: str) -> str:
        if language == "sh":
            return code
        engine = re.match(r"(?:#|--) (\w+)", code)
        assert engine, f"this snippet does not name its engine:\n{code}"
        return f"({ENGINES[engine[1]]}) <<'SNIPPET'\n{code}SNIPPET\n"

    return "".join(typed(*block) for block in manual.blocks(text))


class Shell:
    """Works in `folder`. Servers that a script leaves in the background run until `close`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._shells: list[subprocess.Popen[bytes]] = []

    def sit_beside(self, server: Server) -> None:
        """As if the server had been started in this folder."""
        (self.folder / "floeberg-data").symlink_to(server.data)

    def run(self, commands: str, examples: Mapping[str, str] | None = None, env: Env | None = None) -> str:
        """Gives all that was printed, with single spaces. `examples` maps placeholders to real values."""
        for example, real in (examples or {}).items():
            assert example in commands
            commands = commands.replace(example, real)
        path = f"{Path(required_env('FLOEBERG_BIN')).parent}:{os.environ['PATH']}"
        output = self.folder / f"output-{len(self._shells)}"
        with output.open("wb") as file:
            shell = subprocess.Popen(
                ["bash", "-ec", commands],
                cwd=self.folder,
                env=environment({"PATH": path, "no_proxy": "*", **(env or {})}),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                process_group=0,
            )
        self._shells.append(shell)
        status, printed = shell.wait(180), output.read_text()
        assert status == 0 and "panicked at" not in printed, printed
        return " ".join(printed.split())

    def close(self) -> None:
        for shell in self._shells:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
