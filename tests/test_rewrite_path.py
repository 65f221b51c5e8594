"""The command line of `floeberg rewrite-path`, and the stores that it reaches."""

import json
import os
import pty
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest

from support import moving, required_env, strace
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


def command(metadata, staging):
    places = ("--from", metadata.parents[1], "--to", "/t", "--staging", staging)
    return [required_env("FLOEBERG_BIN"), "rewrite-path", metadata, *places]


def test_a_missing_data_file_stops_the_run_unless_only_the_metadata_is_there(server, plain, tmp_path):
    copy = shutil.copytree(plain.parents[1], tmp_path / "copy")
    args = [*command(plain, tmp_path / "staging")[1:], "--read-from", copy]
    first, second = copy.glob("data/*")
    first.unlink()
    assert refusal(server.access, *args).endswith(f"{first} does not exist")
    assert not (tmp_path / "staging/file-list").exists()
    assert "Not found" not in floeberg(*args, "--skip-data-check").stdout
    second.unlink()
    assert "Not found     any of the data files" in floeberg(*args).stdout


def test_no_data_file_is_opened_and_all_is_durable_before_the_marks_of_success(plain, tmp_path):
    log, staging = tmp_path / "log", tmp_path / "staging"
    subprocess.run([*strace.watching(log), *command(plain, staging)], check=True)
    assert ".parquet" not in "".join(it.arguments for it in strace.calls(log) if it.name == "openat")
    unsynced, named = set(), []
    for call in strace.calls(log):
        if call.name in strace.SYNCS:
            unsynced.discard(Path(call.file))
        elif call.name == "write" and call.file.endswith(".partial"):
            unsynced.add(Path(call.file))
        elif call.name.startswith(("rename", "mkdir")):
            made = Path(call.made)
            if made.name in (plain.name, "file-list"):
                assert not unsynced - {staging / ".file-list.partial"}, made
            unsynced.add(made.parent)
            named.append(made.name)
    assert not unsynced and named[-2:] == [plain.name, "file-list"]


def test_progress_shows_on_a_terminal(plain, tmp_path):
    ours, theirs = pty.openpty()
    subprocess.run(command(plain, tmp_path), stderr=theirs, env={"TERM": "xterm"}, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert b"Rewriting manifest lists" in terminal.read(4096)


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
