"""A checkout that is reused, and reset each time to the commit's files and what setup made.

Checkouts lie in the temporary folder: below the work tree or the home folder, tools that search
upwards would find the user's `node_modules` and settings. One whose repository is gone, or that
was not used for a week, is removed when the next one is made.
"""

import itertools
import json
import os
import shutil
import stat
import subprocess
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from comet_git.git.locks import locked
from comet_git.git.materialize import write_files
from comet_git.git.repository import Repository
from comet_git.git.store import write_atomically
from comet_git.model.errors import CannotCheck
from comet_git.model.files import ROOT, SUBMODULE, Blobs, Files, ancestry, covers
from comet_git.model.records import new_id
from comet_git.sandbox.folders import CHECKOUT_PREFIX, locked_folder, remove_folder, temp_folder
from comet_git.verify.checkout_git import GitFolder, History

BYTECODE = "__pycache__"
_MODULES = ".git/modules"
_FOLDER: list[int] = []

Stat = list[int]

UNUSED_SECONDS = 7 * 24 * 3600
_OWNER = "repository"
HELD = "held"
"""While a checkout's base has this file, the workspace holds work: it is not reused or removed."""


class CannotReset(Exception):
    """Raised when the checkout cannot be reset, and must be made anew."""


def _stat(found: os.stat_result) -> Stat:
    if stat.S_ISDIR(found.st_mode):
        return _FOLDER
    return [found.st_mode, found.st_size, found.st_mtime_ns]


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_folder(path)
    else:
        path.unlink(missing_ok=True)
    if os.path.lexists(path):
        raise CannotCheck("sandbox_failed", f"cannot remove {path}")


def _load(path: Path) -> Any:
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return {}


