"""The fixture that pytest finds once this package is installed."""

from collections.abc import Iterator

import pytest

from floeberg import Server


@pytest.fixture
def floeberg_server() -> Iterator[Server]:
    """An empty server, for this test alone."""
    with Server() as server:
        yield server
