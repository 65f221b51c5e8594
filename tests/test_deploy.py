"""deploy/, as far as it can be tried without a container engine or systemd: each file's command line is
run against the binary, with its paths moved under a temporary folder and its address to loopback."""

import json
import re
import subprocess

import pytest
import requests
import yaml

from support import ROOT, required_env
from support.backups import caught_up, on_s3
from support.certificates import Authority
from support.cluster import new_key, upstream
from support.rest import Rest
from support.server import ROOT_ACCESS_KEY, ROOT_SECRET_KEY

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/floeberg"


@pytest.fixture
def serve(start_server, tmp_path):
    """Starts a server from the arguments after the program's name."""

    def start(arguments, env=None):
        command, *flags = [re.sub("=/(?=var|etc)", f"={tmp_path}/", argument) for argument in arguments]
        assert command == "serve"
        # The fixture gives these two itself.
        own = [flag for flag in flags if not flag.startswith(("--data=", "--listen="))]
        server = start_server(*own, env=env)
        assert "is not a setting" not in server.log()
        return server

    return start


def render(tmp_path, values):
    """The chart's objects, by kind. Those of the pods for jobs have "jobs" after it."""
    (tmp_path / "values.json").write_text(json.dumps(values))
    options = [CHART, "--values", tmp_path / "values.json"]
    subprocess.run(["helm", "lint", "--strict", *options], check=True)
    text = subprocess.check_output(["helm", "template", "lake", *options], text=True)
    objects = [found for found in yaml.safe_load_all(text) if found]
    return {it["kind"] + " jobs" * it["metadata"]["name"].endswith("-jobs"): it for it in objects}


def container(objects):
    return objects["Deployment"]["spec"]["template"]["spec"]["containers"][0]


def variables(objects, secret):
    secret |= {"root-access-key": ROOT_ACCESS_KEY, "root-secret-key": ROOT_SECRET_KEY}
    return {
        entry["name"]: entry.get("value") or secret[entry["valueFrom"]["secretKeyRef"]["key"]]
        for entry in container(objects)["env"]
    }


def mount(objects, name, tmp_path):
    [path] = [entry["mountPath"] for entry in container(objects)["volumeMounts"] if entry["name"] == name]
    (folder := tmp_path / path.lstrip("/")).mkdir(parents=True)
    return folder


def assert_probes_pass(objects, server, **options):
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        get = container(objects)[probe]["httpGet"]
        assert requests.get(f"{get['scheme']}://127.0.0.1:{server.port}{get['path']}", **options).ok


def test_the_chart_runs_one_node_with_a_volume(serve, tmp_path):
    objects = render(tmp_path, {})
    assert set(objects) == {"Deployment", "PersistentVolumeClaim", "Service"}
    new_key(mount(objects, "keys", tmp_path) / "master-key")
    server = serve(container(objects)["args"], variables(objects, {}))
    assert_probes_pass(objects, server)
    Rest(server.access).create_namespace("n")
    assert '"action":"s3tables:CreateNamespace"' in server.log()


def test_the_chart_runs_replicas_on_postgres_and_s3(cluster, serve, tmp_path):
    s3, authority = upstream(), Authority(tmp_path)
    values = {
        "cluster": {"enabled": True, "replicas": 3, "storage": cluster.flags[3], "endpoint": s3.url},
        "tlsSecretName": "pods",
        "ingress": {"enabled": True, "host": "lake.example.com", "tlsSecretName": "front"},
        "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
        "settings": {"trash-retention": "30d"},
    }
    objects = render(tmp_path, values)
    assert set(objects) == {"Deployment", "Ingress", "PodDisruptionBudget", "Service", "ServiceMonitor"}
    assert objects["Deployment"]["spec"]["replicas"] == 3
    assert objects["ServiceMonitor"]["metadata"]["labels"]["release"] == "prometheus"

    new_key(mount(objects, "keys", tmp_path) / "master-key")
    folder = mount(objects, "tls", tmp_path)
    for file, name in zip(authority.issue(), ("tls.crt", "tls.key"), strict=True):
        file.rename(folder / name)
    secret = {"aws-access-key-id": s3.access_key, "aws-secret-access-key": s3.secret_key}
    server = serve(
        container(objects)["args"], variables(objects, secret | {"database-url": cluster.database})
    )
    assert_probes_pass(objects, server, verify=authority.certificate)
    assert "https://lake.example.com/iceberg" in server.log() and not (server.data / "catalog.db").exists()


