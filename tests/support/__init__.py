"""What the end-to-end tests share: a real server, and real clients for it. See docs/contributing.md."""

import os
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("FLOEBERG_TEST_CACHE") or Path.home() / ".cache" / "floeberg")


def required_env(name: str) -> str:
    """A variable that ./test sets. Its absence fails the test, which must never be skipped."""
    value = os.environ.get(name)
    if not value:
        raise RuntimeError(f"{name} is not set: run the tests with `./test pytest`")
    return value


def unique(prefix: str) -> str:
    """A fresh name that is legal in every protocol and needs no quoting in SQL."""
    return f"{prefix}_{uuid.uuid4().hex[:10]}"


def free_ports(count: int) -> list[int]:
    """For a program that cannot choose its own and say which."""
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def eventually(holds: Callable[[], object]) -> None:
    """Waits, for up to a minute, until something has come true."""
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline, "it did not come true within a minute"
        time.sleep(0.1)
