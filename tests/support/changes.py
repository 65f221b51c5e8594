"""The feed of changes, and a receiver of webhooks."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlencode

from support.access import Access
from support.commits import Json
from support.rest import Rest, ok


def page(access: Access, **query: Any) -> Json:
    return dict(ok(Rest(access, sigv4="s3tables").get(f"/floeberg/v1/changes?{urlencode(query)}")))


def changes(access: Access, **query: Any) -> list[Json]:
    """Every record that the caller may see, to the end of the log."""
    found: list[Json] = []
    while True:
        answer = page(access, **query)
        found += answer["changes"]
        query["after"] = answer["cursor"]
        if not answer["more"]:
            return found


def end(access: Access) -> int:
    return int(page(access, after="now")["cursor"])


class Receiver(ThreadingHTTPServer):
    """Answers with `status` once `gate` is open. `taken` has the headers and body of each post with a 2xx."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.status, self.location, self.posts = 204, "", 0
        self.taken: list[tuple[dict[str, str], bytes]] = []
        self.gate = threading.Event()
        self.gate.set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def events(self) -> list[Json]:
        """Each event once, in the order of its first arrival."""
        return list(
            {event["id"]: event for event in (json.loads(body) for _, body in list(self.taken))}.values()
        )

    def close(self) -> None:
        self.gate.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A server that is killed hangs up in the middle of a post."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Receiver

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts += 1
        self.server.gate.wait()
        if (status := self.server.status) < 300:
            self.server.taken.append(({name.lower(): value for name, value in self.headers.items()}, body))
        self.send_response(status)
        self.send_header("Location", self.server.location)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass
