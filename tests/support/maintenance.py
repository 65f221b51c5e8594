"""`floeberg maintain`, and what it reports."""

import re
import time
from collections.abc import Callable

from support.server import PATIENCE_SECONDS, Server

CHANGE = re.compile(r"^(\w+) +([a-z ]+): (\d+).* -> (\d+)", re.MULTILINE)


def maintain(server: Server, table: str, *flags: str) -> dict[str, tuple[int, int]]:
    """Runs the command, and gives the counts before and after, such as `{"data files": (5, 1)}`."""
    output = server.run("maintain", table, *flags).stdout
    assert "skipped" not in output, output
    counts: dict[str, tuple[int, int]] = {}
    for _, what, before, after in CHANGE.findall(output):
        counts[what] = (counts.get(what, (int(before),))[0], int(after))
    return counts


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "background maintenance did not get there"
        time.sleep(0.1)
