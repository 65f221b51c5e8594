"""The REST catalog's configuration, routing and namespaces."""

import re
from urllib.parse import quote

import pytest
import requests

from support import commits
from support.rest import Rest, error, namespace_path, ok

ARN = "arn:aws:s3tables:us-east-1:000000000000:bucket/warehouse"


@pytest.mark.parametrize("warehouse", ["", "warehouse", ARN, "arn:aws:s3tables:::bucket/warehouse"])
@pytest.mark.parametrize("base", ["/v1", "/iceberg/v1"])
def test_config_gives_a_prefix_that_works(rest, namespace, base, warehouse):
    prefix = ok(rest.get(f"{base}/config?warehouse={quote(warehouse)}"))["overrides"]["prefix"]
    ok(rest.head(f"{base}/{prefix}/namespaces/{namespace}"), 204)


@pytest.mark.parametrize("prefix", ["", f"{ARN}/", ARN.replace("/", "%2F") + "/"])
def test_the_prefix_may_be_absent_or_half_encoded(rest, namespace, prefix):
    ok(rest.head(f"/v1/{prefix}namespaces/{namespace}"), 204)


def test_an_unknown_warehouse_is_named(rest):
    assert "nope" in error(rest.get("/v1/config?warehouse=nope"), 404, "NoSuchWarehouseException")


def test_every_advertised_endpoint_is_routed_and_needs_a_key(server, rest):
    for endpoint in ok(rest.get("/v1/config"))["endpoints"]:
        method, pattern = endpoint.split()
        path = re.sub(r"\{.*?\}", "absent", pattern.replace("{prefix}", "warehouse"))
        reply = rest.request(method, path, {} if method == "POST" else None)
        assert reply.status_code in (200, 400, 404) and "no route" not in reply.text, endpoint
        assert requests.request(method, server.url + path).status_code == 401, endpoint


def test_an_unknown_route_or_method_gets_an_iceberg_error(rest):
    assert "no route" in error(rest.get("nothing/here"), 404)
    assert "no route" in error(rest.get("/iceberg/v2/config"), 404)
    assert "GET, POST" in error(rest.delete("namespaces"), 405)


def test_nested_namespaces_can_be_addressed(rest, namespace):
    rest.create_namespace([namespace, "x", "y"])
    assert ok(rest.get(f"namespaces/{namespace}%1Fx/tables"))["identifiers"] == []
    assert ok(rest.get(f"namespaces?parent={namespace}"))["namespaces"] == [[namespace, "x"]]
    assert ok(rest.get(f"namespaces?parent={namespace}%1Fx"))["namespaces"] == [[namespace, "x", "y"]]
    error(rest.get(f"namespaces?parent={namespace}%1Fz"), 404, "NoSuchNamespaceException")
    error(rest.delete(f"namespaces/{namespace}%1Fx"), 409, "NamespaceNotEmptyException")


def test_a_space_may_arrive_as_a_plus(rest, catalog, namespace):
    rest.create_namespace([f"{namespace} b", "inner"])
    spellings = ("+b", "%20b", "%2Bb")
    assert [rest.get(f"namespaces/{namespace}{end}").status_code for end in spellings] == [200, 200, 404]
    assert catalog.list_namespaces((f"{namespace} b",)) == [(f"{namespace} b", "inner")]


@pytest.mark.parametrize("levels", [[], [""], ["a+b"], ["a\x00"], ["a\x1fb"], [".."], ["é" * 128], ["a"] * 9])
def test_a_name_that_could_not_be_addressed_is_refused(rest, levels):
    assert "namespace" in error(rest.post("namespaces", {"namespace": levels}), 400)


def test_reading_a_name_that_could_not_exist_is_404(start_server, backend):
    rest = Rest(start_server(backend=backend).access)
    for name in ("a\x00b", "x" * 3000):
        error(rest.get(namespace_path(name)), 404, "NoSuchNamespaceException")
        error(rest.get(f"{namespace_path(name)}/tables/{quote(name)}"), 404, "NoSuchTableException")
        error(rest.get(f"/v1/config?warehouse={quote(f'arn:aws:s3tables:{name}::bucket/{name}')}"), 404)


def test_head_tells_what_exists(rest, namespace, table):
    paths = ("namespaces/nope", f"namespaces/{namespace}", table.path, f"{table.path}nope")
    assert [rest.head(path).status_code for path in paths] == [404, 204, 204, 404]


def test_properties_are_always_an_object_and_stay_text(rest, namespace):
    path, text = f"namespaces/{namespace}", "'; DROP TABLE tables; --\x00é"
    assert ok(rest.get(path))["properties"] == {}
    ok(rest.post(f"{path}/properties", {"updates": {"a": "1", text: text, "b": None}, "removals": None}))
    changes = ok(rest.post(f"{path}/properties", {"updates": {"c": "3"}, "removals": ["a", "b"]}))
    assert changes == {"updated": ["c"], "removed": ["a"], "missing": ["b"]}
    error(rest.post(f"{path}/properties", {"updates": {"c": "4"}, "removals": ["c"]}), 422)
    assert "at most" in error(rest.post(f"{path}/properties", {"updates": {"big": "x" * 2**20}}), 400)
    assert ok(rest.get(path))["properties"] == {"c": "3", text: text}


def test_a_namespace_starts_afresh_after_a_drop(rest, namespace, table):
    path = f"namespaces/{namespace}"
    ok(rest.post(f"{path}/properties", {"updates": {"a": "1"}}))
    error(rest.post("namespaces", {"namespace": [namespace]}), 409, "AlreadyExistsException")
    error(rest.delete(path), 409, "NamespaceNotEmptyException")
    ok(rest.delete(table.path), 204)
    ok(rest.delete(path), 204)
    body = {"name": "t", "schema": commits.SCHEMA}
    error(rest.post(f"{path}/tables", body), 404, "NoSuchNamespaceException")
    rest.create_namespace(namespace)
    assert ok(rest.get(path))["properties"] == {}


def test_lists_come_whole_or_in_pages_in_byte_order(start_server, backend):
    rest, names = Rest(start_server(backend=backend).access), ["B", "Z", "_", "a", "é"]
    for name in reversed(names):
        rest.create_namespace(["n", name])
        rest.create_table("n", name)

    def pages(path, field):
        token = ""
        while token is not None:
            page = ok(rest.get(f"{path}pageSize=2&pageToken={token}"))
            token = page["next-page-token"]
            yield [item["name"] if field == "identifiers" else item[1] for item in page[field]]

    expected = [["B", "Z"], ["_", "a"], ["é"]]
    assert list(pages("namespaces/n/tables?", "identifiers")) == expected
    assert list(pages("namespaces?parent=n&", "namespaces")) == expected
    assert len(ok(rest.get("namespaces/n/tables?pageSize=2"))["identifiers"]) == 5
    assert "pageSize" in error(rest.get("namespaces?pageToken=&pageSize=0"), 400)
    assert "token" in error(rest.get("namespaces?pageToken=%25"), 400)


def test_a_namespace_has_no_functions(rest, namespace):
    assert ok(rest.get(f"namespaces/{namespace}/functions")) == {"identifiers": []}
    error(rest.get(f"namespaces/{namespace}/functions/f"), 404, "NoSuchFunctionException")
    error(rest.get("namespaces/nope/functions"), 404, "NoSuchNamespaceException")
