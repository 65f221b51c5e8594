"""What a URL may say, what a request costs, and how nodes share the work."""

import os
import shutil
import subprocess
import time
from contextlib import closing
from dataclasses import replace
from itertools import count

import pytest
import requests

from support import aws, eventually, iceberg
from support.cluster import metrics, readiness
from support.iceberg import ARROW_SCHEMA, rows, values
from support.ingest import Channel
from support.postgres import OwnPostgres, at_port, is_leased, port_of, psql
from support.relay import Relay
from support.rest import Rest, ok
from support.server import URGENT, floeberg


@pytest.fixture
def database():
    with closing(OwnPostgres()) as server:
        yield server


@pytest.fixture
def refusal(start_server):
    """Starts a server on a URL, and gives what it said if it would not."""
    server = start_server(started=False)

    def start(url):
        server.database = url
        try:
            server.start().stop()
        except RuntimeError as refused:
            assert "cannot open the database" in str(refused)
            return str(refused)
        return ""

    return start


def psql_connects(url):
    return subprocess.run(["psql", "-Xw", "-d", url, "-c", "SELECT 1"], capture_output=True).returncode == 0


def test_a_url_that_psql_accepts_works_or_is_refused_by_name(database, refusal):
    working = [
        "target_session_attrs=primary&gssencmode=disable&client_encoding=LATIN1&sslcompression=0",
        "keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=3&tcp_user_timeout=9000",
        "connect_timeout=0&fallback_application_name=x&options=-c%20work_mem%3D8MB&sslmode=allow&sslsni=0",
        f"host=127.0.0.1,localhost&hostaddr=127.0.0.1,127.0.0.1&port={database.port}&ssl_min_protocol_version=TLSv1.3",
    ]
    for query in working:
        assert psql_connects(f"{database.url}?{query}") and not refusal(f"{database.url}?{query}")
    for query in ("target_session_attrs=prefer-standby", "passfile=/dev/null", "sslcrl=/dev/null"):
        url = f"{database.url}?{query}"
        assert psql_connects(url) and query.partition("=")[0] in refusal(url)


@pytest.mark.parametrize("method", ["scram-sha-256", "md5", "password"])
def test_passwords(database, refusal, method):
    database.set("password_encryption", "md5" if method == "md5" else "scram-sha-256")
    psql(database.url, "ALTER ROLE floeberg PASSWORD 'p@ss/wörd'")
    database.allow_only(f"host all all 127.0.0.1/32 {method}")
    assert not refusal(database.url.replace("@", ":p%40ss%2Fw%C3%B6rd@"))
    assert "has no password" in refusal(database.url)
    said = refusal(database.url.replace("@", ":mistaken@"))
    assert "password authentication failed" in said and "mistaken" not in said


def test_the_certificates_of_postgresqls_manual_are_judged_as_psql_judges_them(database, refusal, tmp_path):
    def openssl(words):
        subprocess.run(["openssl", *words.split()], cwd=tmp_path, check=True, capture_output=True)

    def make(name, subject, signer=None, authority=False):
        new = f"req -new -nodes -keyout {name}.key -subj /CN={subject}"
        if not signer:
            return openssl(f"{new} -x509 -days 2 -out {name}.crt")
        openssl(f"{new} -out {name}.csr")
        (tmp_path / "extensions").write_text("basicConstraints=critical,CA:true\n")
        signing = f"-CA {signer}.crt -CAkey {signer}.key -CAcreateserial" + " -extfile extensions" * authority
        openssl(f"x509 -req -in {name}.csr -days 2 {signing} -out {name}.crt")

    make("root", "root")
    make("other", "root")
    make("alone", "localhost")
    make("middle", "middle", "root", authority=True)
    make("signed", "localhost", "root")
    make("deep", "localhost", "middle")
    make("forged", "localhost", "signed")
    make("client", "floeberg", "root")
    psql(database.url, "ALTER ROLE floeberg PASSWORD 'secret'")
    for setting in ("ssl = on", "ssl_ca_file = 'ca.crt'"):
        psql(database.url, f"ALTER SYSTEM SET {setting}")

    def serve(*chain, rule="scram-sha-256"):
        files = {
            "server.crt": [f"{it}.crt" for it in chain],
            "server.key": [f"{chain[0]}.key"],
            "ca.crt": ["root.crt"],
        }
        for name, parts in files.items():
            (file := database.folder / name).write_text("".join((tmp_path / it).read_text() for it in parts))
            file.chmod(0o600)
            shutil.chown(file, database.folder.owner())
        database.allow_only(f"hostssl all all 127.0.0.1/32 {rule}")

    def connects(query, host="localhost"):
        url = f"postgres://floeberg:secret@{host}:{database.port}/postgres?hostaddr=127.0.0.1&{query}"
        ours = not refusal(url)
        assert psql_connects(url) == ours, url
        return ours

    def full(root):
        return f"sslmode=verify-full&sslrootcert={tmp_path}/{root}.crt"

    for chain, root in [(["alone"], "alone"), (["signed"], "root"), (["deep", "middle"], "root")]:
        serve(*chain)
        assert connects("sslmode=allow") and connects("ssl_max_protocol_version=TLSv1.2")
        assert connects(f"{full(root)}&channel_binding=require")
        assert not connects(full("other")) and not connects(full(root), "elsewhere")
    serve("forged", "signed")
    assert not connects(full("root"))
    serve("signed", rule="cert")
    identity = f"sslcert={tmp_path}/client.crt&sslkey={tmp_path}/client.key"
    assert connects(identity) and not connects(f"{identity}&channel_binding=require")


