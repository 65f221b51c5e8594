"""Trino, in a process of its own. See tests/trino."""

import subprocess
from pathlib import Path

from support import CACHE, ROOT, java, manual, unique
from support.access import Access

JAVA_HOME = CACHE / "java25" / "lib" / "jvm"
OPTIONS = [
    "-Xmx2g",
    "--add-modules=jdk.incubator.vector",
    "--enable-native-access=ALL-UNNAMED",
    "--sun-misc-unsafe-memory-access=allow",
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "-Djdk.attach.allowAttachSelf=true",
    "-XX:+EnableDynamicAgentLoading",
]


class Trino:
    def __init__(self, home: Path) -> None:
        project, pipe = ROOT / "tests" / "trino", subprocess.PIPE
        command = java.command("floeberg.Statements", project=project, options=OPTIONS, home=JAVA_HOME)
        with (home / "log").open("w") as log:
            self._process = subprocess.Popen(
                command, cwd=home, stdin=pipe, stdout=pipe, stderr=log, text=True
            )

    def add_catalog(self, access: Access) -> str:
        """Returns its name. It has the manual's properties."""
        name, [text] = unique("lake"), manual.snippets(manual.section("clients", "Trino"), "properties")
        text = text.replace("http://127.0.0.1:8181", access.url).replace("KEY:SECRET", access.credential)
        self.sql("\t".join(["catalog", name, *text.removeprefix("connector.name=iceberg").split()]))
        return name

    def sql(self, statement: str) -> list[tuple[str, ...]]:
        """The rows, with each value as Java prints it."""
        assert self._process.stdin and self._process.stdout
        print(statement, file=self._process.stdin, flush=True)
        rows = []
        while (line := self._process.stdout.readline()) != "ok\n":
            kind, *values = line.rstrip("\n").split("\t")
            assert line and kind != "error", line
            rows += [tuple(values)] * (kind == "row")
        return rows

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
