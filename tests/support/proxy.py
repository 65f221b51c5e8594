"""A loopback proxy that records what clients send, and can lose a reply after the server has acted."""

import itertools
import re
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPMessage, HTTPResponse, parse_headers
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import Literal

# "stall" says nothing until the client gives up, and "cut" ends the connection inside the reply.
Fault = Literal["reset", "stall", "cut", 500, 501, 503, 507]
FAULTS: tuple[Fault, ...] = ("reset", 500, 503)

_COMMIT_PATH = re.compile(r"/v1/.*(/namespaces/[^/]+/tables/[^/]+|/transactions/commit)$")


@dataclass
class Exchange:
    """One request. `status` is what the server answered, whether or not the client heard it."""

    method: str
    target: str
    headers: HTTPMessage
    body: bytes
    status: int = 0
    lost: bool = False

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]


def is_commit(exchange: Exchange) -> bool:
    """Whether this is an Iceberg REST commit, on one table or several."""
    return exchange.method == "POST" and bool(_COMMIT_PATH.search(exchange.path))


class Proxy(ThreadingTCPServer):
    """Stands in front of the servers at `ports`, which get requests in turn. `Host` passes unchanged, so
    signatures hold and a server vends this proxy's address for storage too."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, *ports: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstreams = itertools.cycle([("127.0.0.1", port) for port in ports])
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.exchanges: list[Exchange] = []
        # Runs before each commit is forwarded: the way to have it lose a race.
        self.before_commit: Callable[[], object] = lambda: None
        self._lock = threading.Lock()
        self._fault: Fault | None = None
        self._remaining = 0.0
        self._matches: Callable[[Exchange], bool] = is_commit
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def lose_replies(
        self, fault: Fault | None, times: float = 1, matches: Callable[[Exchange], bool] = is_commit
    ) -> None:
        """Forwards the next `times` matching requests (`math.inf` for all), then answers with `fault`.

        None ends the faults. Either way `exchanges` starts afresh.
        """
        with self._lock:
            self._fault, self._remaining, self._matches = fault, times, matches
            self.exchanges = []

    def commits(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if is_commit(exchange)]

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def record(self, exchange: Exchange) -> Fault | None:
        """Notes an answered request, and returns the fault that its client is to get."""
        with self._lock:
            self.exchanges.append(exchange)
            if self._fault is None or self._remaining <= 0 or not self._matches(exchange):
                return None
            self._remaining -= 1
            exchange.lost = True
            return self._fault


class _Handler(StreamRequestHandler):
    server: Proxy
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            while (line := self.rfile.readline()) and self._relay(line):
                pass

    def _relay(self, request_line: bytes) -> bool:
        """Serves one request, and returns whether the connection lives on."""
        method, target, _ = request_line.decode("latin-1").split(" ")
        headers = parse_headers(self.rfile)
        if "Expect" in headers:
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body, framed = self._read_body(headers)
        exchange = Exchange(method, target, headers, body)
        if is_commit(exchange):
            self.server.before_commit()
        reply = self._forward(exchange, request_line + _header_block(headers.items()) + framed)
        fault = self.server.record(exchange)
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            return False
        if fault == "stall":
            self.rfile.read()
            return False
        if fault == "cut":
            self.wfile.write(reply[: len(reply) * 2 // 3])
            return False
        self.wfile.write(reply if fault is None else _gateway_error(fault))
        return True

    def _read_body(self, headers: HTTPMessage) -> tuple[bytes, bytes]:
        """The body, and the same as it was on the wire."""
        if "Transfer-Encoding" not in headers:
            whole = self.rfile.read(int(headers.get("Content-Length", 0)))
            return whole, whole
        body, framed = bytearray(), bytearray()
        while line := self.rfile.readline():
            size = int(line.partition(b";")[0], 16)
            chunk = self.rfile.read(size + 2)
            body += chunk[:size]
            framed += line + chunk
            if not size:
                break
        return bytes(body), bytes(framed)

    def _forward(self, exchange: Exchange, request: bytes) -> bytes:
        with socket.create_connection(next(self.server.upstreams)) as upstream:
            # A server that refuses a request need not read all of it.
            with suppress(BrokenPipeError):
                upstream.sendall(request)
            with HTTPResponse(upstream, method=exchange.method) as response:
                response.begin()
                body = response.read()
        exchange.status = response.status
        hop_by_hop = ("connection", "transfer-encoding")
        headers = [(name, value) for name, value in response.getheaders() if name.lower() not in hop_by_hop]
        if response.chunked:
            headers.append(("Content-Length", str(len(body))))
        return f"HTTP/1.1 {response.status} {response.reason}\r\n".encode() + _header_block(headers) + body


def _header_block(headers: list[tuple[str, str]]) -> bytes:
    return "".join(f"{name}: {value}\r\n" for name, value in headers).encode("latin-1") + b"\r\n"


def _gateway_error(status: int) -> bytes:
    text = "the proxy lost the reply"
    head = f"HTTP/1.1 {status} Lost\r\nContent-Type: text/plain\r\nContent-Length: {len(text)}\r\n\r\n"
    return (head + text).encode()
