"""The command line, as a client of a running server."""

import json
import os
import pty
import re
import subprocess
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import pytest
from pyiceberg.exceptions import ForbiddenError, OAuthError

from support import aws, duck, iceberg, lance_api, manual, required_env, unique
from support.identities import allow, create_user, policy
from support.rest import Rest
from support.server import environment, floeberg
from support.table_bucket import bucket_name

RANDOM_ROOT_KEY = {"FLOEBERG_ROOT_ACCESS_KEY": None, "FLOEBERG_ROOT_SECRET_KEY": None}


def reported(server, *args):
    return json.loads(server.run(*args, "--json").stdout)


def failure(done):
    assert (done.returncode != 0, done.stdout) == (True, "")
    return done.stderr


def new_user(server):
    """Returns the name, and a key."""
    name = unique("user")
    server.run("user", "create", name)
    key = reported(server, "key", "create", name)
    return name, replace(server.access, access_key=key["access-key-id"], secret_key=key["secret-access-key"])


def test_every_command_has_an_example():
    def check(*command):
        text = floeberg(*command, "--help").stdout
        listed = re.search(r"^Commands:\n(.*?)\n\n", text, re.DOTALL | re.MULTILINE)
        if not listed:
            assert f"floeberg {' '.join(command)}" in text.partition("\nExample")[2], command
            return
        for name in set(re.findall(r"^  (\S+)", listed[1], re.MULTILINE)) - {"help"}:
            check(*command, name)

    check()


def test_bash_completes_a_command():
    script = floeberg("completions", "bash").stdout
    script += "COMP_WORDS=(floeberg table his); COMP_CWORD=2\n"
    script += '_floeberg floeberg his table; echo "${COMPREPLY[@]}"'
    assert subprocess.run(["bash"], input=script, capture_output=True, text=True).stdout == "history\n"


def test_the_manual_runs_beside_the_server_without_set_up(start_server, server):
    local = start_server(env=RANDOM_ROOT_KEY)
    home, here = local.data.parent, {"FLOEBERG_DATA": str(local.data)}
    (home / "floeberg-data").symlink_to(local.data)
    (home / "floeberg").symlink_to(Path(required_env("FLOEBERG_BIN")).resolve())
    script = manual.snippets(manual.page("commands"), "sh")[0]
    script += ". ./alice.env; floeberg bucket list"

    done = subprocess.run(
        ["/bin/sh", "-ec", script],
        cwd=home,
        env=environment({"PATH": str(home)}),
        capture_output=True,
        text=True,
    )

    assert re.search(r"write +namespace sales in analytics", done.stdout), done.stderr
    assert "user/alice is not authorized" in done.stderr
    assert "analytics" in floeberg("bucket", "list", env=here).stdout
    elsewhere = floeberg("bucket", "list", env=here | {"AWS_ENDPOINT_URL": server.url}, check=False)
    assert "set AWS_ACCESS_KEY_ID" in failure(elsewhere)
    nowhere = floeberg("bucket", "list", env={"FLOEBERG_DATA": str(home / "none")}, check=False)
    assert "set AWS_ENDPOINT_URL" in failure(nowhere)
    local.stop()
    assert "is it running?" in failure(floeberg("bucket", "list", env=here, check=False))


def test_buckets_and_namespaces(server):
    name = bucket_name()
    within = ("--bucket", name)
    arn = reported(server, "bucket", "create", name)["arn"]
    assert [name, arn] in [line.split()[:2] for line in server.run("bucket", "list").stdout.splitlines()]
    server.run("namespace", "create", 'a."b.c d"', *within)
    assert reported(server, "namespace", "list", *within) == [["a"]]
    assert server.run("namespace", "list", "a", "--bucket", arn).stdout == 'NAME\na."b.c d"\n'

    assert "not empty" in failure(server.run("bucket", "delete", name, check=False))
    assert "not empty" in failure(server.run("namespace", "drop", "a", *within, check=False))
    for namespace in ('a."b.c d"', "a"):
        server.run("namespace", "drop", namespace, *within)
    server.run("bucket", "delete", name)
    assert "floeberg bucket list" in failure(server.run("namespace", "list", *within, check=False))


