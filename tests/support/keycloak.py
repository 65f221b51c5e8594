"""Keycloak on loopback, as a real OpenID Connect provider."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import requests

from support import CACHE, free_ports
from support.commits import Json
from support.trino import JAVA_HOME

PASSWORD = "only-for-this-test"
PATIENCE_SECONDS = 600


def realm(name: str, client: Json, groups: dict[str, list[str]]) -> Json:
    """A realm with one client, which must use PKCE. `groups` has those of each user."""
    mapper = {
        "name": "groups",
        "protocol": "openid-connect",
        "protocolMapper": "oidc-group-membership-mapper",
        "config": {"claim.name": "groups", "full.path": "false", "id.token.claim": "true"},
    }
    usual = {
        "redirectUris": ["*"],
        "attributes": {"pkce.code.challenge.method": "S256"},
        "protocolMappers": [mapper],
    }
    users = [
        {
            "username": user,
            "email": f"{user}@example.invalid",
            "firstName": user,
            "lastName": name,
            "enabled": True,
            "groups": own,
            "credentials": [{"type": "password", "value": PASSWORD}],
        }
        for user, own in groups.items()
    ]
    names = sorted({group for own in groups.values() for group in own})
    everyone = {"groups": [{"name": group} for group in names], "users": users}
    return {"realm": name, "enabled": True, "clients": [usual | client], **everyone}


class Keycloak:
    def __init__(self, home: Path, *realms: Json) -> None:
        [archive], [port] = (CACHE / "keycloak").glob("*.tar.gz"), free_ports(1)
        subprocess.run(["tar", "-xzf", archive, "--strip-components=1", "-C", home], check=True)
        (home / "data" / "import").mkdir(parents=True)
        for it in realms:
            (home / "data" / "import" / f"{it['realm']}-realm.json").write_text(json.dumps(it))
        self.url, log = f"http://127.0.0.1:{port}", home / "log"
        command = [str(home / "bin" / "kc.sh"), "start-dev", "--import-realm", "--db=dev-mem"]
        command += ["--http-host=127.0.0.1", f"--http-port={port}"]
        quick = {"JAVA_HOME": str(JAVA_HOME), "JAVA_OPTS_APPEND": "-XX:TieredStopAtLevel=1"}
        with log.open("w") as output:
            self._process = subprocess.Popen(
                command, env=os.environ | quick, stdout=output, stderr=output, process_group=0
            )
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self._serves(realms[-1]["realm"]):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.close()
                raise RuntimeError(f"Keycloak did not start:\n{log.read_text()}")
            time.sleep(0.5)

    def issuer(self, name: str) -> str:
        return f"{self.url}/realms/{name}"

    def _serves(self, name: str) -> bool:
        try:
            return requests.get(f"{self.issuer(name)}/.well-known/openid-configuration", timeout=60).ok
        except requests.ConnectionError:
            return False

    def close(self) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
