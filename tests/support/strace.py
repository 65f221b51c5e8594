"""The server's system calls, watched or made to fail by strace."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.server import PATIENCE_SECONDS, Server

# A `wrapper` for a server. With Yama, strace attaches only to a sibling that agrees (PR_SET_PTRACER).
_AGREE = "import ctypes, os, sys; ctypes.CDLL(None).prctl(0x59616D61, os.getppid(), 0, 0, 0)"
TRACEABLE = (sys.executable, "-S", "-c", f"{_AGREE}; os.execv(sys.argv[1], sys.argv[1:])")

SYNCS = ("fsync", "fdatasync")
_WATCHED = "trace=/^(write|writev|pwrite64|sendto|sendmsg|openat|(mkdir|rename|link)(at2?)?|f(data)?sync)$"
_LINE = re.compile(r"(\d+) +(?:<\.\.\. )?(\w+)(\(| resumed>)(.*)")


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str

    @property
    def file(self) -> str:
        """What the first argument, a descriptor, is open on."""
        return self.arguments.partition("<")[2].partition(">")[0]

    @property
    def made(self) -> str | None:
        """The path at which the call makes a directory entry, unless there is one."""
        if self.name.startswith(("mkdir", "rename", "link")) or "O_CREAT" in self.arguments:
            return str(re.findall(r'"([^"]*)"', self.arguments)[-1])
        return None


def watching(log: Path) -> list[str]:
    """A `wrapper` for a server, which logs what `calls` reads."""
    return ["strace", "-f", "--seccomp-bpf", "-y", "-e", _WATCHED, "-o", str(log)]


def calls(log: Path) -> list[Call]:
    """In order of time: a sync where it succeeds, and any other call where it begins."""
    found, unfinished = [], {}
    for line in filter(None, map(_LINE.match, log.read_text().splitlines())):
        thread, name, resumed, rest = line[1], line[2], line[3] != "(", line[4]
        if not resumed:
            unfinished[thread] = Call(name, rest)
        if rest.endswith("= 0") if name in SYNCS else not resumed:
            found.append(unfinished[thread])
    return found


@contextmanager
def failing(server: Server, *faults: str) -> Iterator[None]:
    """Fails calls of a `TRACEABLE` server meanwhile. A fault is written as for strace: `fsync:error=EIO`."""
    pid = server.process.pid
    command = ["strace", "-f", "-qq", "-o", os.devnull, "-p", str(pid)]
    with subprocess.Popen(command + [f"--inject={fault}" for fault in faults]) as tracer:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not all(map(_is_traced, Path(f"/proc/{pid}/task").iterdir())):
                assert tracer.poll() is None and time.monotonic() < deadline, "strace could not attach"
                time.sleep(0.01)
            # Attaching stops each thread, and strace sees its calls only once it has let it go on.
            time.sleep(0.1)
            yield
        finally:
            tracer.terminate()


def _is_traced(thread: Path) -> bool:
    try:
        return "TracerPid:\t0\n" not in (thread / "status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True
