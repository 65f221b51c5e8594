"""One loopback address in front of a server that may change."""

import asyncio
import math
import ssl
import threading
from contextlib import suppress

# What ends each batch of statements that a client of PostgreSQL waits for.
SYNC = b"S\0\0\0\4"


class Relay:
    """New connections go to the port `target`, and open ones stay where they are. Replies are `delay` seconds
    late, and a connection is cut once it has brought `cut_after` bytes."""

    def __init__(
        self, target: int, *, delay: float = 0, cut_after: float = math.inf, tls: ssl.SSLContext | None = None
    ) -> None:
        self.target, self.delay, self.cut_after = target, delay, cut_after
        self.round_trips = 0
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", ssl=tls))
        self.port: int = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def close(self) -> None:
        async def end() -> None:
            self._server.close()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(end(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.CancelledError):
            replies, server = await asyncio.open_connection("127.0.0.1", self.target)
            await asyncio.gather(
                self._pump(requests, server, 0, math.inf),
                self._pump(replies, client, self.delay, self.cut_after),
            )
        client.close()

    async def _pump(
        self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float, left: float
    ) -> None:
        try:
            while left > 0 and (data := await source.read(1 << 20)):
                self.round_trips += data.endswith(SYNC)
                left -= len(data)
                await asyncio.sleep(delay)
                sink.write(data)
                await sink.drain()
        finally:
            sink.close()
