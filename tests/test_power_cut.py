"""Every write that was not synced is lost: in the data directory, in a backup's folder and in a restore."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import pytest
from botocore.exceptions import BotoCoreError

from support import eventually
from support.backups import caught_up, in_a_folder, new_table, put, stored
from support.cluster import metrics
from support.power_cut import Disk
from support.server import floeberg

ROUNDS = int(os.environ.get("FLOEBERG_POWER_CUT_ROUNDS", "3"))


@pytest.fixture
def disk(tmp_path):
    return Disk(tmp_path / "disk", tmp_path / "scratch")


def test_the_simulation_loses_what_was_not_synced(disk, start_server):
    (disk.root / "never-synced").write_text("lost")
    server = start_server(env=disk.env, started=False)
    server.data = disk.root / "data"
    server.start().kill()
    (server.data / "master.key").write_text("overwritten")
    (server.data / "later").touch()
    disk.cut_power()
    assert (disk.root / "never-synced").read_text() == "" and not (server.data / "later").exists()
    assert len((server.data / "master.key").read_text()) == 65


@in_a_folder
def test_what_was_acknowledged_or_shipped_survives(disk, backup):
    backup, dice, acknowledged = replace(backup, home=disk.root), random.Random(0), {}
    server = backup.serve("--backup-interval=1s", env=disk.env, started=False)
    server.data = disk.root / "data"
    table = new_table(server.start())

    def write():
        with suppress(BotoCoreError):
            while True:
                acknowledged.update(put(table, os.urandom(8).hex(), dice.choice([100, 60_000, 100_000])))
                time.sleep(0.02)

    for number in range(ROUNDS):
        with ThreadPoolExecutor() as pool:
            writer, goal = pool.submit(write), len(acknowledged) + 5
            try:
                eventually(lambda goal=goal: len(acknowledged) >= goal)
                shipped = dict(acknowledged)
                caught_up(server)
                time.sleep(dice.uniform(0, 1))
            finally:
                server.kill()
            writer.result()
        disk.cut_power()

        copy = backup.start_server(backup.key, started=False)
        copy.data = disk.root / f"restored-{number}"
        floeberg("restore", backup.url, "--data", copy.data, backup.key, env=disk.env)
        disk.cut_power()
        assert shipped.items() <= stored(copy.start(), table).items()
        copy.kill()

        assert acknowledged.items() <= stored(server.start(), table).items()
        assert metrics(server)["read_only"] == 0
        server.run("check", "--deep")


def test_a_one_off_backup_that_has_ended_survives(disk, start_server):
    server = start_server()
    put(new_table(server), "large")
    floeberg("backup", disk.root / "a/b/backup", env=server.access.env() | disk.env)
    disk.cut_power()
    floeberg("backup", disk.root / "a/b/backup", "--verify", f"--master-key-file={server.data}/master.key")
