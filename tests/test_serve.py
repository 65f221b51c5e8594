"""`floeberg serve` and `floeberg env`: the first start, the settings, and stopping."""

import json
import signal
import socket
import stat
import time

import pytest
import requests

from support.access import Access
from support.rest import Rest, ok
from support.server import ROOT_ACCESS_KEY, ROOT_SECRET_KEY, floeberg

NO_ROOT_KEY = {"FLOEBERG_ROOT_ACCESS_KEY": None, "FLOEBERG_ROOT_SECRET_KEY": None}


def printed_access(server, env=None):
    lines = floeberg("env", "--data", server.data, env=env).stdout.splitlines()
    printed = dict(line.removeprefix("export ").split("=", 1) for line in lines)
    return Access(printed["AWS_ENDPOINT_URL"], printed["AWS_ACCESS_KEY_ID"], printed["AWS_SECRET_ACCESS_KEY"])


def refused_start(data, *flags, env=None):
    """What a server that must not start says."""
    done = floeberg("serve", "--data", data, "--listen", "127.0.0.1:0", *flags, env=env, check=False)
    assert done.returncode != 0 and "panicked" not in done.stderr
    return done.stderr


def vended(server, headers=None):
    rest = Rest(server.access)
    rest.create_namespace("n")
    return ok(rest.get(rest.create_table("n").path, headers))["config"]


def test_the_first_start_makes_a_private_key_that_outlives_restarts(start_server):
    server = start_server(env=NO_ROOT_KEY)
    access = printed_access(server)
    rest = Rest(access)
    rest.create_namespace("n")
    assert access.url == server.url and access.secret_key not in server.log()
    assert stat.S_IMODE(server.data.stat().st_mode) == 0o700
    assert {stat.S_IMODE((server.data / name).stat().st_mode) for name in ("root.key", "master.key")} == {
        0o600
    }

    server.restart()
    assert printed_access(server) == access
    assert ok(rest.get("namespaces"))["namespaces"] == [["n"]], "the old token still works"


def test_a_given_root_key_replaces_the_made_one_and_is_not_kept(start_server):
    server = start_server(env=NO_ROOT_KEY)
    made = printed_access(server)
    server.env = {"FLOEBERG_ROOT_ACCESS_KEY": ROOT_ACCESS_KEY, "FLOEBERG_ROOT_SECRET_KEY": ROOT_SECRET_KEY}
    server.restart()
    assert Rest(made, sigv4="s3tables").get("namespaces").status_code == 401
    assert printed_access(server, server.env) == server.access
    assert "FLOEBERG_ROOT_SECRET_KEY" in floeberg("env", "--data", server.data, check=False).stderr


def test_health_needs_no_key(server):
    assert [requests.get(f"{server.url}/{path}").status_code for path in ("healthz", "readyz")] == [200, 200]


def test_a_second_server_on_the_same_data_is_refused(server):
    assert "is in use by another server" in refused_start(server.data)
    assert printed_access(server, server.env).url == server.url


def test_the_vended_endpoint_is_the_address_used_or_the_public_one(start_server):
    assert vended(start_server(), {"Host": "lake.internal:9"})["s3.endpoint"] == "http://lake.internal:9/"
    public = start_server("--public-url", "https://lake.example/")
    assert vended(public)["s3.endpoint"] == "https://lake.example/"


@pytest.mark.parametrize(
    ("flags", "env", "region"),
    [
        ([], {}, "from-file"),
        ([], {"FLOEBERG_REGION": "from-variable"}, "from-variable"),
        (["--region", "from-flag"], {"FLOEBERG_REGION": "from-variable"}, "from-flag"),
    ],
)
def test_a_flag_beats_a_variable_which_beats_the_file(start_server, tmp_path, flags, env, region):
    file = tmp_path / "floeberg.toml"
    file.write_bytes('\ufeffregion = "from-file"\r\npublic_url = "http://lake"\r\n'.encode())
    config = vended(start_server(*flags, env={"FLOEBERG_CONFIG": str(file), **env}))
    assert (config["s3.region"], config["s3.endpoint"]) == (region, "http://lake/")


@pytest.mark.parametrize(
    ("flags", "env", "file", "named"),
    [
        (["--regoin", "x"], {}, "", "--regoin"),
        (["--trash-retention", "7"], {}, "", "--trash-retention"),
        (["--public-url", "lake.example"], {}, "", "--public-url"),
        (["--database", "mysql://user:hunter2@db"], {}, "", "--database"),
        (["--master-key-file", "absent.key"], {}, "", "absent.key"),
        ([], {"FLOEBERG_REGOIN": "x"}, "", "FLOEBERG_REGOIN"),
        ([], {"FLOEBERG_MEMORY_BUDGET": "lots"}, "", "memory-budget"),
        ([], {"FLOEBERG_ROOT_ACCESS_KEY": "ALONE"}, "", "FLOEBERG_ROOT_SECRET_KEY"),
        ([], {}, 'regoin = "x"', "did you mean region"),
        ([], {}, "region = true", "region must be a string"),
        ([], {}, 'body-timeout = "soon"', "settings.toml: invalid value 'soon' for '--body-timeout"),
        ([], {}, 'region =\u00a0"a"', "no-break space"),
        ([], {}, 'region = ["a", "b"]', "region must be a string"),
        ([], {}, 'source = ["/mnt/lake", "/"]', "overlaps the server's own"),
        ([], {}, "\ndatabase = postgres://user:hunter2@db", "line 2"),
    ],
)
def test_a_mistyped_setting_stops_the_start_and_is_named(tmp_path, flags, env, file, named):
    (tmp_path / "settings.toml").write_text(file)
    said = refused_start(tmp_path / "data", "--config", tmp_path / "settings.toml", *flags, env=env)
    assert named in said and "hunter2" not in said


def test_the_region_and_the_master_key_stay_those_of_the_first_start(start_server, tmp_path):
    key, other = tmp_path / "key", tmp_path / "other"
    key.write_text("ab" * 32 + "\n")
    other.write_text("cd" * 32)
    server = start_server("--region", "eu-west-1", "--master-key-file", str(key))
    server.stop()
    assert "master key" in refused_start(server.data)
    assert "master key is not the one" in refused_start(server.data, "--master-key-file", other)
    assert "eu-west-1" in refused_start(server.data, "--master-key-file", key, "--region", "us-east-1")
    server.flags = ["--master-key-file", str(key)]
    assert vended(server.start())["s3.region"] == "eu-west-1"


def test_sigterm_lets_a_request_in_flight_finish(start_server):
    server = start_server()
    rest, body = Rest(server.access), json.dumps({"namespace": ["late"]}).encode()
    head = (
        f"POST /v1/namespaces HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {rest.token}\r\n"
        f"Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(head.encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 100")
        server.process.send_signal(signal.SIGTERM)
        while "stopping" not in server.log():
            time.sleep(0.01)
        connection.sendall(body)
        assert connection.recv(1000).startswith(b"HTTP/1.1 200")
    assert server.process.wait(60) == 0
    server.start()
    ok(rest.head("namespaces/late"), 204)
