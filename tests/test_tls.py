"""TLS towards clients and towards PostgreSQL, and what a connection may send."""

import shutil
import socket
import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection

import pytest

from support import aws, eventually
from support.certificates import Authority
from support.identities import allow, create_user
from support.postgres import OwnPostgres, psql
from support.proxy import Proxy
from support.rest import Rest, ok
from support.server import floeberg


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


def test_clients_work_over_tls(start_server, authority, monkeypatch):
    certificate, key = authority.issue()
    server = start_server(f"--tls-cert={certificate}", f"--tls-key={key}")
    monkeypatch.setenv("AWS_CA_BUNDLE", str(authority.certificate))
    only_secure = allow("s3tables:*", Condition={"Bool": {"aws:SecureTransport": "true"}})
    rest = Rest(create_user(server.access, only_secure).access)
    rest.session.verify = str(authority.certificate)
    rest.create_namespace("n")
    table = rest.create_table("n")
    assert server.url.startswith("https://") and table.first["config"]["s3.endpoint"].startswith(server.url)
    assert aws.read(table.s3, table.put("key", b"x" * 300_000)) == b"x" * 300_000
    assert "no faults" in server.run("check").stdout


def test_a_new_certificate_is_taken_up_and_a_bad_one_is_not(start_server, authority):
    certificate, key = authority.issue("first")
    server = start_server(f"--tls-cert={certificate}", f"--tls-key={key}")
    context = ssl.create_default_context(cafile=authority.certificate)

    def connect():
        return HTTPSConnection("127.0.0.1", server.port, context=context, timeout=60)

    def subject(connection):
        connection.request("GET", "/healthz")
        assert connection.getresponse().read() == b"ok\n"
        return connection.sock.getpeercert()["subject"][0][0][1]

    kept = connect()
    assert subject(kept) == "first"
    new_certificate, new_key = authority.issue("second")
    new_certificate.replace(certificate)
    eventually(lambda: "the old certificate stays in use" in server.log())
    assert subject(connect()) == "first"
    new_key.replace(key)
    eventually(lambda: subject(connect()) == "second")
    assert subject(kept) == "first"

    with socket.create_connection(("127.0.0.1", server.port)):
        assert server.stop() == 0 and "cut off" not in server.log()


def test_a_bad_pair_stops_the_start(authority, tmp_path):
    (certificate, key), (_, other_key) = authority.issue(), authority.issue()
    for flags, saying in [
        ([f"--tls-cert={certificate}"], "give both"),
        ([f"--tls-cert={certificate}", f"--tls-key={other_key}"], "not a usable pair"),
        ([f"--tls-cert={key}", f"--tls-key={certificate}"], "holds no PEM certificate"),
        ([f"--tls-cert={tmp_path}/absent", f"--tls-key={key}"], "cannot read"),
    ]:
        done = floeberg("serve", "--data", tmp_path / "data", "--listen=127.0.0.1:0", *flags, check=False)
        assert done.returncode == 1 and saying in done.stderr, done.stderr


def test_clients_follow_the_public_url_through_a_proxy(start_server):
    server = start_server()
    with closing(Proxy(server.port)) as proxy:
        server.flags = ["--public-url", proxy.url]
        rest = Rest(server.restart().access)
        rest.create_namespace("n")
        rest.create_table("n").put("key", b"data")
        assert [(exchange.method, exchange.status) for exchange in proxy.exchanges] == [("PUT", 200)]


def test_postgres_tls_modes_mean_what_libpq_says(start_server, authority, tmp_path):
    ours, theirs = authority.certificate, Authority(tmp_path).certificate
    with closing(OwnPostgres()) as database:

        def starts(query, host="127.0.0.1"):
            url = f"{database.url.replace('127.0.0.1', host)}?{query}"
            server.database = url
            try:
                server.start().stop()
            except RuntimeError as refusal:
                assert "cannot open the database" in str(refusal)
                return False
            return True

        server = start_server(database=database.url)
        server.stop()
        assert not starts("sslmode=require")

        for source, name in zip(
            [*authority.issue(), ours], ["server.crt", "server.key", "ca.crt"], strict=True
        ):
            shutil.chown(shutil.copy(source, database.folder / name), database.folder.owner())
        psql(database.url, "ALTER SYSTEM SET ssl = on")
        psql(database.url, "ALTER SYSTEM SET ssl_ca_file = 'ca.crt'")
        database.allow_only("hostssl all all 127.0.0.1/32 trust")
        assert not starts("sslmode=disable") and not starts("sslmode=verify")
        assert starts("") and starts("application_name=x&sslmode=require")
        assert not starts(f"sslmode=require&sslrootcert={theirs}")
        assert starts(f"sslmode=verify-full&sslrootcert={ours}")
        assert not starts(f"sslmode=verify-full&sslrootcert={theirs}") and not starts("sslmode=verify-full")
        assert not starts(f"sslmode=verify-full&sslrootcert={ours}", "localhost")
        assert starts(f"sslmode=verify-ca&sslrootcert={ours}", "localhost")

        database.allow_only("hostssl all all 127.0.0.1/32 cert")
        certificate, key = authority.issue("floeberg")
        assert not starts("sslmode=require") and starts(f"sslmode=require&sslcert={certificate}&sslkey={key}")


@pytest.mark.parametrize("headers", [{f"x-{n}": "v" for n in range(101)}, {"x-long": "v" * 1_000_000}])
def test_too_large_a_head_is_refused(server, headers):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request("GET", "/healthz", headers=headers)
        assert connection.getresponse().status == 431


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("/iceberg/v1/namespaces", {}),
        ("/floeberg/v1/check", {}),
        ("/", {"X-Amz-Target": "AWSGlue.GetDatabases"}),
        ("/buckets", {"Authorization": "AWS4-HMAC-SHA256 Credential=A/20260101/r/s3tables/aws4_request"}),
        ("/", {"Authorization": "AWS4-HMAC-SHA256 Credential=A/20260101/r/iam/aws4_request"}),
    ],
)
def test_a_refusal_before_the_body_says_that_the_connection_ends(server, path, header):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request("POST", path, headers=header | {"Content-Length": "10"})
        reply = connection.getresponse()
        assert reply.status in (400, 401, 403) and reply.headers["Connection"] == "close"


def test_a_refusal_after_the_body_keeps_the_connection(rest):
    reply = rest.post("namespaces", {"namespace": 7})
    assert ok(reply, 400) and "Connection" not in reply.headers


def test_an_idle_connection_is_closed_when_the_setting_says(start_server):
    server = start_server("--idle-timeout=200ms")
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        assert connection.recv(1) == b""
