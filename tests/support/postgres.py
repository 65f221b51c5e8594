"""Fresh databases on the PostgreSQL server that ./test starts."""

import subprocess

from support import required_env, unique


def psql(url: str, sql: str) -> str:
    """Runs one statement and returns its rows, unaligned."""
    done = subprocess.run(["psql", "-XAtq", "-d", url, "-c", sql], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"psql failed on {sql}: {done.stderr}")
    return done.stdout.strip()


def create_database() -> str:
    """Makes an empty database and returns its URL."""
    admin, name = required_env("FLOEBERG_TEST_POSTGRES"), unique("test")
    psql(admin, f"CREATE DATABASE {name}")
    return f"{admin.rpartition('/')[0]}/{name}"


def drop_database(url: str) -> None:
    psql(required_env("FLOEBERG_TEST_POSTGRES"), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
