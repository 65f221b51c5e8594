"""Measures Floeberg beside the floor and its peers, and prints Markdown. See docs/design/benchmark.md."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

from bench import users
from bench.peers import Peer, Peers, one_line
from support import CACHE, ROOT, aws
from support.postgres import OwnPostgres, at_port
from support.relay import Relay
from support.server import URGENT, Server

CATALOG = [
    "load",
    "commit_one",
    "commit_many",
    "commit_one_duckdb",
    "commit_many_duckdb",
    "load_long",
    "commit_long",
]
OBJECTS = ["put_small", "get_small", "put_large", "get_large"]
GROUPS = {
    "speed": CATALOG + OBJECTS,
    "users": list(users.TIMINGS),
    "memory": ["idle", "big_commit", "big_commits", "huge_object"],
    "features": ["long_policy", "lance"],
    "growth": ["history", "many_tables", "many_objects"],
    "fairness": ["neighbours", "purge"],
    "copies": ["backup"],
    "spark": ["rewrite_path", "compaction"],
    "streams": ["stream", "amplification", "first_delete"],
    "scans": ["scan_sources"],
    "rows": ["batches", "bulk", "upserts"],
    "clones": ["clone", "mirror"],
    "privacy": ["erasure", "restricted"],
    "nodes": ["postgres", "request_costs"],
}
ON_POSTGRES = ["load", "commit_one", "commit_many", "put_small", "get_small"]
PARTS = [part for parts in GROUPS.values() for part in parts]
# Each peer that installs from a registry, with the parts that it is measured in.
INSTALLED = {
    "apache": (Peers.apache, [*CATALOG, *GROUPS["users"], "postgres"]),
    "seaweedfs": (Peers.seaweedfs, GROUPS["speed"] + GROUPS["users"]),
    "minio": (Peers.minio, OBJECTS),
}


def parse() -> argparse.Namespace:
    groups = "".join(f"\n  {group:10}{' '.join(parts)}" for group, parts in GROUPS.items())
    parser = argparse.ArgumentParser(
        "scripts/benchmark",
        description=__doc__,
        epilog=f"groups and their parts:{groups}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="a part or a group (default: all)")
    add("--peers", default=",".join(INSTALLED), help="the peers to start, or none (default: %(default)s)")
    add("--peer", action="append", default=[], metavar="NAME,KEY=VALUE,...", help="a peer that is running")
    add("--patience", type=float, default=30, help="seconds that a peer may keep a request waiting")
    add("--seconds", type=float, default=5, help="how long a round lasts")
    add("--rounds", type=int, default=3, help="how many rounds to take the best of")
    add("--shrink", type=int, default=1, help="divides every size, to check that the benchmark runs")
    add("--server", type=Path, help="the binary to measure (default: a release build)")
    add("--generator", type=Path, help="floeberg-bench (default: beside the server)")
    add("--dir", type=Path, default=CACHE, help="where all systems keep their files")
    add("--database", metavar="URL", help="a PostgreSQL for Floeberg in the timed workloads")
    add("--storage", metavar="URL", help="an s3://bucket/prefix for Floeberg in the timed workloads")
    options = parser.parse_intermixed_args()

    asked = {part for name in options.parts or GROUPS for part in GROUPS.get(name, [name])}
    options.peers = [] if options.peers == "none" else options.peers.split(",")
    if unknown := asked - set(PARTS) | set(options.peers) - set(INSTALLED):
        parser.error(f"no part or peer is called {', '.join(sorted(unknown))}: see --help")
    if min(options.rounds, options.shrink, options.seconds, options.patience) <= 0:
        parser.error("--rounds, --shrink, --seconds and --patience must be positive")
    if (options.database or options.storage) and asked - set(GROUPS["speed"]):
        parser.error("--database and --storage apply only to the parts of speed, so name those")
    options.parts = [part for part in PARTS if part in asked]
    try:
        options.peer = [Peer.parse(text) for text in options.peer]
    except ValueError as error:
        parser.error(str(error))
    return options


def build() -> Path:
    """Builds the two apart, so that the server has just the features that users get."""
    for package in "floeberg", "floeberg-bench":
        subprocess.run(
            ["cargo", "build", "--release", "--locked", "--package", package], cwd=ROOT, check=True
        )
    return Path(os.environ["CARGO_TARGET_DIR"]) / "release" / "floeberg"


def run(command: Sequence[object]) -> bool:
    """Runs a program whose output joins ours. An interrupt reaches it and the servers that it started."""
    with subprocess.Popen([str(it) for it in command], process_group=0) as process:
        try:
            return process.wait() == 0
        except BaseException:
            os.killpg(process.pid, signal.SIGINT)
            raise


def generate(parts: list[str], peers: list[Peer], home: Path, options: argparse.Namespace) -> bool:
    """Runs the load generator."""
    command = [options.generator or options.server.with_name("floeberg-bench"), *parts, "--dir", home]
    for name in "server", "seconds", "rounds", "shrink", "patience", "database", "storage":
        if value := getattr(options, name):
            command += [f"--{name}", value]
    return run([*command, *(f"--peer={peer}" for peer in peers)])


def on_postgres(starter: Peers, peers: list[Peer], home: Path, options: argparse.Namespace) -> bool:
    """The same workloads on one node, on PostgreSQL and MinIO, and with those two further away."""
    aws.client(starter.store).create_bucket(Bucket="floeberg")
    store_port, outcomes = int(starter.store.url.rpartition(":")[2]), []
    print("### On SQLite and a disk\n")
    outcomes.append(generate(ON_POSTGRES, [], home, options))
    with patch.dict(os.environ, FLOEBERG_POSTGRES_SYNC="on"), ExitStack() as cleanup:
        database = cleanup.enter_context(closing(OwnPostgres()))
        near = database.port, store_port
        far = [cleanup.enter_context(closing(Relay(port, delay=0.002))).port for port in near]
        for title, ports, beside in [("", near, peers), (", 2 ms away", far, [])]:
            print(f"\n### On PostgreSQL and MinIO{title}\n")
            places = {"database": at_port(database.url, ports[0]), "storage": "s3://floeberg"}
            with patch.dict(os.environ, starter.store.at(f"http://127.0.0.1:{ports[1]}").env()):
                outcomes.append(
                    generate(ON_POSTGRES, beside, home, argparse.Namespace(**vars(options) | places))
                )
    return all(outcomes)


def start_peers(starter: Peers, options: argparse.Namespace) -> list[Peer]:
    peers: list[Peer] = []
    for name, (start, parts) in INSTALLED.items():
        if name in options.peers and set(parts) & set(options.parts):
            try:
                peers.extend(start(starter))
            except Exception as error:
                print(f"The peer `{name}` did not start: `{one_line(error)}`\n")
    return [*peers, *options.peer]


def time_users(parts: list[str], peers: list[Peer], home: Path, options: argparse.Namespace) -> bool:
    os.environ["FLOEBERG_BIN"] = str(options.server)
    server = Server(home / "floeberg", env=URGENT).start()
    try:
        access = server.access
        properties = {"uri": access.uri, "warehouse": "warehouse", "credential": access.credential}
        ours = Peer("Floeberg", properties | {"oauth2-server-uri": access.token_uri})
        settings = users.Settings(home, options.rounds, options.shrink, options.patience)
        for line in users.table(parts, ours, [peer for peer in peers if "uri" in peer.properties], settings):
            print(line)
    except RuntimeError as error:
        print(f"error: {error}", file=sys.stderr)
        return False
    finally:
        server.kill()
    return True


def beside_spark(part: str, home: Path, options: argparse.Namespace) -> bool:
    server, shrink = options.server, options.shrink
    arguments = {
        # Its table keeps at least one snapshot.
        "rewrite_path": ["--binary", server, "--rounds", options.rounds, "--shrink", min(shrink, 1000)],
        "compaction": ["--server", server, "--files", max(10, 2000 // shrink)],
    }
    return run([sys.executable, ROOT / "bench" / f"{part}.py", "--dir", home, *arguments[part]])


def with_backup(home: Path, options: argparse.Namespace) -> bool:
    command = [sys.executable, "-P", "-m", "bench.backup", "--dir", home]
    command += ["--generator", options.generator or options.server.with_name("floeberg-bench")]
    return run(
        [
            *command,
            *(f"--{name}={getattr(options, name)}" for name in ("server", "seconds", "rounds", "shrink")),
        ]
    )


def measure(home: Path, options: argparse.Namespace) -> bool:
    """Runs every chosen part, whatever became of the earlier ones."""

    def chosen(*groups: str) -> list[str]:
        return [part for group in groups for part in GROUPS[group] if part in options.parts]

    outcomes = []
    with tempfile.TemporaryDirectory(dir=home) as directory, ExitStack() as cleanup:
        starter = Peers(Path(directory), cleanup)
        peers = start_peers(starter, options)
        if "postgres" in options.parts:
            outcomes.append(
                on_postgres(starter, [it for it in peers if "uri" in it.properties], home, options)
            )
            print()
        if parts := chosen("speed"):
            print("### Speed\n")
            outcomes.append(generate(parts, peers, home, options))
            print()
        if parts := chosen("users"):
            print("### With real clients\n")
            outcomes.append(time_users(parts, peers, Path(directory), options))
            print()
    if parts := chosen("memory", "features", "growth"):
        print("### Memory and growth\n")
        outcomes.append(generate(parts, [], home, options))
        print()
    if parts := chosen("fairness"):
        print("### Beside a noisy neighbour\n")
        command = [sys.executable, "-P", "-m", "bench.fairness", *parts, f"--dir={home}"]
        outcomes.append(
            run([*command, *(f"--{it}={getattr(options, it)}" for it in ("server", "seconds", "shrink"))])
        )
        print()
    if chosen("copies"):
        print("### With a backup\n")
        outcomes.append(with_backup(home, options))
        print()
    for part in chosen("spark"):
        print(f"### {part.replace('_', ' ').capitalize()} beside Spark\n")
        outcomes.append(beside_spark(part, home, options))
        print()
    for group in ("streams", "scans", "rows", "clones", "privacy", "nodes"):
        if parts := [part for part in chosen(group) if part != "postgres"]:
            print(f"### {group.capitalize()}\n")
            arguments = ["--dir", home, "--server", options.server, "--shrink", options.shrink]
            outcomes.append(run([sys.executable, "-P", "-m", f"bench.{group}", *parts, *arguments]))
            print()
    return all(outcomes)


def main() -> None:
    options = parse()
    # A shell's background job starts with SIGINT ignored, and our children would inherit that.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)
    # No client may find the user's own cloud account or a proxy.
    if not options.storage:
        for name in [name for name in os.environ if name.startswith(("AWS_", "PYICEBERG_"))]:
            del os.environ[name]
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_PROXY="127.0.0.1,localhost")
    os.environ.update(AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
    options.server = (options.server or build()).resolve()
    with tempfile.TemporaryDirectory(prefix="benchmark-", dir=options.dir) as directory:
        sys.exit(0 if measure(Path(directory).resolve(), options) else 1)


if __name__ == "__main__":
    main()
