"""Damage on the server: found, mended from the backup, or named."""

import json
import re
import subprocess

import pytest
from botocore.exceptions import ClientError

from support import eventually
from support.backups import (
    EAGER_RECLAIM,
    blob_files,
    caught_up,
    flip,
    flip_small_blob,
    flipped,
    in_a_folder,
    new_table,
    put,
    sql,
    stored,
)
from support.cluster import metrics
from support.server import floeberg


def test_a_read_that_meets_damage_is_served_and_mends_it(backup):
    server = backup.serve()
    table = new_table(server)
    state = put(table, "in-a-base", 4000)
    caught_up(server.restart())
    for key in ("at-the-start", "further-on", "header", "cut", "missing"):
        state |= put(table, key, 2_000_000)
    state |= put(table, "in-the-log", 5000)
    caught_up(server)
    files = blob_files(server.data)
    originals = [file.read_bytes() for file in files]
    flip(files[0])
    flip(files[1], 1_500_000)
    flip(files[2], 6)
    files[3].write_bytes(originals[3][:700_000])
    files[4].unlink()
    flip_small_blob(server, 4000)
    flip_small_blob(server, 5000)
    assert "7 faults" in server.run("check", "--deep", check=False).stdout, "a check changes nothing"

    assert stored(server, table) == state
    assert [file.read_bytes() for file in files] == originals
    assert metrics(server)["repairs_total"] == 7
    server.run("check", "--deep")


def test_a_repair_mends_either_end_and_names_what_both_have_lost(backup):
    server = backup.serve()
    table = new_table(server)
    state = put(table, "here") | put(table, "there") | put(table, "both") | put(table, "small", 4000)
    caught_up(server.restart())
    here, there, both = blob_files(server.data)
    flip(here)
    flip(both)
    for file in (there, both):
        backup.flip(f"continuous/{file.relative_to(server.data)}")
    for chunk in backup.files("continuous/chunks"):
        backup.flip(chunk, 40)
    with pytest.raises(ClientError):
        table.s3.get_object(Bucket=table.bucket, Key="both")

    done = server.run("check", "--deep", "--repair", "--json", check=False)
    report = json.loads(done.stdout)
    assert done.returncode == 1
    assert sorted(fault["location"].rpartition("/")[2] for fault in report["mended"]) == ["here", "there"]
    assert [(fault["table"], fault["location"]) for fault in report["faults"]] == [
        ("000000000000/warehouse/n.t", f"{table.location}/both")
    ]
    eventually(lambda: not sql(server, "SELECT 1 FROM meta WHERE name = 'copy-resend'"))
    verified = backup.run("backup", backup.url, "--verify", backup.key, "--json", check=False)
    assert [fault["location"] for fault in json.loads(verified.stdout)["faults"]] == [
        f"{table.location}/both"
    ]
    assert table.s3.get_object(Bucket=table.bucket, Key="here")["Body"].read() == state["here"]


@in_a_folder
def test_the_scrub_mends_what_nobody_reads_even_after_a_base_has_taken_the_damage(backup):
    server = backup.serve()
    table = new_table(server)
    state = put(table, "large") | put(table, "small", 4000)
    server.stop()
    flip(blob_files(server.data)[0])
    flip_small_blob(server, 4000)
    caught_up(server.start())
    assert f"{table.location}/small is damaged" in server.log()

    server.flags.append("--scrub-interval=1s")
    server.restart()
    eventually(lambda: metrics(server)["scrub_timestamp_seconds"])
    assert metrics(server)["repairs_total"] == 2
    server.run("check", "--deep")
    assert stored(server, table) == state


def test_without_a_backup_the_scrub_names_the_table_and_the_file(start_server, backend):
    server = start_server("--scrub-interval=500ms", backend=backend)
    table = new_table(server)
    put(table, "large")
    flip(blob_files(server.data)[0])
    eventually(lambda: f"n.t: {table.location}/large is damaged" in server.log())
    assert metrics(server)["unrepaired_total"] >= 1
    assert "nothing to repair from" in server.run("check", "--deep", "--repair", check=False).stderr


@pytest.mark.parametrize("where", [0.5, 0], ids=["frame", "header"])
def test_a_damaged_log_stops_the_start_and_says_what_is_lost(start_server, where):
    server = start_server()
    table = new_table(server)
    for _ in range(20):
        table.append()
    server.kill()
    log = server.data / "catalog.db-wal"
    whole = log.read_bytes()
    log.write_bytes(flipped(whole, int(len(whole) * where) + 17))
    done = floeberg("serve", "--data", server.data, "--listen=127.0.0.1:0", check=False)
    assert done.returncode == 1 and "acknowledged writes in it cannot be applied" in done.stderr
    if where:
        subprocess.run(re.search("`(truncate .*?)`", done.stderr)[1].split(), check=True)
        server.start().run("check", "--deep")
    else:
        # A last write that a power cut tore is no damage.
        log.write_bytes(flipped(whole, len(whole) - 100))
        server.start()
        assert len(table.metadata()["snapshots"]) >= 19


def test_a_check_finds_a_damaged_page_of_the_database(start_server):
    server = start_server()
    new_table(server).append()
    server.stop()
    [(page,)] = sql(server, "SELECT rootpage FROM sqlite_schema WHERE name = 'commits'")
    flip(server.data / "catalog.db", (page - 1) * 4096)
    done = server.start().run("check", check=False)
    assert done.returncode == 1 and "the database is damaged" in done.stdout


def test_reclaim_spares_a_blob_whose_row_is_damaged(start_server):
    server = start_server()
    table = new_table(server)
    put(table, "large")
    server.stop()
    [file] = blob_files(server.data)
    blob = bytes.fromhex(file.name)
    sql(server, "UPDATE blobs SET id = ? WHERE id = ?", flipped(blob, 10), blob)
    server.flags += EAGER_RECLAIM
    server.start()
    eventually(lambda: metrics(server)["reclaim_timestamp_seconds"])
    assert file.exists() and "has lost its row, and is kept" in server.log()
