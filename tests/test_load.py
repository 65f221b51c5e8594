"""`floeberg load`."""

import gzip
import json
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import required_env, unique
from support.ingest import Channel, lines
from support.rest import error
from support.server import environment

CLEAN = "id,zip,name,price,day\n1,01234,Åse,1234.5,2026-03-04\n2,99999,,0.25,2026-03-25\n"
ROWS = [
    {"id": 1, "zip": "01234", "name": "Åse", "price": 1234.5, "day": "2026-03-04"},
    {"id": 2, "zip": "99999", "name": None, "price": 0.25, "day": "2026-03-25"},
]
TYPES = ["long", "string", "string", "double", "date"]
SAVED = {
    "clean": CLEAN.encode(),
    "byte order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("0.25", "0,25").encode(),
    "blank lines": ("\n" + CLEAN.replace("\n", "\n\n") + ",,,,\n").encode(),
    "title": ("Prices in March\n\n" + CLEAN).encode(),
    "padded title": ("Prices in March,,,,\n,,,,\n" + CLEAN).encode(),
    "local dates": CLEAN.replace("2026-03-04", "04/03/2026").replace("2026-03-25", "25/03/2026").encode(),
    "no last newline": CLEAN.rstrip().encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON lines": lines(ROWS),
    "JSON array": json.dumps(ROWS, indent=2).encode(),
}


class Loader:
    """Loads into the table `t` of a namespace that is not there yet."""

    def __init__(self, server, rest, folder):
        self.server, self.rest, self.folder, self.namespace = server, rest, folder, unique("ns")

    def file(self, content):
        (path := self.folder / unique("file")).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return path

    def run(self, *arguments, check=True):
        return self.server.run("load", f"{self.namespace}.t", *arguments, check=check)

    def __call__(self, content, *flags):
        return self.run(self.file(content), *flags)

    def refusal(self, content, *flags):
        done = self.run(self.file(content), *flags, check=False)
        assert done.returncode == 1, done
        return done.stderr

    @property
    def table(self):
        return self.rest.table(self.namespace)

    def rows(self):
        return Channel(self.table).rows()

    def assert_nothing_was_made(self):
        error(self.rest.get(f"namespaces/{self.namespace}"), 404)


@pytest.fixture
def load(server, rest, tmp_path):
    return Loader(server, rest, tmp_path)


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_loads_like_a_clean_one(load, how):
    done = load(SAVED[how])
    assert "zip string" in " ".join((done.stdout + done.stderr).split())
    assert (load.rows(), [it["type"] for it in load.table.columns()]) == (ROWS, TYPES)


def test_the_header_may_have_another_order_and_letter_case(load):
    load(CLEAN)
    load("Name, ID \nBo,3\n")
    assert load.rows()[2] == dict.fromkeys(ROWS[0]) | {"id": 3, "name": "Bo"}


@pytest.mark.parametrize(
    ("content", "option", "given", "value"),
    [
        ("v\n03/04/2026\n", "--date-format", "%m/%d/%Y", "2026-03-04"),
        ("v;id\n1.234;1\n", "--decimal", ",", 1234),
        ("1,Oslo\n2,Lima\n", "--header", "id,v", "Oslo"),
        ("v,2025,2026\nOslo,1,2\n", "--skip-lines", "0", "Oslo"),
        ("v,id\nÅse,1\n".encode("cp1252"), "--encoding", "windows-1252", "Åse"),
    ],
    ids=["date", "number", "no header", "years", "encoding"],
)
def test_what_is_ambiguous_names_the_option_to_give(load, content, option, given, value):
    assert option in load.refusal(content)
    load.assert_nothing_was_made()
    load(content, option, given)
    assert load.rows()[0]["v"] == value


