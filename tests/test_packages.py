"""Each way to install Floeberg, compiled for real and used outside the checkout.

They build with the dev profile, beside the other builds of ./test, so that most dependencies are reused.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib

import pytest

from support import CACHE, ROOT, iceberg, manual, required_env

pytestmark = [pytest.mark.xdist_group("packages"), pytest.mark.timeout(3600)]

# maturin, pytest and the clients, which a new environment lacks.
BORROWED = {"PYTHONPATH": sysconfig.get_path("purelib")}


def run(*command, env=None, cwd=None):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def building(home):
    """The variables of a build. Only its intermediate files are shared: the binary under test must stay."""
    # `cargo install --git` does not read this file, and would compile SQLite again for the difference.
    configured = tomllib.loads((ROOT / ".cargo/config.toml").read_text())["env"]
    return configured | {
        "CARGO_BUILD_BUILD_DIR": required_env("CARGO_TARGET_DIR"),
        "CARGO_TARGET_DIR": str(home / "target"),
        "CARGO_INCREMENTAL": "0",
        "MATURIN_PEP517_ARGS": "--profile dev --compression-method stored",
    }


@pytest.fixture(scope="module")
def git_url():
    """A repository of the files as they are now. Cargo keeps a copy for each URL, so it is fixed."""
    repository = CACHE / "floeberg.git"
    shutil.rmtree(repository, ignore_errors=True)
    run("git", "init", "--bare", repository)
    git = ["git", "--git-dir", repository, "--work-tree", ROOT, "-c", "commit.gpgsign=false"]
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--message=Now")
    return repository.as_uri()


@pytest.fixture
def does_the_main_job(start_server, monkeypatch, tmp_path):
    def check(program):
        monkeypatch.setenv("FLOEBERG_BIN", str(program))
        monkeypatch.chdir(tmp_path)
        server = start_server()
        server.run("namespace", "create", "n")
        catalog = iceberg.catalog(server.access)
        catalog.create_table("n.t", iceberg.ARROW_SCHEMA).append(iceberg.rows("a", "b"))
        assert iceberg.values(catalog.load_table("n.t")) == ["a", "b"]
        assert json.loads(server.run("check", "--deep", "--json").stdout)["tables"] == 1

    return check


def cargo_install(root, building, *source):
    run("cargo", "install", "--locked", "--debug", "--root", root, *source, env=building, cwd=root.parent)
    assert [program.name for program in (root / "bin").iterdir()] == ["floeberg"]
    return root / "bin/floeberg"


def new_environment(folder):
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin/python"


def test_cargo_installs_from_a_path(home, building, does_the_main_job):
    does_the_main_job(cargo_install(home / "from-path", building, "--path", ROOT))


@pytest.fixture(scope="module")
def python(home, building):
    """The interpreter of an environment that has the wheel, and nothing else."""
    options = building["MATURIN_PEP517_ARGS"].split()
    run("maturin", "build", *options, "--out", home, cwd=ROOT, env=building)
    python = new_environment(home / "from-wheel")
    run(python, "-m", "pip", "install", "--no-index", *home.glob("*.whl"))
    return python


def test_pip_installs_the_wheel(python, does_the_main_job):
    does_the_main_job(python.with_name("floeberg"))


def test_the_manuals_tests_pass(python, tmp_path):
    [tests] = manual.snippets(manual.section("clients", "In your tests"), "python")
    (tmp_path / "test_manual.py").write_text(tests)
    env = BORROWED | {"FLOEBERG_DATABASE": "ignored"}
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
    env = {"TMPDIR": str(tmp_path)}
    printed = run(python, "-c", script, python.with_name("floeberg"), cwd=tmp_path, env=env)
    assert "arn:aws:s3tables:eu-west-1:000000000000:bucket/warehouse" in printed
    assert "--trash-retention" in printed
    assert list(tmp_path.iterdir()) == []


@pytest.fixture(scope="module")
def python_from_git(home, building, git_url):
    python = new_environment(home / "pip-from-git")
    offline = ["--no-index", "--no-build-isolation", "--check-build-dependencies"]
    run(python, "-m", "pip", "install", *offline, f"git+{git_url}", env=building | BORROWED, cwd=home)
    return python


def test_pip_installs_from_git(python_from_git, does_the_main_job, tmp_path):
    run(python_from_git, "-c", "import floeberg\nwith floeberg.Server(): pass", cwd=tmp_path)
    does_the_main_job(python_from_git.with_name("floeberg"))


# Cargo takes whatever it has compiled under a crate's name for a git checkout's, without looking at the
# files. After pip's build, that is this very commit.
@pytest.mark.usefixtures("python_from_git")
def test_cargo_installs_from_git(home, building, git_url, does_the_main_job):
    does_the_main_job(cargo_install(home / "cargo-from-git", building, "--git", git_url, "floeberg"))
