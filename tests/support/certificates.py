"""A certificate authority for one test, made with the openssl command."""

import subprocess
from pathlib import Path

from support import unique


def _create(folder: Path, subject: str, *options: str | Path) -> tuple[Path, Path]:
    certificate, key = (folder / unique(kind) for kind in ("certificate", "key"))
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    names: list[str | Path] = ["-subj", f"/CN={subject}", "-out", certificate, "-keyout", key]
    subprocess.run([*command, "-days", "2", *names, *options], check=True, capture_output=True)
    return certificate, key


class Authority:
    def __init__(self, folder: Path) -> None:
        self.certificate, self._key = _create(folder, unique("authority"), "-addext", "keyUsage=keyCertSign")

    def issue(self, subject: str = "server") -> tuple[Path, Path]:
        """The files of a certificate for 127.0.0.1, and of its key."""
        signer: list[str | Path] = ["-CA", self.certificate, "-CAkey", self._key]
        extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        return _create(self.certificate.parent, subject, *signer, *extensions)
