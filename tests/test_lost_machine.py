"""Kills a server under real writers, deletes its data, and restores it. `scripts/soak` runs many rounds."""

import os
import random
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support import duck, eventually, iceberg, required_env
from support.backups import Link, blob_files, caught_up, flip
from support.cluster import metrics, new_key
from support.iceberg import ARROW_SCHEMA, assert_whole, rows
from support.rest import Rest
from support.server import environment, floeberg

ROUNDS = int(os.environ.get("FLOEBERG_RESTORE_ROUNDS", "4"))
# Each round checks all that was ever written, so a long run starts afresh.
ROUNDS_OF_A_SERVER = 8
# Upkeep, reclaim, bases and pruning all run all the time, so a kill often meets one of them.
BUSY = (
    *("--reclaim-interval=200ms", "--reclaim-grace=5s", "--trash-retention=0"),
    *("--maintenance-quiet=0", "--maintenance-patience=1s"),
    *("--backup-interval=1s", "--backup-retention=2s"),
)
PROPERTIES = {"history.expire.max-snapshot-age-ms": "2000"}
# With so short a history, the snapshot that a commit builds on can expire under it. Then nothing was written.
BASE_EXPIRED = ("409", "CommitFailed", "Cannot find starting snapshot", "Path does not exist")


class Writer:
    """Appends rows whose ids count up, and remembers when each was acknowledged."""

    def __init__(self, name):
        self.name, self.acknowledged, self.attempted = name, [], 0

    def write(self, access, killed):
        append = None
        while not killed.is_set():
            try:
                append = append or self.connect(access)
                self.attempted = len(self.acknowledged) + 1
                # Every other file is too large for the database.
                append(len(self.acknowledged), os.urandom(90_000 if self.attempted % 2 else 10).hex())
                self.acknowledged.append(time.time())
            except Exception as error:
                if not killed.is_set() and not any(word in str(error) for word in BASE_EXPIRED):
                    raise
                append = None

    def connect(self, access):
        if self.name == "duckdb":
            db = duck.connect_among_writers(access)
            db.execute("SET http_retries = 0")
            return lambda id, text: db.execute("INSERT INTO lake.n.duckdb VALUES (?, ?)", [id, text])
        table = iceberg.catalog(access).load_table("n.pyiceberg")
        return lambda id, text: table.refresh().append(rows(text, first_id=id))

    def check(self, access, covered):
        """The table is whole, at a state that it had, and has all that the server said was in the backup."""
        table = iceberg.catalog(access).load_table(f"n.{self.name}")
        assert_whole(access, f"n.{self.name}")
        ids = sorted(table.scan(selected_fields=("id",)).to_arrow()["id"].to_pylist())
        assert ids == list(range(len(ids)))
        assert sum(at < covered for at in self.acknowledged) <= len(ids) <= self.attempted
        self.acknowledged, self.attempted = [0.0] * len(ids), len(ids)


def run_until_killed(server, writers, link, dice):
    """Returns the time before which the server last said that everything was in the backup."""
    killed, began = threading.Event(), time.time()
    with ThreadPoolExecutor(len(writers)) as pool:
        running = [pool.submit(writer.write, server.access, killed) for writer in writers]
        try:
            goal = sum(len(writer.acknowledged) for writer in writers) + dice.randrange(4, 12)
            failed = lambda: any(writing.done() for writing in running)  # noqa: E731
            eventually(lambda: failed() or sum(len(writer.acknowledged) for writer in writers) >= goal)
            if dice.random() < 0.3:
                link.up = False
                time.sleep(dice.uniform(0, 2))
                link.up = True
            caught_up(server)
            time.sleep(dice.uniform(0, 1))
            covered = metrics(server)["backup_timestamp_seconds"]
        finally:
            killed.set()
            server.kill()
        for writing in running:
            writing.result()
    assert covered > began
    return covered


def restore_through_a_kill(backup, server, dice):
    command = ["restore", backup.url, "--data", str(server.data), backup.key]
    env = environment(backup.env())
    with subprocess.Popen(
        [required_env("FLOEBERG_BIN"), *command], env=env, stdout=subprocess.DEVNULL
    ) as first:
        while first.poll() is None and not (server.data / "restoring.db").exists():
            time.sleep(0.002)
        time.sleep(dice.uniform(0, 0.3))
        first.kill()
    if not (server.data / "catalog.db").exists():
        assert "did not finish" in floeberg("serve", *command[2:], "--listen=127.0.0.1:0", check=False).stderr
        # A power cut leaves anything in a file that was not synced.
        for file in blob_files(server.data)[-1:]:
            file.write_bytes(bytes(file.stat().st_size))
        backup.run(*command)


def rotate(backup, server, number):
    old, backup.key_file = backup.key, new_key(backup.home / f"{number}.key")
    server.stop()
    floeberg("rotate-key", "--data", server.data, old, "--new-master-key-file", backup.key_file)
    server.flags[1] = backup.key
    server.start()


@pytest.mark.parametrize("first", range(0, ROUNDS, ROUNDS_OF_A_SERVER))
def test_every_table_is_whole_after_the_loss_of_its_machine(backup, first):
    dice, writers = random.Random(f"{backup.kind}{first or ''}"), [Writer("duckdb"), Writer("pyiceberg")]
    with closing(Link()) as link:
        server = backup.serve(*BUSY, endpoint=link.url)
        Rest(server.access).create_namespace("n")
        for writer in writers:
            iceberg.catalog(server.access).create_table(
                f"n.{writer.name}", ARROW_SCHEMA, properties=PROPERTIES
            )
        for number in range(first + 1, min(first + ROUNDS_OF_A_SERVER, ROUNDS) + 1):
            covered = run_until_killed(server, writers, link, dice)
            shutil.rmtree(server.data)
            restore_through_a_kill(backup, server, dice)
            # Until it is promoted, the copy does no upkeep, so the tables stand still for the check.
            server.start()
            if number % 4 == 3:
                flip(blob_files(server.data)[-1])
                server.run("check", "--deep", "--repair")
            for writer in writers:
                writer.check(server.access, covered)
            server.run("check", "--deep")
            server.run("promote", "--yes")
            if number % 4 == 2:
                rotate(backup, server, number)
            print(f"restores: {number}, rows: {[len(writer.acknowledged) for writer in writers]}", flush=True)
