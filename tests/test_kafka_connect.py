"""Apache's sink for Kafka Connect, with the manual's settings, beside upkeep."""

from contextlib import closing

from support import duck, eventually, iceberg
from support.kafka import Kafka
from support.maintenance import maintain
from support.rest import Rest
from support.server import URGENT


def test_each_record_arrives_once_across_a_kill_and_an_expiry(start_server, tmp_path):
    server = start_server(env=URGENT)
    Rest(server.access).create_namespace("demo")
    Rest(server.access).create_table("demo", "events")
    table = iceberg.catalog(server.access).load_table("demo.events")

    def ids():
        return sorted(table.refresh().scan().to_arrow()["id"].to_pylist())

    with closing(Kafka(tmp_path)) as kafka:

        def send(first, end):
            kafka.send({"id": it, "s": "event"} for it in range(first, end))

        kafka.start_worker(server.access)
        for end in 1000, 2000:
            send(end - 1000, end)
            eventually(lambda end=end: len(ids()) >= end)
        send(2000, 3000)
        kafka.kill_worker()

        with duck.connect(server.access) as db:
            db.execute("INSERT INTO lake.demo.events VALUES (-1, 'from another writer')")
        before, after = maintain(server, "demo.events", "--older-than", "0s")["snapshots"]
        assert after < before

        kafka.start_worker(server.access)
        for end in 4000, 5000:
            send(end - 1000, end)
            eventually(lambda end=end: len(ids()) > end)
    assert ids() == list(range(-1, 5000))
    server.run("check", "--deep")
