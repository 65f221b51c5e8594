"""A simulated power cut, after which only what was synced is left."""

import shutil
import subprocess
import sys
from pathlib import Path


class Disk:
    """The folder `root`, which must be empty, as the processes that run with `env` have synced it."""

    def __init__(self, root: Path, scratch: Path) -> None:
        self.root, self.synced = root, scratch / "synced"
        self.synced.mkdir(parents=True)
        library = scratch / "power_cut.so"
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_suffix(".c")], check=True
        )
        self.env = {"LD_PRELOAD": str(library), "POWER_CUT_DISK": str(self.synced)}
        root.mkdir(exist_ok=True)
        self._start()

    def cut_power(self) -> None:
        """Those processes must have ended."""
        shutil.rmtree(self.root)
        self._rebuild(self.root, self.top)
        self._start()

    def _start(self) -> None:
        """Whatever is there now has reached the disk."""
        for copy in self.synced.iterdir():
            copy.unlink()
        self._sync(self.root)
        [self.top] = self.synced.iterdir()
        self._sync(*self.root.rglob("*"))

    def _sync(self, *paths: Path) -> None:
        program = "import os, sys; [os.fsync(os.open(path, os.O_RDONLY)) for path in sys.argv[1:]]"
        subprocess.run([sys.executable, "-S", "-c", program, *paths], env=self.env, check=True)

    def _rebuild(self, folder: Path, listing: Path) -> None:
        folder.mkdir()
        for line in listing.read_text().splitlines() if listing.exists() else []:
            kind, inode, name = line.split(" ", 2)
            copy = self.synced / inode
            if kind == "d":
                self._rebuild(folder / name, copy)
            else:
                (folder / name).write_bytes(copy.read_bytes() if copy.exists() else b"")
