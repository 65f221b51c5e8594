"""The least that a server can do for a scan: it answers ranges with `sendfile`, and checks nothing.

Its argument is the folder of the files. It prints its port.
"""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Ranges(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    @property
    def file(self) -> Path:
        return Path(sys.argv[1], Path(self.path).name)

    def begin(self, status: int, length: int) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def do_HEAD(self) -> None:
        self.begin(200, self.file.stat().st_size)

    def do_GET(self) -> None:
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        self.begin(206, last - first + 1)
        with self.file.open("rb") as file:
            self.connection.sendfile(file, first, last - first + 1)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Ranges)
    print(server.server_port, flush=True)
    server.serve_forever()