def test_a_table_is_shown_renamed_and_dropped(server, catalog, namespace):
    table = catalog.create_table((namespace, "t"), iceberg.ARROW_SCHEMA, properties={"note": "\x1b[2Jred"})
    table.append(iceberg.rows("a", "b"))
    table.append(iceberg.rows("c"))
    old, new = f"{namespace}.t", f"{namespace}.u"

    shown = server.run("table", "show", old).stdout
    for line in (r"Rows +3", r"Data files +2", r"s +string +false", r"note +\\u\{1b\}\[2Jred"):
        assert re.search(f"^{line}$", shown, re.MULTILINE), shown
    assert reported(server, "table", "show", old)["metadata"]["table-uuid"] == str(table.metadata.table_uuid)
    first, second = (snapshot.snapshot_id for snapshot in table.snapshots())
    history = [line.split()[1:] for line in server.run("table", "history", old).stdout.splitlines()[1:]]
    assert history == [
        [str(second), "append", "1", "3", "root", "main"],
        [str(first), "append", "2", "2", "root"],
    ]
    assert [it["snapshot-id"] for it in reported(server, "table", "history", old)] == [second, first]

    server.run("table", "rename", old, "u")
    assert "floeberg table list" in failure(server.run("table", "show", old, check=False))
    server.run("table", "drop", new, "--purge")
    [dropped] = [
        it for it in reported(server, "table", "list", "--dropped") if it["namespace"] == [namespace]
    ]
    assert dropped["kept-until-ms"] > dropped["dropped-at-ms"]
    server.run("table", "undrop", new)
    assert iceberg.values(catalog.load_table(new)) == ["a", "b", "c"]


def test_a_lance_table_takes_the_same_commands(server):
    namespace = lance_api.new_namespace(server.access, name := unique("ns"))
    namespace.child("t").write([1])

    assert reported(server, "table", "show", f"{name}.t")["location"] == namespace.child("t").location()
    assert "not an Iceberg table" in failure(server.run("table", "history", f"{name}.t", check=False))
    server.run("table", "rename", f"{name}.t", "u")
    server.run("table", "drop", f"{name}.u")
    server.run("table", "undrop", f"{name}.u", "--as", "v")
    assert namespace.child("v").ids() == [1]


def test_check_reports_faults_as_json(start_server):
    server = start_server()
    catalog = iceberg.catalog(server.access)
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", iceberg.ARROW_SCHEMA)
    assert reported(server, "check")["faults"] == []
    iceberg.append_paths(table, [lost := f"{table.location()}/lost.parquet"])

    done = server.run("check", "--json", check=False)

    assert done.returncode == 1
    assert [fault["location"] for fault in json.loads(done.stdout)["faults"]] == [lost]


def on_a_terminal(server, *args):
    """What a command writes to standard error, when that is a terminal."""
    screen, terminal = pty.openpty()
    env = environment(server.access.env() | {"TERM": "xterm"})
    command = [required_env("FLOEBERG_BIN"), *args]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # Linux's way to say that the other end is closed.
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0, shown
    return shown.decode()


def test_long_work_shows_progress_on_a_terminal_only(start_server, tmp_path):
    server = start_server()
    for command, progress in ((["check"], "Check"), (["backup", tmp_path / "backup"], "Copying")):
        assert progress in on_a_terminal(server, *command)
        assert server.run(*command).stderr == ""


