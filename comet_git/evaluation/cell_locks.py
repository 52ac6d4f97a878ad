"""Lock cells, so that two `eval` calls in one repository do not both pay for one."""

import fcntl

from comet_git.git.locks import lock_path
from comet_git.git.repository import Repository


class CellLocks:
    """Locks one byte of one file per cell: one descriptor serves, and a kill frees them all."""

    def __init__(self, repo: Repository) -> None:
        self._file = lock_path(repo, "cells").open("a")

    def take(self, cell: str) -> bool:
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(cell[:15], 16))
        except (BlockingIOError, PermissionError):
            return False
        return True

    def release(self, cell: str) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, int(cell[:15], 16))

    def close(self) -> None:
        self._file.close()
