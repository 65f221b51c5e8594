"""What programs may rely on in a binary, as lines of text that a later release must still have."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

import requests

from support.access import Access
from support.rest import Rest
from support.server import Server, floeberg

# How each protocol says that it has no such operation.
UNKNOWN = re.compile(r"There is no route|is not supported|does not support the \w+ action|is not allowed on")


def commands(*path: str) -> Iterator[str]:
    """Each command, and its flags with their variables, defaults and choices, as its help gives them."""
    text, name = floeberg(*path, "-h").stdout, " ".join(("floeberg", *path))
    yield name
    # After a long flag, each description has a line of its own.
    joined = re.sub(r"\n {10}(?=\S)", " ", text)
    for short, flag, rest in re.findall(r"^ +(?:(-\w), )?(--[\w-]+)(.*)", joined, re.MULTILINE):
        yield from (f"{name} {it}" for it in (short, flag) if it)
        # A default with a space in it is a description, which may be reworded.
        for kind, value in re.findall(r"\[(env|default): ([^\s\]=]+)=?\]", rest):
            yield f"{name} {flag} {kind} {value}"
        for choices in re.findall(r"\[possible values: (.*?)\]", rest):
            yield from (f"{name} {flag} {choice}" for choice in choices.split(", "))
    listed = text.partition("Commands:\n")[2].partition("\n\n")[0]
    for command in re.findall(r"^  (\S+)", listed, re.MULTILINE):
        if command != "help":
            yield from commands(*path, command)


def metrics(server: Server) -> set[str]:
    """Each metric's type, and each of its labels. Some appear only once there is something to count."""
    found = set()
    for line in requests.get(f"{server.url}/metrics", timeout=60).text.splitlines():
        if line.startswith("# TYPE "):
            found.add(line.removeprefix("# TYPE "))
        elif not line.startswith("#"):
            found.update(f"{line.partition('{')[0]} {label}" for label in re.findall(r'(\w+)="', line))
    return found


def json_fields(server: Server, command: str) -> set[str]:
    """The path and the type of each value that the command prints with `--json`."""

    def walk(path: str, value: Any) -> Iterator[str]:
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from walk(f"{path}.{key}", inner)
        elif isinstance(value, list):
            for inner in value:
                yield from walk(f"{path}[]", inner)
        elif value is not None:
            yield f"{path} {type(value).__name__}"

    return set(walk("", json.loads(server.run(*command.split(), "--json").stdout)))


def is_served(access: Access, route: str) -> bool:
    """Whether the server knows a route, given as `SERVICE METHOD PATH` or as `SERVICE OPERATION`.

    The request is empty and names things that do not exist, so any answer but "no such operation" will do.
    """
    service, *operation = route.split()
    headers, body = {}, b""
    if service == "glue":
        method, path, body = "POST", "/", b"{}"
        headers = {"X-Amz-Target": f"AWSGlue.{operation[0]}", "Content-Type": "application/x-amz-json-1.1"}
    elif service in ("iam", "sts"):
        version = "2010-05-08" if service == "iam" else "2011-06-15"
        method, path, body = "POST", "/", f"Action={operation[0]}&Version={version}".encode()
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
    else:
        method, path = operation[0], re.sub(r"{[\w-]+}", "absent", operation[1])
    if service == "s3":
        headers = {"x-amz-content-sha256": hashlib.sha256(body).hexdigest()}
    signs = service in ("glue", "iam", "sts", "s3", "s3tables")
    client = Rest(access, sigv4=service if signs else None)
    with client.session:
        if service == "s3tables":
            path = path.replace(
                "ARN", f"arn%3Aaws%3As3tables%3A{access.region}%3A000000000000%3Abucket%2Fabsent"
            )
        reply = client.request(method, path, body, headers)
    if service == "open":
        return reply.ok
    assert reply.status_code not in (401, 500), f"{route}: {reply.text}"
    return reply.status_code not in (405, 501) and not UNKNOWN.search(reply.text)
