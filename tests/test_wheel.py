"""The Python package, built by maturin and installed in a new environment."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from support import ROOT, manual, required_env

pytestmark = pytest.mark.xdist_group("wheel")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cargo_that_has_built(home):
    """Cargo, except that it answers a build with the program under test: compiling again takes minutes."""
    packages = json.loads(run("cargo", "metadata", "--no-deps", "--format-version=1", cwd=ROOT))["packages"]
    [package] = [it for it in packages if it["name"] == "floeberg"]
    [target] = [it for it in package["targets"] if it["kind"] == ["bin"]]
    program = home / "floeberg"
    shutil.copy(required_env("FLOEBERG_BIN"), program)
    artifact = {
        "reason": "compiler-artifact",
        "package_id": package["id"],
        "manifest_path": package["manifest_path"],
        "target": target,
        "profile": {"opt_level": "0", "debug_assertions": True, "overflow_checks": True, "test": False},
        "features": [],
        "filenames": [str(program)],
        "executable": str(program),
        "fresh": True,
    }
    (home / "built.json").write_text(json.dumps(artifact) + "\n")
    cargo = home / "cargo"
    cargo.write_text(f'#!/bin/sh\n[ "$1" = rustc ] && exec cat "{home}/built.json"\nexec cargo "$@"\n')
    cargo.chmod(0o755)
    return cargo


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """The interpreter of an environment that has the wheel, and nothing else."""
    home = tmp_path_factory.mktemp("wheel")
    env = os.environ | {"CARGO": str(cargo_that_has_built(home)), "CARGO_TARGET_DIR": str(home / "target")}
    run("maturin", "build", "--out", home, "--compression-method", "stored", cwd=ROOT, env=env)
    run(sys.executable, "-m", "venv", home / "venv")
    run(home / "venv/bin/pip", "install", "--no-index", *home.glob("*.whl"))
    yield home / "venv/bin/python"
    shutil.rmtree(home)


def test_the_manuals_tests_pass(python, tmp_path):
    [tests] = manual.snippets(manual.section("clients", "In your tests"), "python")
    (tmp_path / "test_manual.py").write_text(tests)
    # pytest and the clients are borrowed from this environment.
    env = os.environ | {"PYTHONPATH": sysconfig.get_path("purelib"), "FLOEBERG_DATABASE": "ignored"}
    assert "2 passed" in run(python, "-m", "pytest", cwd=tmp_path, env=env)


def test_a_server_leaves_nothing_behind_and_says_why_it_failed(python, tmp_path):
    script = """
import importlib.resources, socket, subprocess, sys, floeberg
assert importlib.resources.files("floeberg").joinpath("py.typed").is_file()
with floeberg.Server(region="eu-west-1") as server:
    subprocess.run([sys.argv[1], "bucket", "list"], env=server.env, check=True)
    port = int(server.url.rpartition(":")[2])
assert socket.socket().connect_ex(("127.0.0.1", port)) != 0
try:
    floeberg.Server("--trash-retention", "soon").__enter__()
except RuntimeError as error:
    print(error)
"""
    env = os.environ | {"TMPDIR": str(tmp_path)}
    printed = run(python, "-c", script, python.with_name("floeberg"), cwd=tmp_path, env=env)
    assert "arn:aws:s3tables:eu-west-1:000000000000:bucket/warehouse" in printed
    assert "--trash-retention" in printed
    assert list(tmp_path.iterdir()) == []
