"""An OpenID Connect issuer on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from support import unique
from support.commits import Json

AUDIENCE = "floeberg"


class SigningKey:
    def __init__(self, algorithm: str = "ES256") -> None:
        self.id, self.algorithm = unique("key"), algorithm
        curve = {"ES256": ec.SECP256R1(), "ES384": ec.SECP384R1(), "ES512": ec.SECP521R1()}.get(algorithm)
        self.private = ec.generate_private_key(curve) if curve else rsa.generate_private_key(65537, 2048)

    def public(self) -> Json:
        jwk = jwt.get_algorithm_by_name(self.algorithm).to_jwk(self.private.public_key(), as_dict=True)
        return {**jwk, "kid": self.id, "alg": self.algorithm}


class Issuer:
    """Publishes `keys`, or answers 503 while it is `down`. `fetches` counts the requests for its keys."""

    def __init__(self) -> None:
        self.keys = [SigningKey("RS256")]
        self.down = False
        self.fetches = 0
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                body = json.dumps(issuer._document(self.path)).encode()
                self.send_response(503 if issuer.down else 200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: Any) -> None:
                """Keeps the tests' output clean."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.name = f"127.0.0.1:{self._server.server_port}/realms/Lake"
        self.url = f"http://{self.name}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def token(self, key: SigningKey | None = None, **claims: Any) -> str:
        """A good token for the subject `ada`, signed with the newest key. `claims` change it."""
        key, now = key or self.keys[-1], int(time.time())
        good = {"iss": self.url, "aud": AUDIENCE, "sub": "ada", "iat": now, "exp": now + 600}
        return jwt.encode(good | claims, key.private, key.algorithm, {"kid": key.id})

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _document(self, path: str) -> Json:
        if path == "/realms/Lake/.well-known/openid-configuration":
            return {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        self.fetches += 1
        return {"keys": [key.public() for key in self.keys]}
