"""A table from a file, in the console."""

import gzip
import io
import re
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import iceberg, unique
from support.console import Visitor
from support.identities import allow, create_user, with_key
from support.server import environment

CSV = (
    "Sales of March\r\n\r\nid;city;total;day\r\n"
    '1;Tromsø;1,50;13.03.2026\r\n2;"<b>Oslo</b>";20,25;14.03.2026\r\n'
)
PHONE = {"viewport": {"width": 360, "height": 700}}


def upload(console, name, content):
    console.field("File").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})
    console.press("Show the columns")


def types(console):
    return console.page.locator("td select option:checked").all_inner_texts()


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["desktop", "phone"])
def test_a_new_user_gets_from_an_empty_server_to_a_table_that_a_colleague_reads(
    open_console, start_server, screen
):
    server = start_server(env={"FLOEBERG_ROOT_ACCESS_KEY": None, "FLOEBERG_ROOT_SECRET_KEY": None})
    console = open_console(server.url, **screen)
    console.open("/")
    printed = subprocess.check_output(console.text(".hint code"), shell=True, text=True, env=environment({}))
    key = [re.search(f"{name}=(\\S+)", printed)[1] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")]
    console.sign_in(with_key(server.access, {"AccessKeyId": key[0], "SecretAccessKey": key[1]}), "/")
    console.follow("Upload a file")
    upload(console, "March Sales.csv", b"\xef\xbb\xbf" + CSV.encode())
    assert console.rows("Rows: 2") == [
        ["1", "Tromsø", "1.5", "2026-03-13"],
        ["2", "<b>Oslo</b>", "20.25", "2026-03-14"],
    ]
    assert types(console) == ["long (found)", "string (found)", "double (found)", "date (found)"]
    assert console.fits()
    console.field("Type of total").select_option("decimal(18, 2)")
    console.press("Create table")
    assert console.said().startswith("Created uploads.march_sales. Rows: 2.")
    assert [row[2] for row in console.rows()] == ["1.50", "20.25"]

    console.follow("Access")
    console.field("User name").fill("colleague")
    console.press("Create user and grant")
    assert console.fits()
    key, secret, _ = re.findall(r"=(\S+)", console.text("[role=status] pre"))
    access, colleague = (
        with_key(server.access, {"AccessKeyId": key, "SecretAccessKey": secret}),
        open_console(server.url),
    )
    colleague.sign_in(access)
    colleague.follow("uploads.march_sales")
    colleague.follow("Rows")
    assert [row[1] for row in colleague.rows()] == ["Tromsø", "<b>Oslo</b>"]
    assert iceberg.catalog(access).load_table("uploads.march_sales").scan().to_arrow()["id"].to_pylist() == [
        1,
        2,
    ]


def test_a_file_that_cannot_be_read_says_why_and_is_read_again(console, server, catalog, namespace):
    console.sign_in(server.access, f"/console/upload?namespace={namespace}")
    upload(console, "sales.csv.gz", gzip.compress(CSV.encode("cp1252")))
    assert "not UTF-8" in console.refusal() and console.button("Create table").count() == 0
    console.field("Encoding (--encoding)").fill("windows-1252")
    console.press("Read it again")
    console.field("Type of city").select_option("int")
    console.press("Create table")
    assert "column city" in console.refusal() and types(console)[1] == "int"
    assert catalog.list_tables(namespace) == []
    assert f"{namespace}.sales" not in server.run("table", "list", "--dropped").stdout

    console.field("Type of city").select_option("string")
    console.field("Values that are null (--null)").fill("NA")
    console.press("Create table")
    assert "No table was made yet" in console.text() and types(console)[1] == "string"
    catalog.create_table((namespace, "sales"), iceberg.ARROW_SCHEMA)
    console.press("Create table")
    assert "already exists" in console.refusal()
    console.field("Table").fill(f"{namespace}.other")
    console.press("Create table")
    assert catalog.load_table((namespace, "other")).scan().to_arrow()["city"][0].as_py() == "Tromsø"


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), sink := io.BytesIO())
    return sink.getvalue()


NESTED = [{"id": 1, "tags": ["a"], "place": {"x": 1.5}}, {"id": 2, "tags": [], "place": None}]


@pytest.mark.parametrize(
    ("name", "content", "rows"),
    [
        ("a.parquet", parquet(NESTED), NESTED),
        ("a.jsonl", b'{"id": 1, "tags": ["a"], "place": {"x": 1.5}}\n{"id": 2, "tags": []}', NESTED),
        ("a.tsv", "n\ts\n1\té\n".encode("utf-16"), [{"n": 1, "s": "é"}]),
        ("a.csv", b"n\n" + b"7\n" * 250_000, [{"n": 7}] * 250_000),
    ],
    ids=["parquet", "json", "utf-16", "two parts"],
)
def test_each_format_is_loaded_once(server, catalog, namespace, name, content, rows):
    root, table = Visitor(server.access), f"{namespace}.t"
    at = root.post("/console/upload", files={"file": (name, content)}, table=table).url.removeprefix(
        server.url
    )
    once = unique("once")
    for _ in range(2):
        assert f"Created {table}." in root.post(at, action="create", table=table, once=once).text
    assert catalog.load_table(table).scan().to_arrow().to_pylist() == rows
    assert "no longer kept" in root.get(at).text


def test_an_upload_needs_the_right_and_is_its_senders_alone(start_server, backend):
    server = start_server(backend=backend)
    root, reader = Visitor(server.access), Visitor(create_user(server.access, allow("s3tables:Get*")).access)

    def send(visitor, content):
        return visitor.post("/console/upload", files={"file": ("t.csv", content)})

    assert send(reader, b"a\n1").status_code == 403
    pages = [send(root, b"a\n1").url.removeprefix(server.url) for _ in range(11)]
    assert [root.get(at).ok and "Create table" in root.get(at).text for at in pages] == [False] + [True] * 10
    assert reader.get(pages[-1].partition("&done")[0]).status_code == 404
    assert "it is empty" in send(root, b"").text
    assert "save it as CSV" in send(root, b"PK\x03\x04").text
    assert "at most 50 MiB" in send(root, gzip.compress(bytes(51 << 20))).text
    assert "no faults" in server.run("check", "--deep").stdout