def test_round_trips(cluster):
    with closing(Relay(port_of(cluster.database))) as relay:
        node = replace(cluster, database=at_port(cluster.database, relay.port)).node("--role=requests")
        Rest(node.access).create_namespace("n")
        table, numbers = Rest(node.access).create_table("n"), count()
        small, large = table.put("small", os.urandom(5000)), table.put("large", os.urandom(500_000))

        def cost(request, prepare=lambda: None, tries=8):
            """The least of several, since a node also reads keys and policies again every few seconds."""
            counts = []
            for _ in range(tries):
                prepared, before = prepare(), relay.round_trips
                request(prepared)
                counts.append(relay.round_trips - before)
            return min(counts)

        def thousand():
            keys = [f"data/{next(numbers)}" for _ in range(1000)]
            for key in keys:
                table.put(key, b"x")
            return {"Objects": [{"Key": key} for key in keys]}

        assert cost(lambda _: table.load()) == 1
        assert cost(lambda _: aws.read(table.s3, small)) == cost(lambda _: aws.read(table.s3, large)) == 1
        assert cost(lambda _: table.put(f"data/{next(numbers)}", os.urandom(5000))) == 3
        assert cost(lambda keys: table.s3.delete_objects(Bucket=table.bucket, Delete=keys), thousand, 2) <= 10
        assert cost(lambda commit: ok(table.rest.post(table.path, commit)), table.next_append) == 3


def test_an_upload_does_not_wait_for_a_commit(cluster):
    node = cluster.node()
    Rest(node.access).create_namespace("n")
    table = Rest(node.access).create_table("n")
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(["psql", "-XAt", "-d", cluster.database], **options) as session:
        session.stdin.write("BEGIN; UPDATE tables SET modified_at = modified_at;\n")
        assert "UPDATE 1\n" in session.stdout
        assert aws.read(table.s3, table.put("new", b"data")) == b"data"


def test_the_longest_namespace_is_stored_and_listed(start_server, backend):
    rest, path = Rest(start_server(backend=backend).access), [os.urandom(128).hex()[:255] for _ in range(8)]
    rest.create_namespace(path)
    rest.create_table(path, os.urandom(128).hex()[:255])
    for depth in range(8):
        parent = "%1F".join(path[:depth])
        assert ok(rest.get(f"namespaces?parent={parent}"))["namespaces"] == [path[: depth + 1]]


def test_each_role_does_only_its_part(cluster):
    front = cluster.node("--role=requests", "--reclaim-interval=200ms", env=URGENT)
    Rest(front.access).create_namespace("n")
    channel = Channel(Rest(front.access).create_table("n", "rows"))
    channel.send({"id": 1, "s": "a"})
    assert channel.rows() == [{"id": 1, "s": "a"}]
    table = iceberg.catalog(front.access).create_table("n.t", ARROW_SCHEMA)
    for value in "abcdef":
        table.append(rows(value))
    assert not metrics(front)["reclaim_timestamp_seconds"]

    back = cluster.node("--role=jobs", "--reclaim-interval=200ms")
    front.run("maintain", "n.t")
    assert len(iceberg.data_files(table.refresh())) == 1 and values(table) == list("abcdef")
    done = 'jobs_total{job_type="compaction",outcome="done"}'
    assert metrics(back)[done] >= 1 and done not in metrics(front)
    eventually(lambda: metrics(back)["reclaim_timestamp_seconds"])
    refused = requests.get(f"{back.url}/iceberg/v1/config", timeout=60)
    assert refused.status_code == 503 and "only runs jobs" in refused.json()["error"]["message"]
    assert readiness(back) == (200, "ready")


def test_a_role_needs_other_nodes(tmp_path):
    done = floeberg("serve", "--data", tmp_path, "--role=jobs", check=False)
    assert done.returncode == 1 and "--role needs --database" in done.stderr


def test_one_node_reclaims_for_all(cluster):
    nodes = [cluster.node() for _ in range(3)]
    eventually(lambda: any(metrics(node)["reclaim_timestamp_seconds"] for node in nodes))
    time.sleep(6)
    assert sum(metrics(node)["reclaim_timestamp_seconds"] > 0 for node in nodes) == 1


def test_a_node_that_stops_in_a_pass_of_reclaim_gives_its_lease_back(cluster):
    node = cluster.node("--reclaim-interval", "200ms")
    waiting = "SELECT count(*) FROM pg_locks WHERE relation = 'commits'::regclass AND NOT granted"
    with subprocess.Popen(["psql", "-Xq", "-d", cluster.database], stdin=subprocess.PIPE) as holder:
        holder.stdin.write(b"BEGIN; LOCK TABLE commits;\n")
        holder.stdin.flush()
        eventually(lambda: psql(cluster.database, waiting) != "0")
        assert is_leased(cluster.database)
        assert node.stop() == 0
    assert not is_leased(cluster.database)


def test_a_node_stops_before_it_writes_to_a_newer_schema(cluster):
    node = cluster.node()
    rest = Rest(node.access)
    rest.create_namespace("before")
    psql(cluster.database, "INSERT INTO schema_versions SELECT MAX(version) + 1 FROM schema_versions")
    try:
        assert rest.post("namespaces", {"namespace": ["after"]}).status_code == 503
    except requests.ConnectionError:
        assert "stopping" in node.log()
    assert node.process.wait(60) == 1 and "upgrade Floeberg" in node.log()
    assert psql(cluster.database, "SELECT count(*) FROM namespaces") == "1"