class Checkout:
    """A commit's files in `base/workspace`. The rest of `base` serves to reset them quickly."""

    def __init__(
        self, base: Path, files: Files, blobs: Blobs, history: History, *, mounted: bool
    ) -> None:
        self.base, self.files = base, files
        self.workspace, self.home = base / "workspace", base / "home"
        self.git = GitFolder(history, base, self.workspace)
        self.setup: dict[str, Any] = _load(base / "setup.json")
        """What `save_setup` was given, and under `made` what the setup added."""
        parents = {path.rpartition("/")[0] or ROOT for path in files}
        self.folders = {above for parent in parents for above in ancestry(parent)}
        self._modules = {path for path, entry in files.items() if entry.mode == SUBMODULE}
        self.folders |= {ROOT, *self._modules}
        self._blobs, self._mounted = blobs, mounted
        self._spare = base / "spare"

    def start_over(self) -> None:
        """Reset the checkout to the commit's files alone. Only the downloads in `home` stay."""
        (self.base / "setup.json").unlink(missing_ok=True)
        self.setup = {}
        for name in ("workspace", "spare", "files.json", "index", "environments"):
            _remove(self.base / name)
        write_files(self.files, self._blobs, self.workspace)
        # Git reads a file again if it is no older than the index, which would count as a read.
        earlier = time.time() - 2
        for path in self.files:
            os.utime(self.workspace / path, (earlier, earlier), follow_symlinks=False)
        self._record_files({})
        self.git.write(mounted=self._mounted, rewritten=True)

    def save_setup(self, facts: Mapping[str, Any]) -> None:
        """Record what the setup added, and keep a copy to restore what a check alters."""
        made = {}
        for path, now in self._compare(None).items():
            if path not in self.files and path not in self.folders:
                made[path] = _stat(now)
        tops = {path.rpartition("/")[0] or ROOT for path in made} - made.keys()
        if made:
            # If a file cannot be copied, `_restore` fails when it needs that file.
            subprocess.run(["cp", "-a", self.workspace, self._spare], capture_output=True)
        self.setup = {**facts, "made": made, "above": sorted(tops)}
        write_atomically(self.base / "setup.json", json.dumps(self.setup).encode())

    def reset(self, caches: Sequence[str], *, bytecode: bool = True) -> None:
        """Rewrite only what differs, so that caches which go by a file's time stay right."""
        made: dict[str, Stat] = self.setup["made"]
        file_for_folder = any(made.get(path, _FOLDER) != _FOLDER for path in self.folders)
        if file_for_folder or not made.keys().isdisjoint(self.files.keys() - self._modules):
            raise CannotReset("the commit has a file that the setup had made")
        try:
            self._reset(made, caches, bytecode)
        except OSError as error:
            raise CannotReset(f"its checkout could not be reset: {error.strerror}") from error

    def _reset(self, made: Mapping[str, Stat], caches: Sequence[str], bytecode: bool) -> None:
        if self.workspace.is_symlink():
            raise CannotReset("its checkout was replaced")
        recorded = _load(self.base / "files.json")
        intact = {p: was[2:] for p, was in recorded.items() if tuple(was[:2]) == self.files.get(p)}
        folders = self.folders.union(*map(ancestry, self.setup["above"])) - {ROOT}
        wanted = {**dict.fromkeys(folders, _FOLDER), **made, **intact}
        extra = self._compare(wanted)
        found = intact.keys() - wanted.keys()
        cached = self._clear(extra, made, caches, bytecode)
        for path in sorted(wanted.keys() - self.files.keys()):
            self._restore(path, wanted[path])
        if missing := {path: entry for path, entry in self.files.items() if path not in found}:
            if cached:
                self._wait_for_new_second(recorded, extra)
            write_files(missing, self._blobs, self.workspace)
        if missing or recorded.keys() != self.files.keys():
            self._record_files({path: recorded[path] for path in intact if path in found})
        self._reset_git(rewritten=bool(missing))
        compiled = [p for p in cached if p.endswith(BYTECODE) and p.rpartition("/")[0] not in made]
        for path in set(compiled).difference(self._ignored(compiled)):
            _remove(self.workspace / path)

    def _compare(self, wanted: dict[str, Stat] | None) -> dict[str, os.stat_result]:
        """Take out of `wanted` what is there as it should be, and return all else that is there.

        With None, return everything but bytecode. This is most of a warm run's own time.
        """
        others, pending = {}, [""]
        expected = (wanted or {}).get
        while pending:
            prefix = pending.pop()
            # By a descriptor, the kernel need not walk each file's whole path.
            folder = os.open(f"{self.workspace}/{prefix}", os.O_RDONLY)
            try:
                for name in os.listdir(folder):
                    path, now = prefix + name, os.lstat(name, dir_fd=folder)
                    is_folder = stat.S_ISDIR(now.st_mode)
                    facts = _FOLDER if is_folder else [now.st_mode, now.st_size, now.st_mtime_ns]
                    if wanted and expected(path) == facts:
                        del wanted[path]
                    elif path == ".git" or (wanted is None and name == BYTECODE):
                        continue
                    else:
                        others[path] = now
                        is_folder &= wanted is None
                    if is_folder:
                        pending.append(f"{path}/")
            finally:
                os.close(folder)
        return others

    def _clear(
        self, paths: Collection[str], made: Collection[str], caches: Sequence[str], bytecode: bool
    ) -> list[str]:
        """Remove all but the caches, and return those."""
        cached = []
        for path in paths:
            is_ours = path in self.files or path in self.folders or path in made
            if bytecode and not is_ours and path.rpartition("/")[2] == BYTECODE:
                cached.append(path)
                continue
            place = self.workspace / path
            is_folder = place.is_dir() and not place.is_symlink()
            if is_ours:
                _remove(place)
            elif covers(path, caches):
                cached.append(path)
            elif is_folder and any(cache.startswith(f"{path}/") for cache in caches):
                inside = [f"{path}/{name}" for name in os.listdir(place)]
                cached += self._clear(inside, made, caches, False)
            else:
                _remove(place)
        return cached

    def _restore(self, path: str, wanted: Stat) -> None:
        if wanted == _FOLDER:
            (self.workspace / path).mkdir()
        elif _stat((self._spare / path).lstat()) == wanted:
            shutil.copy2(self._spare / path, self.workspace / path, follow_symlinks=False)
        else:
            raise CannotReset(f"{path} has changed")

    def _wait_for_new_second(
        self, recorded: Mapping[str, Any], extra: Mapping[str, os.stat_result]
    ) -> None:
        """Wait until a rewritten file would get a later whole second than it had.

        Python and mypy take a file for unchanged if its size and its whole second are.
        """
        altered = (now.st_mtime for path, now in extra.items() if path in recorded)
        last = max([os.path.getmtime(self.base / "files.json"), *altered])
        time.sleep(min(1, max(0, int(last) + 1.02 - time.time())))

    def _record_files(self, known: Mapping[str, Any]) -> None:
        files = {}
        for path, entry in self.files.items():
            files[path] = known.get(path) or [*entry, *_stat((self.workspace / path).lstat())]
        write_atomically(self.base / "files.json", json.dumps(files).encode())

    def _reset_git(self, *, rewritten: bool) -> None:
        """Rewrite `.git`, but keep the Git folders of the setup's submodules.

        No command of ours enters those.
        """
        modules, aside = self.workspace / _MODULES, self.base / "modules"
        has_modules = self._modules and not self.git.path.is_symlink() and modules.is_dir()
        if has_modules:
            _remove(aside)
            modules.rename(aside)
        _remove(self.git.path)
        self.git.write(mounted=self._mounted, rewritten=rewritten)
        if has_modules:
            aside.rename(modules)

    def _ignored(self, folders: Sequence[str]) -> list[str]:
        """Return the folders whose bytecode Git ignores."""
        if not folders:
            return []
        asked = b"".join(os.fsencode(f"./{path}/x.pyc\0") for path in folders)
        found = self.git.attempt("check-ignore", "--no-index", "-z", "--stdin", stdin=asked)
        return [os.path.dirname(path)[2:] for path in found.stdout.split("\0")[:-1]]


