"""Locks between our own processes. The kernel frees them when a process dies."""

import contextlib
import fcntl
import time
from collections.abc import Iterator
from pathlib import Path

from comet_git.git.repository import Repository

STALE_LOCK_SECONDS = 2.0


def lock_path(repo: Repository, name: str) -> Path:
    folder = repo.state_dir / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


@contextlib.contextmanager
def locked(repo: Repository, name: str) -> Iterator[None]:
    with lock_path(repo, name).open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def clear_dead_ref_locks(repo: Repository, prefix: str) -> None:
    """Remove the locks that a killed Git left on refs that only we write. Call inside `locked`."""
    for lock in (repo.common_dir / prefix).glob("**/*.lock"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - lock.stat().st_mtime > STALE_LOCK_SECONDS:
                lock.unlink()
