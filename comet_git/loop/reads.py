"""Which of a checkout's files a command read, told by their access times."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from comet_git.loop.checkout_git import BRANCH
from comet_git.sandbox.base import Process, Sandbox

HISTORY = (f".git/{BRANCH}", ".git/packed-refs")
INDEX = ".git/index"

# Before the time of change, so that a mount with `relatime` notes the next read.
_LONG_AGO_NS = 10**18
_PROBES = ("read", "copied", "listed")


def watch(root: Path, paths: Iterable[str]) -> None:
    for path in (root / each for each in paths):
        os.utime(path, ns=(_LONG_AGO_NS, path.lstat().st_mtime_ns), follow_symlinks=False)


def were_read(root: Path, paths: Iterable[str]) -> list[str]:
    """Return those that were read, listed, replaced, moved or linked to since `watch`."""

    def untouched(path: Path) -> bool:
        with suppress(OSError):
            found = path.lstat()
            return found.st_atime_ns == _LONG_AGO_NS and (found.st_nlink == 1 or path.is_dir())
        return False

    return [path for path in paths if not untouched(root / path)]


def shows_reads(sandbox: Sandbox) -> bool:
    """Try it out: a `noatime` mount shows none, and `cp` may clone a file without reading it."""
    folder = sandbox.workspace / ".git/probe"
    (folder / "listed").mkdir(parents=True)
    for name in _PROBES[:2]:
        (folder / name).write_text(name)
    watch(folder, _PROBES)
    sandbox.run(Process(("sh", "-c", "cd .git/probe; cat read; cp copied copy; ls listed"), 60))
    return len(were_read(folder, _PROBES)) == len(_PROBES)
