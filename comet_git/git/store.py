"""The files that a clone has for itself, below `comet/` in the Git directory.

No verdict depends on one, except that a check's last runs show which variables it may want.
Every push imports this, and none prunes.
"""

import contextlib
import json
import os
import re
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

from comet_git import __version__
from comet_git.model.fingerprint import sha256

MOST_BYTES = 500 * 2**20
"""What `Store.trim` leaves of one kind of file."""
IN_USE_SECONDS = 7 * 24 * 3600
"""A file that was written or read this recently may serve a running command."""

# Reinstalling rewrites this file, which drops what an earlier build derived.
_BUILD = f"{__version__}-{os.stat(__file__).st_mtime_ns:x}"


class Kind(NamedTuple):
    """Where the files of one kind are."""

    folder: str
    suffix: str = ""
    private: bool = True
    """Whether they may hold secrets, so that only their owner may open the folder."""
    trimmed: bool = False
    """Whether `Store.trim` limits them, for which each read is noted as a use."""


TRANSCRIPTS = Kind("transcripts", ".json", trimmed=True)
CHANGE_TURNS = Kind("change-turns", ".jsonl", trimmed=True)
BUILDER_FILES = Kind("builder-files", ".tar", trimmed=True)
KEPT_FILES = Kind("trial-files", ".zip")
PREVIEWS = Kind("previews", ".json")
RECORD_TEXTS = Kind("texts")
CHECK_LOGS = Kind("checks", ".log", trimmed=True)
CHECK_RESULTS = Kind("checks", ".json", trimmed=True)
OPEN_QUESTIONS = Kind("questions", ".json")
CACHE = Kind(f"cache/{_BUILD}", private=False)


class Store:
    """The files of one kind, by name. A reader never sees a part of one."""

    def __init__(self, state_dir: Path, kind: Kind) -> None:
        self._folder = state_dir / kind.folder
        self._kind = kind

    def path(self, name: str) -> Path:
        return self._folder / f"{name}{self._kind.suffix}"

    def names(self, folder: str) -> list[str]:
        """Return the names that start with `folder/`, in order."""
        paths = (self._folder / folder).glob(f"*{self._kind.suffix}")
        return sorted(f"{folder}/{path.stem}" for path in paths)

    def read(self, name: str) -> bytes | None:
        """Return a file's content, or None if it cannot be read."""
        path = self.path(name)
        try:
            data = path.read_bytes()
        except OSError:
            return None
        if self._kind.trimmed:
            with contextlib.suppress(OSError):
                os.utime(path)
        return data

    def write(self, name: str, data: bytes) -> None:
        if self._kind.private:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(self.path(name), data)

    def add(self, data: bytes) -> str:
        """Write a file that is named by its SHA-256, and return that digest."""
        digest = sha256(data)
        self.write(digest, data)
        return digest

    def find(self, digest: str | None) -> bytes | None:
        """Return what `add` wrote, or None if it is gone or altered. Any text is safe to pass."""
        if not digest or not re.fullmatch(r"[0-9a-f]{64}", digest):
            return None
        data = self.read(digest)
        return data if data is not None and sha256(data) == digest else None

    def prune(
        self, most_bytes: int, keep: Callable[[], Collection[str]] = tuple, min_age: float = 0
    ) -> list[int]:
        """Remove the oldest files until the rest fit, and return the sizes removed.

        The names that `keep` returns stay, and so do files younger than `min_age` seconds.
        """
        files = []
        for path in self._folder.glob(f"**/*{self._kind.suffix}"):
            with contextlib.suppress(FileNotFoundError):  # Another command may be pruning too.
                facts = path.stat()
                files.append((facts.st_mtime, facts.st_size, path))
        excess = sum(size for _, size, _ in files) - most_bytes
        if excess <= 0:
            return []
        staying, removed = set(map(self.path, keep())), []
        for modified, size, path in sorted(files):
            if excess <= 0 or (min_age and time.time() - modified < min_age):
                break
            if path not in staying:
                path.unlink(missing_ok=True)
                excess -= size
                removed.append(size)
        return removed

    def trim(self, keep: Callable[[], Collection[str]] = tuple) -> None:
        """Remove the files that were used longest ago, down to the size limit."""
        with contextlib.suppress(OSError):
            self.prune(MOST_BYTES, keep, IN_USE_SECONDS)


def trim_logs_and_caches(state_dir: Path) -> None:
    """Limit what checks and the loop's agents left, and remove the caches of other builds."""
    import shutil

    Store(state_dir, CHECK_LOGS).trim()
    Store(state_dir, CHECK_RESULTS).trim()
    Store(state_dir, CHANGE_TURNS).trim()
    Store(state_dir, BUILDER_FILES).trim()
    with contextlib.suppress(OSError):
        for folder in (state_dir / "cache").iterdir():
            if folder.name != _BUILD and time.time() - folder.stat().st_mtime > IN_USE_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)


class Cache:
    """JSON values that follow from Git objects alone, so that a hook parses no YAML twice.

    Safe to delete or share; a failure to write is no error. With no folder, it is in memory only.
    """

    def __init__(self, state_dir: Path | None) -> None:
        self._store = Store(state_dir, CACHE) if state_dir else None
        self._known: dict[str, Any] = {}

    def get(self, key: str) -> Any:
        if key not in self._known and self._store and (data := self._store.read(key)):
            with contextlib.suppress(ValueError):
                self._known[key] = json.loads(data)
        return self._known.get(key)

    def put(self, key: str, value: Any) -> None:
        self._known[key] = value
        if self._store:
            with contextlib.suppress(OSError):
                self._store.write(key, json.dumps(value).encode())


def write_atomically(path: Path, data: bytes, *, executable: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Random, since threads, and machines that share a folder, may write one path at once.
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.swp")
    try:
        draft.write_bytes(data)
        if executable:
            draft.chmod(0o755)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