def test_the_chart_gives_jobs_pods_of_their_own(cluster, serve, tmp_path):
    s3, sources = upstream(), [str(ROOT / "deploy"), str(ROOT / "docs")]
    jobs = {"replicas": 1, "nodeSelector": {"pool": "batch"}}
    values = {
        "cluster": {"enabled": True, "storage": cluster.flags[3], "endpoint": s3.url, "jobs": jobs},
        "settings": {"memory-budget": 1 << 30, "source": sources, "table-metrics": True},
    }
    objects = render(tmp_path, values)
    new_key(mount(objects, "keys", tmp_path) / "master-key")
    secret = {"aws-access-key-id": s3.access_key, "aws-secret-access-key": s3.secret_key}
    for kind, role, pool in [("Deployment", "requests", {}), ("Deployment jobs", "jobs", {"pool": "batch"})]:
        one, pod = {"Deployment": objects[kind]}, objects[kind]["spec"]["template"]
        expected = {f"--role={role}", "--memory-budget=1073741824", *(f"--source={it}" for it in sources)}
        assert expected <= set(container(one)["args"]) and pod["spec"]["nodeSelector"] == pool
        assert (pod["metadata"]["labels"] == objects["Service"]["spec"]["selector"]) == (role == "requests")
        server = serve(container(one)["args"], variables(one, secret | {"database-url": cluster.database}))
        assert_probes_pass(one, server)
        assert container(one)["readinessProbe"]["httpGet"]["path"] == "/healthz"


@on_s3
def test_the_chart_runs_a_node_with_a_backup_and_its_standby(backup, serve, tmp_path):
    s3 = upstream()
    secret = {"backup-access-key-id": s3.access_key, "backup-secret-access-key": s3.secret_key}
    for standby in (False, True):
        objects = render(tmp_path, {"backup": {"url": backup.url, "endpoint": s3.url, "standby": standby}})
        if not standby:
            new_key(mount(objects, "keys", tmp_path) / "master-key")
        server = serve(container(objects)["args"], variables(objects, secret))
        caught_up(server)
        assert_probes_pass(objects, server)
        assert ("this server is a standby" in server.log()) == standby


@on_s3
def test_the_compose_file_for_a_backup_starts_one(backup, serve):
    compose = yaml.safe_load((DEPLOY / "compose.backup.yaml").read_text())
    given, env = (
        backup.env() | {"FLOEBERG_BACKUP": backup.url},
        compose["services"]["floeberg"]["environment"],
    )
    assert env.pop("FLOEBERG_MASTER_KEY_FILE") == f"/run/secrets/{next(iter(compose['secrets']))}"
    env = {
        name: re.sub(r"\$\{(\w+):.(.*)\}", lambda it: given.get(it[1], it[2]), text)
        for name, text in env.items()
    }
    caught_up(serve(["serve", backup.key], env))


def test_the_image_and_the_compose_file_start_a_server(serve):
    dockerfile = dict(
        line.split(" ", 1) for line in re.findall("(?m)^[A-Z]+ .*", (DEPLOY / "Dockerfile").read_text())
    )
    assert dockerfile["USER"] == "10001:10001"
    env = dict(pair.split("=") for pair in dockerfile["ENV"].split())
    service = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["floeberg"]
    assert service["volumes"] == [f"data:{env['FLOEBERG_DATA']}"]
    for arguments in (json.loads(dockerfile["CMD"]), service["command"]):
        Rest(serve(arguments, env).access).create_namespace("n")


def test_the_systemd_unit_is_valid_and_starts_a_server(serve, tmp_path):
    unit = (DEPLOY / "floeberg.service").read_text()
    (tmp_path / "floeberg.service").write_text(
        unit.replace("/usr/local/bin/floeberg", required_env("FLOEBERG_BIN"))
    )
    verified = subprocess.run(
        ["systemd-analyze", "verify", tmp_path / "floeberg.service"], capture_output=True
    )
    assert verified.returncode == 0 and b"floeberg.service" not in verified.stderr, verified.stderr

    (logs := tmp_path / "var/log/floeberg").mkdir(parents=True)
    Rest(serve(re.search("(?m)^ExecStart=(.*)", unit)[1].split()[1:]).access).create_namespace("n")
    assert "CreateNamespace" in (logs / "audit.log").read_text()
