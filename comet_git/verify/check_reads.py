"""Find what a check depends on beyond its `inputs`.

Access times show which files it read and which folders it listed. They do not show a path that
it only looked for, so every place where it may have looked counts too.
"""

import json
import os
import posixpath
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from comet_git.git.objects import Objects
from comet_git.git.store import write_atomically
from comet_git.model.change import is_loop_path
from comet_git.model.files import ROOT, SUBMODULE, ancestry, covers
from comet_git.model.fingerprint import fingerprint
from comet_git.project.check_inputs import EVERYTHING, NEIGHBOURS, PRESENCE, is_document
from comet_git.sandbox.base import Sandbox
from comet_git.verify import reads
from comet_git.verify.checkout import BYTECODE, Checkout


class CheckReads:
    """Watches one run of a check. Make it just before the run."""

    def __init__(self, checkout: Checkout, sandbox: Sandbox, caches: Sequence[str]) -> None:
        self._checkout, root = checkout, checkout.workspace
        self._files = {path: e for path, e in checkout.files.items() if not is_loop_path(path)}
        self._folders = {name for name in checkout.folders if not is_loop_path(name)}
        self._modules = [path for path, entry in self._files.items() if entry.mode == SUBMODULE]
        self._paths = [*self._files, *(f"{name}/" for name in self._folders)]
        self._bytecode = dict(_bytecode(root, self._folders))
        # Through these a program learns of a file without reading it.
        self._indirect = [*reads.HISTORY, reads.INDEX, *_cached(checkout, caches)]
        tried = checkout.base / "shows-reads"
        self._shows_reads = tried.exists() or reads.shows_reads(sandbox)
        if self._shows_reads:
            tried.touch()
            reads.watch(root, (*self._paths, *self._bytecode, *self._indirect))

    def _read(self, command: str) -> set[str]:
        """Return the files that the run read, and the folders that it listed."""
        root = self._checkout.workspace
        read = {*reads.were_read(root, self._paths), *self._modules}
        for compiled in reads.were_read(root, self._bytecode):
            read.add(self._bytecode[compiled])
        return self._with_earlier_reads(command, read)

    def beyond(self, inputs: Sequence[str], command: str, blobs: Objects) -> list[str]:
        """Return what the run depends on that `inputs` do not cover."""
        if not self._shows_reads:
            return [EVERYTHING]
        read = self._read(command)
        if reads.were_read(self._checkout.workspace, self._indirect):
            return [EVERYTHING]
        # Programs look for their settings and modules beside what they read, and above it.
        folders = {ROOT}.union(*(ancestry(posixpath.dirname(path) or ROOT) for path in read))
        found = read | {name + NEIGHBOURS for name in folders if f"{name}/" not in read}
        found.update(self._named(command, ROOT))
        for path in read:
            if text := reads.script_text(self._files, blobs, path):
                found.update(self._named(text, posixpath.dirname(path) or ROOT))
        return sorted(p for p in found if not covers(p.partition("//")[0].rstrip("/"), inputs))

    def _with_earlier_reads(self, command: str, read: set[str]) -> set[str]:
        """Add what the command has read in this checkout before.

        A tool such as `go test` keeps results beside its downloads, and then only looks at the
        time of a file that they rest on.
        """
        kept = self._checkout.base / f"reads-{fingerprint(command)[:16]}.json"
        earlier = set(json.loads(kept.read_bytes())) if kept.exists() else set()
        read = read | earlier.intersection(self._paths)
        if read != earlier:
            write_atomically(kept, json.dumps(sorted(read)).encode())
        return read

    def _named(self, text: str, folder: str) -> Iterator[str]:
        """Yield what a test for each path in the text would depend on, from here or the top."""
        for word in reads.paths_in(text):
            for start in {ROOT, folder}:
                path = posixpath.normpath(f"{start}/{word}")
                if path in self._files:
                    # Many files mention a README, and most edits of one should cost no run.
                    yield path + PRESENCE if is_document(path) else path
                    continue
                above = next(name for name in ancestry(path) if name in self._folders)
                if above not in (ROOT, start):
                    yield f"{above}/"
                elif is_document(path) and not path.startswith("../"):
                    yield path


def _bytecode(root: Path, folders: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield each compiled Python file with its source, which Python then does not read."""
    for folder in folders:
        compiled = root / folder / BYTECODE
        for name in os.listdir(compiled) if compiled.is_dir() else ():
            source = posixpath.normpath(f"{folder}/{name.partition('.')[0]}.py")
            yield f"{folder}/{BYTECODE}/{name}", source


def _cached(checkout: Checkout, caches: Sequence[str]) -> Iterator[str]:
    """Yield the files that earlier runs left in `loop.caches`."""
    if not caches:
        return
    root = checkout.workspace
    for folder, folders, names in os.walk(root):
        inside = os.path.relpath(folder, root)
        if inside == ROOT:
            folders.remove(".git")
        for name in names:
            path = posixpath.normpath(f"{inside}/{name}")
            is_ours = path in checkout.files or path in checkout.setup["made"]
            if not is_ours and covers(path, caches):
                yield path