def test_the_operators_commands_report_as_json(start_server, tmp_path):
    server = start_server()
    Rest(server.access).create_namespace("n")
    Rest(server.access).create_table("n").put("data/large", os.urandom(2 << 20))
    (tmp_path / "new.key").write_text(os.urandom(32).hex())

    def alone(*args):
        return json.loads(floeberg(*args, "--json", env=server.env).stdout)

    assert alone("env", "--data", server.data)["AWS_ENDPOINT_URL"] == server.url
    first, second = (reported(server, "backup", tmp_path / "backup") for _ in range(2))
    assert [(it["blobs"], it["copied"]) for it in (first, second)] == [(1, 1), (1, 0)]
    target = ("--data", tmp_path / "restored", "--master-key-file", server.data / "master.key")
    assert alone("restore", tmp_path / "backup", *target) == {"records": second["records"], "blobs": 1}
    assert alone("rotate-key", "--new-master-key-file", tmp_path / "new.key", *target)["secret-keys"] == 1


def test_a_failure_says_what_to_try_next(server, namespace, table):
    for command, step in (
        (["key", "create", "nobody"], "floeberg user list"),
        (["bucket", "delete", "no-such-bucket"], "floeberg bucket list"),
        (["namespace", "create", namespace], "another name"),
        (["namespace", "drop", namespace], "floeberg table list"),
    ):
        assert step in failure(server.run(*command, check=False)), command
    for wrong in ({"secret_key": "wrong"}, {"access_key": "WRONG"}):
        env = replace(server.access, **wrong).env()
        for subject in ("user", "bucket", "table"):
            assert "check AWS_ACCESS_KEY_ID" in failure(floeberg(subject, "list", env=env, check=False))


def test_a_grant_on_a_table_is_for_that_table(server, catalog, namespace):
    mine, other = (namespace, "mine"), (namespace, "other")
    for name in (mine, other):
        catalog.create_table(name, iceberg.ARROW_SCHEMA).append(iceberg.rows("a"))
    user, access = new_user(server)
    own, on = iceberg.catalog(access), ("--table", f"{namespace}.mine")

    server.run("grant", "read", user, *on)
    with closing(duck.connect(access)) as db:
        assert db.sql(f"SELECT s FROM lake.{namespace}.mine").fetchall() == [("a",)]
    with pytest.raises(ForbiddenError):
        own.load_table(mine).transaction().set_properties(a="b").commit_transaction()
    server.run("grant", "write", user, *on)
    own.load_table(mine).append(iceberg.rows("b"))
    with pytest.raises(ForbiddenError):
        own.load_table(other)
    assert [it["access"] for it in reported(server, "grant", "list", user)] == ["write"]
    for command in (["drop", on[1]], ["rename", on[1], "x"], ["show", f"{namespace}.other"]):
        assert "not authorized" in failure(floeberg("table", *command, env=access.env(), check=False))

    server.run("grant", "revoke", user, *on)
    with pytest.raises(ForbiddenError):
        own.load_table(mine)
    assert "does not exist" in failure(server.run("grant", "read", user, "--table", "no.such", check=False))


def test_a_grant_by_name_outlasts_a_rebuild_and_the_other_is_marked_dead(server, catalog, namespace):
    name, on = (namespace, "t"), ("--table", f"{namespace}.t")
    catalog.create_table(name, iceberg.ARROW_SCHEMA)
    user, access = new_user(server)
    own = iceberg.catalog(access)

    def dead():
        return {it["granted-on"].split()[0]: it["dead"] for it in reported(server, "grant", "list", user)}

    server.run("grant", "read", user, *on)
    server.run("grant", "read", user, *on, "--by-name")
    assert dead() == {"table": False, "any": False}
    catalog.rename_table(name, (namespace, "old"))
    assert dead() == {"table": False, "any": False}
    catalog.drop_table((namespace, "old"))
    assert dead() == {"table": True, "any": False}
    assert server.run("grant", "list", user).stdout.count("(dead") == 1

    for table in ["t", "other"]:
        catalog.create_table((namespace, table), iceberg.ARROW_SCHEMA).append(iceberg.rows("new"))
    assert iceberg.values(own.load_table(name)) == ["new"]
    with pytest.raises(ForbiddenError):
        own.load_table((namespace, "other"))
    server.run("grant", "revoke", user, *on, "--by-name")
    with pytest.raises(ForbiddenError):
        own.load_table(name)


