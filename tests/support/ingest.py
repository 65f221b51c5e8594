"""Rows in and out of a table, without an engine."""

import json
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlencode

import requests

from support import aws, commits
from support.access import Access
from support.commits import Json
from support.identities import table_arn
from support.rest import Rest, RestTable, ok

UPSERT = {"floeberg.ingest.mode": "upsert"}


def lines(rows: Iterable[Json]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def schema(columns: Mapping[str, Any], key: Iterable[str] = ()) -> Json:
    """`columns` gives each name its type, or a whole field as `{"field": {...}}`."""
    keys = list(key)
    fields = [
        {"id": at, "name": name, "required": name in keys}
        | (kind["field"] if isinstance(kind, dict) and "field" in kind else {"type": kind})
        for at, (name, kind) in enumerate(columns.items(), 1)
    ]
    ids = [it["id"] for it in fields if it["name"] in keys]
    return {"type": "struct", "fields": fields, "identifier-field-ids": ids}


def partitioned(**transforms: tuple[int, str]) -> Json:
    """A partition spec. Each name has the id of its source and its transform."""
    fields = [{"name": name, "source-id": at, "transform": how} for name, (at, how) in transforms.items()]
    return {"fields": fields}


class Channel:
    """The routes of one table's rows. Use one for each thread."""

    def __init__(self, table: RestTable, access: Access | None = None) -> None:
        self.table, self.rest = table, Rest(access or table.rest.access)
        self.name = f"{table.namespace[0]}.{table.name}"
        self.route = f"/floeberg/v1/warehouse/tables/{table.namespace[0]}/{table.name}"
        self.arn = table_arn(table.location)
        self.sdk = aws.client(self.rest.access, "s3tables")

    def post(self, body: bytes, kind: str = "application/x-ndjson", **headers: str) -> requests.Response:
        sent = {"Content-Type": kind} | commits.dashed(headers)
        return self.rest.post(f"{self.route}/rows", body, sent)

    def send(self, *rows: Json) -> None:
        assert ok(self.post(lines(rows))) == {"accepted-rows": len(rows)}

    def put_rows(self, payload: bytes, kind: str = "JSON") -> int:
        return int(self.sdk.put_rows(tableARN=self.arn, payload=payload, payloadFormat=kind)["acceptedRows"])

    def waiting(self) -> int:
        return int(self.sdk.get_channel(tableARN=self.arn)["approximateNumberOfBufferedRows"])

    def get(self, **query: Any) -> requests.Response:
        return self.rest.get(f"{self.route}/rows?{urlencode(query)}")

    def rows(self, **query: Any) -> list[Json]:
        """In the order of their first column."""
        reply = self.get(**{"limit": 10_000} | query)
        assert reply.status_code == 200, reply.text
        found = [json.loads(line) for line in reply.content.splitlines()]
        return sorted(found, key=lambda row: next(iter(row.values())))
