"""The programs in tests/java, which put Apache Iceberg's own library beside the server."""

import fcntl
import functools
import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from support import CACHE, ROOT
from support.commits import Json

PROJECT = ROOT / "tests" / "java"


@functools.cache
def _classpath(project: Path, home: Path | None) -> str:
    """Builds a project in the test cache."""
    output = CACHE / project.name
    maven = ["mvn", "--batch-mode", "--quiet", f"-Dmaven.repo.local={CACHE / 'maven'}", f"-Doutput={output}"]
    maven += ["--global-settings", str(PROJECT / "settings.xml")]
    if home:
        # Maven itself stays on the system's Java, which trusts the system's certificates.
        maven += ["-Dmaven.compiler.fork=true", f"-Dmaven.compiler.executable={home / 'bin' / 'javac'}"]
    with (CACHE / "java.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        built = subprocess.run([*maven, "compile"], cwd=project, capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr
    return os.pathsep.join([str(output / "classes"), (output / "classpath").read_text()])


def command(
    main_class: str,
    *arguments: str,
    project: Path = PROJECT,
    options: Sequence[str] = (),
    home: Path | None = None,
) -> list[str]:
    """The command line that runs a class. The options favour a short run on few cores. `home`
    is that of another Java than the system's."""
    quick = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dslf4j.internal.verbosity=ERROR"]
    program = str(home / "bin" / "java") if home else "java"
    return [program, *quick, *options, "-cp", _classpath(project, home), main_class, *arguments]


class Reference:
    """Apache's `TableMetadata` and `ViewMetadata`, in a process of their own. See Reference.java."""

    def __init__(self) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command("floeberg.Reference"), stdin=pipe, stdout=pipe)

    def ask(self, operation: str, **question: object) -> Json:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps({"operation": operation, **question}).encode() + b"\n")
        self._process.stdin.flush()
        return dict(json.loads(self._process.stdout.readline()))

    def read(self, metadata: Json) -> Json:
        """A table's document as Java writes it again. Asserts that Java can read it."""
        answer = self.ask("read-table", base=metadata)
        assert "document" in answer, answer["message"]
        return dict(answer["document"])

    def close(self) -> None:
        self._process.communicate()