def test_a_change_of_one_grant_on_a_table_tells_of_the_other(server, catalog, namespace):
    catalog.create_table((namespace, "t"), iceberg.ARROW_SCHEMA)
    (user, _), on = new_user(server), ("--table", f"{namespace}.t")
    assert server.run("grant", "write", user, *on, "--by-name").stderr == ""
    for change in "read", "revoke":
        warning = server.run("grant", change, user, *on).stderr
        assert f"keeps the write grant on any table named {namespace}.t" in warning
    (kept,) = reported(server, "grant", "list", user)
    assert f"grant revoke {user} --name {kept['name']}" in warning

    catalog.drop_table((namespace, "t"))
    assert "does not exist" in failure(server.run("grant", "read", user, *on, "--by-name", check=False))
    server.run("grant", "revoke", user, *on, "--by-name")
    assert reported(server, "grant", "list", user) == []


def test_a_grant_on_a_namespace_stops_there(server, catalog, namespace):
    # In a policy with variables, this name would stand for the next one.
    user, access = new_user(server)
    granted, other = f"{namespace}${{aws:username}}", f"{namespace}{user}"
    for name in (granted, other):
        catalog.create_namespace(name)
    own = iceberg.catalog(access)

    server.run("grant", "write", user, "--namespace", granted)
    own.create_table((granted, "t"), iceberg.ARROW_SCHEMA).append(iceberg.rows("a"))
    with pytest.raises(ForbiddenError):
        own.create_table((other, "t"), iceberg.ARROW_SCHEMA)
    grant = reported(server, "grant", "read", user, "--namespace", granted)
    assert [iceberg.values(own.load_table(name)) for name in own.list_tables(granted)] == [["a"]]
    with pytest.raises(ForbiddenError):
        own.drop_table((granted, "t"))
    server.run("grant", "revoke", user, "--name", grant["name"])
    assert reported(server, "grant", "list", user) == []


def test_a_grant_tells_a_dot_in_a_name_from_a_nested_namespace(server, catalog, namespace):
    flat, nested = (f"{namespace}.b",), (namespace, "b")
    for name in (flat, nested):
        catalog.create_namespace(name)
    for spelling, granted, other in ((f'"{namespace}.b"', flat, nested), (f"{namespace}.b", nested, flat)):
        user, access = new_user(server)
        server.run("grant", "read", user, "--namespace", spelling)
        assert iceberg.catalog(access).list_tables(granted) == []
        with pytest.raises(ForbiddenError):
            iceberg.catalog(access).list_tables(other)


def test_a_user_is_deleted_with_all_that_it_has(server):
    user, group = create_user(server.access, allow("s3tables:*")), unique("group")
    iam = aws.client(server.access, "iam")
    iam.create_group(GroupName=group)
    iam.add_user_to_group(GroupName=group, UserName=user.name)
    managed = iam.create_policy(PolicyName=group, PolicyDocument=policy(allow("s3tables:*")))["Policy"]
    iam.attach_user_policy(UserName=user.name, PolicyArn=managed["Arn"])
    second = reported(server, "key", "create", user.name)["access-key-id"]
    server.run("key", "delete", user.name, second)
    assert [it["access-key-id"] for it in reported(server, "key", "list", user.name)] == [
        user.access.access_key
    ]
    assert user.arn in server.run("user", "list").stdout

    assert "--yes" in failure(server.run("user", "delete", user.name, check=False))
    server.run("user", "delete", user.name, "--yes")

    assert user.name not in [it["user-name"] for it in reported(server, "user", "list")]
    with pytest.raises(OAuthError):
        iceberg.catalog(user.access)
