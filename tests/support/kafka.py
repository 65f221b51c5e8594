"""A Kafka broker and a standalone worker of Kafka Connect, each a process of its own. See tests/kafka."""

import json
import subprocess
from collections.abc import Iterable
from pathlib import Path

from support import ROOT, free_ports, java, manual
from support.access import Access
from support.commits import Json

PROJECT = ROOT / "tests" / "kafka"


class Kafka:
    def __init__(self, home: Path) -> None:
        self._address, controller = (f"127.0.0.1:{port}" for port in free_ports(2))
        self._home, self._log = home, (home / "kafka.log").open("w")
        self._worker: subprocess.Popen[bytes] | None = None
        settings = self._properties(
            "broker",
            "process.roles=broker,controller",
            "node.id=1",
            f"controller.quorum.voters=1@{controller}",
            "controller.listener.names=CONTROLLER",
            f"listeners=PLAINTEXT://{self._address},CONTROLLER://{controller}",
            f"log.dirs={home / 'topics'}",
            "offsets.topic.replication.factor=1",
            "offsets.topic.num.partitions=1",
            "transaction.state.log.replication.factor=1",
            "transaction.state.log.min.isr=1",
            "transaction.state.log.num.partitions=1",
            "group.initial.rebalance.delay.ms=0",
        )
        command = java.command("floeberg.Broker", settings, self._address, project=PROJECT)
        pipe = subprocess.PIPE
        self._broker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self._log, text=True)
        assert self._broker.stdout and "ready\n" in self._broker.stdout, (home / "kafka.log").read_text()

    def send(self, records: Iterable[Json]) -> None:
        print(*map(json.dumps, records), sep="\n", file=self._broker.stdin, flush=True)

    def start_worker(self, access: Access) -> None:
        """With the manual's sink. It commits more often, and a killed one is given up sooner."""
        [sink] = manual.snippets(manual.section("clients", "Kafka Connect"), "properties")
        sink = sink.replace("http://127.0.0.1:8181", access.url).replace("KEY:SECRET", access.credential)
        worker = self._properties(
            "worker",
            f"bootstrap.servers={self._address}",
            f"listeners=http://127.0.0.1:{free_ports(1)[0]}",
            "key.converter=org.apache.kafka.connect.storage.StringConverter",
            "value.converter=org.apache.kafka.connect.storage.StringConverter",
            f"offset.storage.file.filename={self._home / 'offsets'}",
            "offset.flush.interval.ms=500",
            "plugin.discovery=service_load",
            "consumer.session.timeout.ms=6000",
        )
        sooner = ["iceberg.control.commit.interval-ms=2000", "iceberg.control.commit.timeout-ms=4000"]
        sooner += ["iceberg.kafka.session.timeout.ms=6000", "iceberg.kafka.transaction.timeout.ms=15000"]
        arguments = worker, self._properties("sink", sink, *sooner)
        command = java.command("org.apache.kafka.connect.cli.ConnectStandalone", *arguments, project=PROJECT)
        self._worker = subprocess.Popen(command, stdout=self._log, stderr=self._log)

    def kill_worker(self) -> None:
        if self._worker:
            self._worker.kill()
            self._worker.wait()

    def close(self) -> None:
        self.kill_worker()
        self._broker.kill()
        self._broker.communicate()
        self._log.close()

    def _properties(self, name: str, *lines: str) -> str:
        (file := self._home / f"{name}.properties").write_text("\n".join(lines))
        return str(file)
