"""boto3 and the AWS CLI."""

import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from support.access import Access
from support.server import environment

# One session loads each service model once, but is not safe for threads.
_session = boto3.session.Session()
_session_lock = threading.Lock()


def client(access: Access, service: str = "s3", **config: Any) -> Any:
    """A boto3 client that never retries, so a test sees each answer. `config` is botocore's `Config`."""
    defaults: dict[str, Any] = {"retries": {"total_max_attempts": 1}, "proxies": {}}
    if service == "s3":
        defaults |= {"signature_version": "s3v4", "s3": {"addressing_style": "path"}}
    with _session_lock:
        return _session.client(
            service,
            endpoint_url=access.url,
            aws_access_key_id=access.access_key,
            aws_secret_access_key=access.secret_key,
            aws_session_token=access.session_token,
            region_name=access.region,
            config=Config(**(defaults | config)),
        )


def cli(access: Access, *args: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    """Runs `aws ARGS`."""
    command = [sys.executable, "-m", "awscli", "--endpoint-url", access.url, *args]
    done = subprocess.run(command, env=environment(access.env()), capture_output=True, text=True, timeout=120)
    assert not (check and done.returncode), f"aws {args} failed: {done.stderr}"
    return done


@contextmanager
def refused(code: str, saying: str = "") -> Iterator[pytest.ExceptionInfo[ClientError]]:
    """Asserts that a boto3 call fails with this error code, and a message in which `saying` is found."""
    with pytest.raises(ClientError) as failure:
        yield failure
    error = failure.value.response["Error"]
    assert error["Code"] == code and re.search(saying, error["Message"]), error


def split(location: str) -> tuple[str, str]:
    """The bucket and key of an `s3://` location."""
    bucket, _, key = location.partition("://")[2].partition("/")
    return bucket, key


def read(s3: Any, location: str) -> bytes:
    bucket, key = split(location)
    return bytes(s3.get_object(Bucket=bucket, Key=key)["Body"].read())


def keys(s3: Any, bucket: str, prefix: str = "") -> list[str]:
    """Every key under the prefix."""
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    return [entry["Key"] for page in pages for entry in page.get("Contents", [])]
