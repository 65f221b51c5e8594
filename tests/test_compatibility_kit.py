"""Apache's REST Compatibility Kit: its catalog and view cases, run through the Java client.

Every case runs. Those that do not pass must be exactly the ones that the manual explains.
"""

import os
import re
import subprocess
from xml.etree import ElementTree

import pytest

from support import java, manual
from support.rest import ok

# How many cases the version of Iceberg in tests/java/pom.xml has.
CASES = {"TableKit": 109, "ViewKit": 51}
PAGE = manual.page("compatibility")


def documented(kit):
    """The rows `| TableKit.case | skips itself or excluded | reason |`, as case to outcome."""
    rows = re.findall(rf"^\| `{kit}\.(\w+)` \| (skips itself|excluded) \| \S.* \|$", PAGE, re.MULTILINE)
    return {case: "skipped" if how == "skips itself" else "failed" for case, how in rows}


def run(kit, access, directory):
    """Returns JUnit's element for each case."""
    arguments = ["execute", f"--select-class=floeberg.{kit}", f"--reports-dir={directory}", "--details=none"]
    settings = {
        "CATALOG_URI": access.uri,
        "CATALOG_TOKEN_URI": access.token_uri,
        "CATALOG_CREDENTIAL": access.credential,
    }
    command = java.command("org.junit.platform.console.ConsoleLauncher", *arguments)
    finished = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    report = directory / "TEST-junit-jupiter.xml"
    assert report.exists(), finished.stdout + finished.stderr
    return ElementTree.parse(report).findall("testcase")


@pytest.mark.parametrize("kit", CASES)
def test_kit(kit, start_server, tmp_path):
    cases = run(kit, start_server().access, tmp_path)

    outcomes, traces = {}, {}
    for case in cases:
        name = case.get("name").partition("(")[0]
        for problem in case.findall("failure") + case.findall("error") + case.findall("skipped"):
            outcomes[name] = "skipped" if problem.tag == "skipped" else "failed"
            traces[name] = (problem.text or "")[:1500]
    expected = documented(kit)
    surprises = [f"{name}: {traces[name]}" for name in outcomes if outcomes[name] != expected.get(name)]
    assert outcomes == expected, "\n\n".join(surprises)
    assert len(cases) == CASES[kit]


def test_the_documented_operations_are_the_advertised_ones(rest):
    rows = re.findall(r"^\| `(\S+)` \| ([A-Z, ]+) \|", PAGE, re.MULTILINE)
    listed = {f"{method} /v1/{{prefix}}/{path}" for path, methods in rows for method in methods.split(", ")}
    assert listed == set(ok(rest.get("/iceberg/v1/config"))["endpoints"])
