"""An embedded engine in a process of its own, so that its crash or hang costs only one call."""

import multiprocessing
import os
import warnings
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

from support.access import Access
from support.random_sql.engines import Engine, Matches, Row
from support.random_sql.filters import Filter
from support.random_sql.schema import Shape

PATIENCE_SECONDS = 120


class EngineError(Exception):
    """The engine raised an error."""


class EngineCrash(Exception):
    """The engine's process ended, or did not answer. The next call starts another."""


class Isolated:
    def __init__(self, start: Callable[[Access], Engine], access: Access) -> None:
        self._start, self._access = start, access
        self._child: tuple[Any, Connection] | None = None

    def execute(self, table: str, text: str) -> None:
        self._call("execute", table, text)

    def rows(self, table: str, shape: Shape) -> list[Row]:
        return list(self._call("rows", table, shape))

    def matches(self, table: str, filters: Sequence[Filter]) -> Matches:
        return dict(self._call("matches", table, filters))

    def close(self) -> None:
        if self._child:
            (process, pipe), self._child = self._child, None
            process.kill()
            process.join()
            pipe.close()

    def _call(self, method: str, *arguments: object) -> Any:
        if not self._child:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(self._start, self._access, theirs), daemon=True)
            process.start()
            theirs.close()
            self._child = process, ours
        process, pipe = self._child
        try:
            pipe.send((method, arguments))
            if not pipe.poll(PATIENCE_SECONDS):
                raise TimeoutError
            answer = pipe.recv()
        except (EOFError, OSError) as cause:
            self.close()
            raise EngineCrash(f"{cause!r}, with the status {process.exitcode}") from None
        if isinstance(answer, EngineError):
            raise answer
        return answer


def _serve(start: Callable[[Access], Engine], access: Access, pipe: Connection) -> None:
    # An AWS library that is given no endpoint then finds this one.
    os.environ.update(AWS_ENDPOINT_URL=access.url, AWS_REGION=access.region, TZ="UTC")
    warnings.simplefilter("ignore")
    engine = start(access)
    while True:
        method, arguments = pipe.recv()
        try:
            pipe.send(getattr(engine, method)(*arguments))
        except Exception as error:
            pipe.send(EngineError(f"{type(error).__name__}: {error}"))
