"""The generated pages of docs/reference say what the binary's --help says."""

import subprocess
import sys

from support import ROOT, required_env
from support.server import environment


def test_the_pages_are_current_whatever_the_environment_holds():
    command = [sys.executable, ROOT / "scripts" / "reference", required_env("FLOEBERG_BIN"), "--check"]
    env = environment({"FLOEBERG_DATA": "/private", "FLOEBERG_LISTEN": "127.0.0.1:1"})
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"run `scripts/reference BINARY`:\n{done.stdout}{done.stderr}"
