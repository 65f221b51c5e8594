"""`floeberg maintain`, and what it reports."""

import re

from support.server import Server

CHANGE = re.compile(r"^(\w+) +([a-z ]+): (\d+).* -> (\d+)", re.MULTILINE)


def maintain(server: Server, table: str, *flags: str) -> dict[str, tuple[int, int]]:
    """Runs the command, and gives the counts before and after, such as `{"data files": (5, 1)}`."""
    output = server.run("maintain", table, *flags).stdout
    assert "skipped" not in output, output
    counts: dict[str, tuple[int, int]] = {}
    for _, what, before, after in CHANGE.findall(output):
        counts[what] = (counts.get(what, (int(before),))[0], int(after))
    return counts
