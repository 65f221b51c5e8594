"""The command line of `floeberg rewrite-path`, and the stores that it reaches."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from support import moving
from support.moving import contents, plain_table, refusal, rewrite_path
from support.server import floeberg


@pytest.fixture(scope="module")
def plain(server, tmp_path_factory):
    return plain_table(server, tmp_path_factory.mktemp("plain"))


def test_a_dry_run_prints_the_location_and_the_counts(plain, tmp_path):
    prefixes = ("--from", f"file://{plain.parents[1]}/", "--to", "hdfs://nn/t/")
    done = floeberg("rewrite-path", plain, *prefixes, "--staging", tmp_path / "staging", "--dry-run")
    assert done.stdout.splitlines() == [
        "New metadata  hdfs://nn/t/metadata/v1.metadata.json",
        "Copy plan     none: this was a dry run",
        "Rewritten     1 documents, 2 manifest lists, 2 manifests, 0 position delete files",
        "Unchanged     2 data files, 0 equality delete files, 0 statistics files",
    ]
    assert list(tmp_path.iterdir()) == []


def test_mistakes_are_named(server, plain, tmp_path):
    def failure(metadata, old):
        return refusal(
            server.access, "rewrite-path", metadata, "--from", old, "--to", "/t", "--staging", tmp_path
        )

    folder = str(plain.parents[1])
    assert failure(plain, folder[:-1]) == f"error: the path {plain} is outside {folder[:-1]}"
    assert failure(f"{plain}x", folder) == f"error: {plain}x does not exist"
    assert "not a table's metadata" in failure(next(plain.parent.glob("*.avro")), folder)
    assert failure(plain, "ofs://om/t").endswith("name a mount or a gateway with --read-from")


class Store(BaseHTTPRequestHandler):
    """What Google's and Azure's stores have in common: objects at `/bucket/key`."""

    def reply(self, body):
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"")))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", self.date_time_string(0))
        self.end_headers()
        self.wfile.write(body or b"")

    def do_GET(self):
        self.reply(self.server.objects.get(unquote(self.path)))

    def do_HEAD(self):
        self.reply(None)

    def do_PUT(self):
        self.server.objects[unquote(self.path)] = self.rfile.read(int(self.headers["Content-Length"]))
        self.reply(b"")


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_google_and_azure_stores_are_read_and_staged_in(plain, scheme):
    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as store:
        store.objects = {f"/lake/t/{key}": body for key, body in contents(plain.parents[1]).items()}
        url = f"http://127.0.0.1:{store.server_port}"
        # With a fixed key and an endpoint, neither client asks anyone else for anything.
        account = dict.fromkeys(["private_key", "private_key_id", "client_email"], "")
        env = {
            "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account | {"gcs_base_url": url, "disable_oauth": True}),
            "AZURE_STORAGE_ENDPOINT": url,
            "AZURE_STORAGE_ACCOUNT_NAME": "tests",
            "AZURE_STORAGE_ACCOUNT_KEY": "dGVzdHM=",
            "AZURE_ALLOW_HTTP": "true",
        }
        threading.Thread(target=store.serve_forever, args=[0.01]).start()
        try:
            old, lake = str(plain.parents[1]), f"{scheme}://lake"
            staged = rewrite_path(plain, old, f"{lake}/new", f"{lake}/s", "--read-from", f"{lake}/t", env=env)
        finally:
            store.shutdown()

    def read(path):
        return store.objects[path.removeprefix(f"{scheme}:/")]

    sources = {target: source for source, target in moving.plan(read, staged["file-list"])}
    moving.assert_sound(lambda path: read(sources[path]), staged["metadata-location"], gone=old)
