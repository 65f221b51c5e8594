"""The README's quick start, on a server that was given no key."""

import subprocess
import sys

from support import ROOT, required_env
from support.server import environment

COMMAND = "python examples/quickstart.py"


def test_the_quick_start_loads_and_queries_a_year_of_flights(start_server):
    assert COMMAND in (ROOT / "README.md").read_text()
    server = start_server(env={"FLOEBERG_ROOT_ACCESS_KEY": None, "FLOEBERG_ROOT_SECRET_KEY": None})
    script = f'eval "$("$0" env --data "$1")" && "$2" {COMMAND.removeprefix("python ")}'
    command = ["bash", "-c", script, required_env("FLOEBERG_BIN"), server.data, sys.executable]

    # The second run replaces the rows of the first.
    for _ in range(2):
        done = subprocess.run(command, cwd=ROOT, env=environment({}), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "PyIceberg wrote 336776 flights" in done.stdout
        printed = " ".join(done.stdout.replace("│", " ").split())
        assert "EWR 120835 15.1 JFK 111279 12.1 LGA 104662 10.3" in printed
