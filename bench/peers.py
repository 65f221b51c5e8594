"""The peers that install from a registry. Each runs on loopback, for one run of the benchmark."""

import base64
import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import requests

from support import CACHE, ROOT, aws, free_ports
from support.access import Access

START_SECONDS = 90
APACHE = ROOT / "bench" / "apache"


@dataclass(frozen=True)
class Peer:
    """A running catalog, store or both, with the properties that an Iceberg client would be given."""

    name: str
    properties: dict[str, str]

    @staticmethod
    def parse(text: str) -> "Peer":
        """From `NAME,KEY=VALUE,...`."""
        name, *parts = text.split(",")
        if not name or "=" in name or not parts or not all("=" in part for part in parts):
            raise ValueError("a peer is NAME,KEY=VALUE,...")
        return Peer(name, dict(part.split("=", 1) for part in parts))

    def __str__(self) -> str:
        return ",".join([self.name, *(f"{key}={value}" for key, value in self.properties.items())])


def one_line(error: BaseException) -> str:
    """An error, short enough for a note under a table."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


def s3_properties(access: Access) -> dict[str, str]:
    return {
        "s3.endpoint": access.url,
        "s3.access-key-id": access.access_key,
        "s3.secret-access-key": access.secret_key,
        "s3.region": access.region,
    }


def new_access(port: int) -> Access:
    return Access(f"http://127.0.0.1:{port}", secrets.token_hex(10), secrets.token_hex(20))


def once(name: str, source: Path, command: Sequence[str | Path]) -> None:
    """Runs an installer, unless it has succeeded before with `source` as it is now."""
    stamp = CACHE / f"{name}.done"
    if not stamp.exists() or stamp.read_bytes() != source.read_bytes():
        subprocess.run(command, stdout=sys.stderr, check=True)
        shutil.copyfile(source, stamp)


def install_seaweedfs() -> Path:
    prefix, pins = CACHE / "seaweedfs", ROOT / "requirements" / "seaweedfs.txt"
    once("seaweedfs", pins, [ROOT / "scripts" / "conda-env", prefix, pins])
    return prefix / "bin" / "weed"


def install_apache() -> str:
    listed, pom = CACHE / "apache.classpath", APACHE / "pom.xml"
    maven = ["mvn", "--batch-mode", "--quiet", f"-Dmaven.repo.local={CACHE / 'maven'}"]
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
    once("apache", pom, [*maven, "--file", pom, goal, f"-Dmdep.outputFile={listed}"])
    return listed.read_text()


class Peers:
    """Starts peers with their files under `home`. They are killed when `cleanup` ends."""

    def __init__(self, home: Path, cleanup: ExitStack) -> None:
        self.home, self.cleanup = home, cleanup

    def apache(self) -> Iterator[Peer]:
        """Apache's REST adapter over its JDBC catalog, with SQLite for pointers and MinIO for files."""
        classpath, store = install_apache(), s3_properties(self.store)
        aws.client(self.store).create_bucket(Bucket="apache")
        (port,) = free_ports(1)
        catalog = store | {
            "uri": "jdbc:sqlite:catalog.db?journal_mode=WAL&synchronous=FULL&busy_timeout=30000",
            "jdbc.schema-version": "V1",
            "warehouse": "s3://apache",
            "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
            "client.region": self.store.region,
            "s3.path-style-access": "true",
        }
        command = [
            "java",
            "-Dorg.sqlite.tmpdir=.",
            "-cp",
            classpath,
            str(APACHE / "Launcher.java"),
            str(port),
        ]
        command += [f"{key}={value}" for key, value in catalog.items()]
        uri = f"http://127.0.0.1:{port}"
        self._start("apache", command, {}, lambda: answers(f"{uri}/v1/config"))
        yield Peer("Apache on MinIO", {"uri": uri} | store)

    def seaweedfs(self) -> Iterator[Peer]:
        """Master, volume server, filer, S3 and catalog in one process."""
        roles = ["master", "volume", "filer", "s3"]
        flags = [f"{role}.port{kind}" for role in roles for kind in ("", ".grpc")] + ["s3.port.iceberg"]
        ports = dict(zip(flags, free_ports(len(flags)), strict=True))
        access, uri = new_access(ports["s3.port"]), f"http://127.0.0.1:{ports['s3.port.iceberg']}"
        command = [str(install_seaweedfs()), "-logdir=.", "server", "-dir=.", "-s3", "-volume.max=64"]
        command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        command += [f"-{flag}={port}" for flag, port in ports.items()]
        for flag, port in ports.items():
            # It opens these whatever its flags say.
            name = flag.replace(".port", "").replace(".", "-")
            self.cleanup.callback(Path(f"/tmp/seaweedfs-{name}-{port}.sock").unlink, missing_ok=True)
        keys = {"AWS_ACCESS_KEY_ID": access.access_key, "AWS_SECRET_ACCESS_KEY": access.secret_key}
        self._start("seaweedfs", command, keys, lambda: answers(f"{uri}/v1/config"))
        aws.client(access, "s3tables").create_table_bucket(name="warehouse")
        bucket(aws.client(access), "objects", None)
        yield Peer("SeaweedFS", {"uri": uri, "s3.bucket": "objects"} | s3_properties(access))

    def minio(self) -> Iterator[Peer]:
        """One server with two buckets, of which one encrypts by default."""
        for title, name, encryption in ("MinIO", "plain", None), ("MinIO with SSE-S3", "sealed", "AES256"):
            bucket(aws.client(self.store), name, encryption)
            yield Peer(title, {"s3.bucket": name} | s3_properties(self.store))

    @cached_property
    def store(self) -> Access:
        """MinIO."""
        (port,) = free_ports(1)
        access = new_access(port)
        env = {
            "MINIO_ROOT_USER": access.access_key,
            "MINIO_ROOT_PASSWORD": access.secret_key,
            "MINIO_KMS_SECRET_KEY": f"bench:{base64.b64encode(secrets.token_bytes(32)).decode()}",
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", "data"]
        self._start("minio", command, env, lambda: answers(f"{access.url}/minio/health/cluster"))
        return access

    def _start(self, name: str, command: list[str], env: dict[str, str], ready: Callable[[], bool]) -> None:
        home = self.home / name
        home.mkdir(exist_ok=True)
        env = env | {"PATH": os.environ["PATH"], "HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true"}
        with (home / "log").open("wb") as log:
            process = subprocess.Popen(
                command, cwd=home, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            if process.poll() is not None or time.monotonic() > deadline:
                process.kill()
                print((home / "log").read_text(errors="replace")[-2000:], file=sys.stderr)
                raise RuntimeError(f"{name} did not become ready")
            time.sleep(0.1)


def answers(url: str) -> bool:
    try:
        return requests.get(url, timeout=5).ok
    except requests.RequestException:
        return False


def bucket(s3: Any, name: str, encryption: str | None) -> None:
    """Makes a bucket, and proves that a plain upload is encrypted just as `encryption` says."""
    s3.create_bucket(Bucket=name)
    if encryption:
        rules = {"Rules": [{"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": encryption}}]}
        s3.put_bucket_encryption(Bucket=name, ServerSideEncryptionConfiguration=rules)
    s3.put_object(Bucket=name, Key="probe", Body=b"probe")
    if s3.head_object(Bucket=name, Key="probe").get("ServerSideEncryption") != encryption:
        raise RuntimeError(f"the encryption of the bucket {name} is not {encryption}")