@contextmanager
def checkout_folder(
    repo: Repository, label: str, *, mounted: bool, opened: Collection[str]
) -> Iterator[Path]:
    """Yield the first of this clone's folders with that label that no one is using."""
    parent = temp_folder(mounted=mounted, opened=opened)
    name = f"{CHECKOUT_PREFIX}{clone_id(repo)[:12]}-{label}"
    parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for number in itertools.count():
            folder = parent / f"{name}{number}"
            if _claim(folder, stack):
                break
        if not (folder / _OWNER).exists():
            _remove_unused(parent)
        (folder / _OWNER).write_bytes(os.fsencode(repo.state_dir))
        yield folder


def _claim(folder: Path, stack: ExitStack) -> bool:
    with suppress(FileExistsError):
        folder.mkdir(0o700)
    with suppress(OSError):  # It is in use, or someone else made it.
        found = os.fstat(stack.enter_context(locked_folder(folder)))
        if (folder / HELD).exists():
            return False
        return found.st_uid == os.getuid() and os.path.samestat(found, folder.lstat())
    return False


def _remove_unused(parent: Path) -> None:
    for folder in parent.glob(f"{CHECKOUT_PREFIX}*"):
        with suppress(OSError), locked_folder(folder) as descriptor:
            owner = folder / _OWNER
            if os.fstat(descriptor).st_uid != os.getuid():
                continue
            is_old = time.time() - owner.stat().st_mtime > UNUSED_SECONDS
            if (is_old and not (folder / HELD).exists()) or not os.path.exists(owner.read_bytes()):
                remove_folder(folder)


def clone_id(repo: Repository) -> str:
    """Return the random id of this clone, which is made on first use."""
    path = repo.state_dir / "clone"
    if not path.exists():
        with locked(repo, "clone"):
            if not path.exists():
                write_atomically(path, new_id().encode())
    return path.read_text()
