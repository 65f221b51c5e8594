"""`kill -9` in the middle of uploads, commits, deletes and reclaim. `scripts/soak` runs many rounds."""

import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import requests
from botocore.exceptions import BotoCoreError

from support import aws, commits
from support.rest import Rest, ok

ROUNDS = int(os.environ.get("FLOEBERG_KILL_ROUNDS", "15"))
ROUNDS_PER_CHECK = 50
KEPT_SNAPSHOTS = 2
BUSY_RECLAIM = ("--reclaim-interval", "20ms", "--reclaim-grace", "1s", "--trash-retention", "1s")


class Writer:
    """Overwrites one table again and again, expires as it goes, and remembers what it was told."""

    def __init__(self, server, name: str, answered: threading.Semaphore) -> None:
        properties = {"write.metadata.previous-versions-max": "2"}
        self.table = Rest(server.access).create_table("n", name, properties=properties)
        self.s3 = aws.client(server.access)
        self.answered = answered
        self.random = random.Random(name)
        # Snapshots are numbered from 1, so this is also the current one.
        self.commits = 0
        self.unanswered = None
        # The acknowledged files of each snapshot, until their deletion begins.
        self.files: dict[int, dict[str, bytes]] = {}
        self.unchecked: dict[str, bytes] = {}

    def write_until_killed(self) -> None:
        try:
            while True:
                self.unanswered = self.prepare(self.commits + 1)
                self.commit()
                self.delete_expired()
        except (requests.RequestException, BotoCoreError):
            return

    def prepare(self, snapshot: int) -> commits.Json:
        rows = self.random.randbytes(self.random.choice([100, 100_000]))
        manifest = commits.manifest_of(self.put(snapshot, rows), len(rows))
        listing = commits.manifest_list_of(self.put(snapshot, manifest), len(manifest), snapshot)
        parent = self.commits or None
        added = commits.add_snapshot(snapshot, snapshot, self.put(snapshot, listing), parent)
        updates = [added, commits.set_ref("main", snapshot)]
        if snapshot > KEPT_SNAPSHOTS:
            updates.append({"action": "remove-snapshots", "snapshot-ids": [snapshot - KEPT_SNAPSHOTS]})
        return {"requirements": [commits.assert_ref("main", parent)], "updates": updates}

    def put(self, snapshot: int, body: bytes) -> str:
        key = f"{snapshot}/{self.random.getrandbits(64):x}"
        self.s3.put_object(Bucket=self.table.bucket, Key=key, Body=body)
        self.files.setdefault(snapshot, {})[key] = self.unchecked[key] = body
        self.answered.release()
        return f"{self.table.location}/{key}"

    def commit(self) -> None:
        ok(self.table.rest.post(self.table.path, self.unanswered))
        self.commits, self.unanswered = self.commits + 1, None
        self.answered.release()

    def delete_expired(self) -> None:
        expired = [snapshot for snapshot in self.files if snapshot <= self.commits - KEPT_SNAPSHOTS]
        keys = [key for snapshot in expired for key in self.files.pop(snapshot)]
        self.unchecked = {key: body for key, body in self.unchecked.items() if key not in keys}
        if keys:
            objects = {"Objects": [{"Key": key} for key in keys]}
            assert "Errors" not in self.s3.delete_objects(Bucket=self.table.bucket, Delete=objects)

    def recover(self) -> bool:
        """Checks what was acknowledged and resends what was not. Says whether that had applied already."""
        applied = self.stored_commits() - self.commits
        assert applied in ((0, 1) if self.unanswered else (0,))
        if self.unanswered:
            self.commit()
            assert self.stored_commits() == self.commits
        while self.unchecked:
            key, body = self.unchecked.popitem()
            assert aws.read(self.s3, f"{self.table.location}/{key}") == body
        return applied == 1

    def stored_commits(self) -> int:
        """Each commit writes one numbered document, so one that applied twice would show."""
        loaded = self.table.load()
        number = int(loaded["metadata-location"].rpartition("/")[2].partition("-")[0])
        retained = [snapshot["snapshot-id"] for snapshot in loaded["metadata"].get("snapshots", [])]
        assert retained == list(range(1, number + 1))[-KEPT_SNAPSHOTS:]
        return number


def test_what_was_acknowledged_survives_kills(start_server, backend):
    server = start_server(*BUSY_RECLAIM, backend=backend)
    Rest(server.access).create_namespace("n")
    answered, dice = threading.Semaphore(0), random.Random(0)
    writers = [Writer(server, name, answered) for name in "ab"]
    replays = 0
    with ThreadPoolExecutor(len(writers)) as pool:
        for number in range(1, ROUNDS + 1):
            while answered.acquire(blocking=False):
                pass
            running = [pool.submit(writer.write_until_killed) for writer in writers]
            # Counting answers, not time, keeps the kill inside the work on a slow machine too.
            progress = all(answered.acquire(timeout=60) for _ in range(dice.randrange(3, 12)))
            time.sleep(dice.uniform(0, 0.005))
            server.kill()
            for writing in running:
                writing.result()
            assert progress
            server.start()
            replays += sum(writer.recover() for writer in writers)
            if number % ROUNDS_PER_CHECK == 0 or number == ROUNDS:
                server.run("check", "--deep")
                total = sum(writer.commits for writer in writers)
                print(f"kills: {number}, commits: {total}, applied but not answered: {replays}", flush=True)
    assert sum(writer.commits for writer in writers) > 0
