"""S3 requests written byte by byte, for the forms and the faults that boto3 does not produce."""

import hashlib
import hmac
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPResponse
from urllib.parse import urlsplit

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError

from support.access import Access

UNSIGNED = "UNSIGNED-PAYLOAD"
UNSIGNED_CHUNKS = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
SIGNED_CHUNKS = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"
SIGNED_CHUNKS_AND_TRAILER = SIGNED_CHUNKS + "-TRAILER"


@contextmanager
def refused(status: int, code: str | None = None, saying: str = "") -> Iterator[None]:
    """Asserts that a boto3 call fails with this status, error code and part of a message."""
    try:
        yield
    except ClientError as failure:
        error = failure.response["Error"]
        assert failure.response["ResponseMetadata"]["HTTPStatusCode"] == status, error
        assert code in (None, error["Code"]) and saying in error["Message"], error
    else:
        raise AssertionError(f"expected {status} {code}")


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes

    @property
    def error(self) -> tuple[int, str]:
        """The status, and the error's code if there is one."""
        code = re.search(rb"<Code>(\w+)</Code>", self.body)
        return self.status, code[1].decode() if code else ""


class _Signer(S3SigV4Auth):  # type: ignore[misc]
    """Signs whatever claim about the body it is given."""

    claim = UNSIGNED

    def payload(self, request: AWSRequest) -> str:
        return self.claim


class Wire:
    """One signed request. `headers` may still be changed, and are then not covered by the signature."""

    def __init__(
        self,
        access: Access,
        method: str,
        target: str,
        headers: dict[str, str] | None = None,
        claim: str = UNSIGNED,
    ) -> None:
        self.access, self.method, self.target, self.claim = access, method, target, claim
        self.address = urlsplit(access.url)
        request = AWSRequest(method, access.url + target, {"Host": self.address.netloc} | (headers or {}))
        key = Credentials(access.access_key, access.secret_key, access.session_token)
        signer = _Signer(key, "s3", access.region)
        signer.claim = claim
        signer.add_auth(request)
        self.headers: dict[str, str] = dict(request.headers)

    def frames(self, chunks: Sequence[bytes], trailer: str = "") -> list[bytes]:
        """An `aws-chunked` body: a frame for each chunk, then the empty chunk, then the trailers."""
        signature = self.headers["Authorization"][-64:]
        frames = []
        for chunk in [*chunks, b""]:
            signature = self._chain("PAYLOAD", signature, _sha256(b""), _sha256(chunk))
            extension = f";chunk-signature={signature}" if self.claim.startswith(SIGNED_CHUNKS) else ""
            frames.append(f"{len(chunk):x}{extension}\r\n".encode() + (chunk and chunk + b"\r\n"))
        lines = [trailer] if trailer else []
        if self.claim == SIGNED_CHUNKS_AND_TRAILER:
            signature = self._chain("TRAILER", signature, _sha256(f"{trailer}\n".encode()))
            lines.append(f"x-amz-trailer-signature:{signature}")
        return [*frames, "".join(f"{line}\r\n" for line in [*lines, ""]).encode()]

    def start(self, length: int | None) -> socket.socket:
        """Sends the head of a request whose body has `length` bytes, or comes in HTTP chunks."""
        connection = socket.create_connection((self.address.hostname, self.address.port), timeout=30)
        framing = {"Transfer-Encoding": "chunked"} if length is None else {"Content-Length": str(length)}
        lines = "".join(f"{name}: {value}\r\n" for name, value in (self.headers | framing).items())
        connection.sendall(f"{self.method} {self.target} HTTP/1.1\r\n{lines}\r\n".encode())
        return connection

    def reply(self, connection: socket.socket) -> Reply:
        with HTTPResponse(connection, method=self.method) as response:
            response.begin()
            headers = {name.lower(): value for name, value in response.getheaders()}
            return Reply(response.status, headers, response.read())

    def send(self, *pieces: bytes, http_chunks: bool = False) -> Reply:
        """Sends the whole request and reads the reply."""
        if http_chunks:
            pieces = tuple(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in (*pieces, b""))
        body = b"".join(pieces)
        with self.start(None if http_chunks else len(body)) as connection:
            connection.sendall(body)
            return self.reply(connection)

    def _chain(self, kind: str, previous: str, *hashes: str) -> str:
        time = self.headers["X-Amz-Date"]
        scope = [time[:8], self.access.region, "s3", "aws4_request"]
        text = "\n".join([f"AWS4-HMAC-SHA256-{kind}", time, "/".join(scope), previous, *hashes])
        key = f"AWS4{self.access.secret_key}".encode()
        for message in [*scope, text]:
            key = hmac.digest(key, message.encode(), "sha256")
        return key.hex()


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