def test_folders_urls_and_standard_input_are_one_commit(server, load, tmp_path):
    (folder := tmp_path / "folder").mkdir()
    pq.write_table(pa.table({"id": [1]}), folder / "a.parquet")
    (folder / "b.jsonl.gz").write_bytes(gzip.compress(lines([{"id": 2, "s": "x"}])))
    (folder / "_SUCCESS").touch()
    served = load.file("id\n3\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{web.server_port}/{served.name}"
        command = [required_env("FLOEBERG_BIN"), "load", f"{load.namespace}.t", folder, url, "-"]
        subprocess.run(command, input=b"id\n4\n", env=environment(server.access.env()), check=True)
        assert "404" in load.run(url + "-not", check=False).stderr
        web.shutdown()
    assert [tuple(it.values()) for it in load.rows()] == [(1, None), (2, "x"), (3, None), (4, None)]
    assert len(load.table.metadata()["snapshots"]) == 1


def test_the_names_of_hive_folders_are_columns(load, duckdb, tmp_path):
    values = "FROM (VALUES (1, 2025, 'a/b'), (2, 2026, NULL), (3, 2026, '007')) t(id, year, code)"
    duckdb.execute(f"COPY ({values}) TO '{tmp_path}/hive' (FORMAT parquet, PARTITION_BY (year, code))")
    load.run(tmp_path / "hive", "--partition", "year")
    assert [tuple(it.values()) for it in load.rows()] == duckdb.execute(values).fetchall()


def test_numbers_that_no_one_type_keeps_stay_text(load):
    load("v\n1234567890123456789\n0.5\n")
    assert load.rows() == [{"v": "0.5"}, {"v": "1234567890123456789"}]


def test_a_key_leaves_one_row_for_each_value(load):
    load("id,v\n1,a\n1,b\n", "--key", "id")
    assert load.rows() == [{"id": 1, "v": "b"}]


def test_a_loaded_table_gets_a_key_in_a_column_without_nulls(server, load):
    load(CLEAN)
    keyed = ["table", "set", f"{load.namespace}.t", "--key"]
    assert "name has nulls" in server.run(*keyed, "name", check=False).stderr
    server.run(*keyed, "id")
    load("id,name\n2,Bo\n", "--mode", "upsert")
    assert [it["name"] for it in load.rows()] == ["Åse", "Bo"]
    shown = server.run("table", "show", f"{load.namespace}.t").stdout
    assert ["Rows", "2"] in [line.split() for line in shown.splitlines()]


def test_the_modes(load, duckdb):
    load(CLEAN, "--partition", "month(day)", "--type", "price=decimal(9,2)")
    load(CLEAN)
    assert [it["price"] for it in load.rows()] == ["1234.50", "1234.50", "0.25", "0.25"]
    assert load.table.metadata()["partition-specs"][0]["fields"][0]["transform"] == "month"
    load(CLEAN, "--mode", "replace")
    assert "--key" in load.refusal(CLEAN, "--mode", "upsert")
    load("id,name,day\n2,Bo,2026-05-01\n3,Cy,\n3,Di,\n", "--mode", "upsert", "--key", "id")
    found = duckdb.execute(f"SELECT id, name FROM lake.{load.namespace}.t ORDER BY id").fetchall()
    assert found == [(1, "Åse"), (2, "Bo"), (3, "Di")]


def test_a_dry_run_checks_everything_and_changes_nothing(load):
    assert "2 rows" in load(CLEAN, "--dry-run").stdout
    assert "line 3" in load.refusal(CLEAN, "--dry-run", "--type", "price=decimal(9,1)")
    load.assert_nothing_was_made()


def test_a_bad_last_line_undoes_the_parts_that_were_sent(server, load):
    good = "id\n" + "".join(f"{at}\n" for at in range(450_000))
    assert "line 450002" in load.refusal(good + "x\n", "--type", "id=long")
    load.assert_nothing_was_made()
    load("id\n-1\n")
    assert "column id" in load.refusal(good + "x\n", "--mode", "replace")
    assert load.rows() == [{"id": -1}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b\n1,2\n1,2,3\n3,4\n", "line 3"),
        ('a,b\n1,"open\n2,x\n', "quote"),
        ("a,A\n1,2\n", "twice"),
        (b"PK\x03\x04rest", "ZIP"),
        ('{"a": 1}\n{"a": \n', "line 2"),
    ],
    ids=lambda it: it if len(it) < 7 else "",
)
def test_a_broken_file_is_refused_by_its_cause(load, content, cause):
    assert cause in load.refusal(content)
    load.assert_nothing_was_made()
