"""The ledger: one ref whose tree holds immutable records. It only grows."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence

from comet_git.evidence.statements import MAX_RECORD_BYTES, R, dump, file_name, folder_for, load
from comet_git.git.locks import clear_dead_ref_locks, locked
from comet_git.git.objects import Objects
from comet_git.git.repository import Repository
from comet_git.git.snapshot import Snapshot
from comet_git.model.errors import CannotCheck
from comet_git.model.files import REGULAR
from comet_git.model.records import Record

LEDGER_REF = "refs/comet/evidence"
WRITE_TRIES = 12


class Ledger:
    """A view of the ledger at one commit; `refresh` and writes move it on."""

    def __init__(
        self, repo: Repository, tip: str | None = None, objects: Objects | None = None
    ) -> None:
        self.repo = repo
        self.objects = objects or repo.objects
        self.damaged: dict[str, str] = {}
        """Path to what is wrong, for each unusable record met so far."""
        self._move_to(tip or repo.commit_at(LEDGER_REF))

    def _move_to(self, tip: str | None) -> None:
        self.tip = tip
        self._files = Snapshot(self.objects, self.objects.commit(tip).tree) if tip else None

    def refresh(self) -> None:
        self._move_to(self.repo.commit_at(LEDGER_REF))

    def read(self, kind: type[R], key: str) -> list[R]:
        """The intact records of one kind and key, oldest first."""
        if self._files is None:
            return []
        folder = folder_for(kind.KIND, key)
        records: dict[str, R] = {}
        for name, entry in self._files.traced().children(folder).items():
            if not name.endswith(".json"):
                continue
            try:
                if entry.mode != REGULAR or self.objects.size(entry.id) > MAX_RECORD_BYTES:
                    raise ValueError("it is too large, or not a plain file")
                record = load(kind, name, self.objects.blob(entry.id))
                if record.key != key:
                    raise ValueError("it was moved here from another place in the ledger")
            except ValueError as problem:
                self.damaged[f"{folder}/{name}"] = str(problem)
            else:
                # By id, so that a re-encoded copy of a record does not count twice.
                records.setdefault(record.id, record)
        return sorted(records.values(), key=lambda record: record.created)

    def append(self, records: Sequence[Record]) -> None:
        """Adds the records in one commit: all of them or none."""
        files = {}
        for record in records:
            data = dump(record)
            files[f"{folder_for(record.KIND, record.key)}/{file_name(data)}"] = data
        kinds = ", ".join(sorted({record.KIND for record in records}))
        self.add_files(files, f"Record {kinds}")

    def add_files(self, files: Mapping[str, bytes], message: str) -> None:
        changes = b"".join(
            b"M 100644 inline %b\ndata %d\n%b\n" % (path.encode(), len(data), data)
            for path, data in files.items()
        )
        with locked(self.repo, "ledger"):
            for _ in self._tries():
                if self._commit(message, [self.tip] if self.tip else [], changes):
                    return

    def unite(self, other: str) -> None:
        """Makes the ledger the union of itself and `other`: a deletion on either side is undone."""
        with locked(self.repo, "ledger"):
            for _ in self._tries():
                if self._unite_once(other):
                    return

    def _unite_once(self, other: str) -> bool:
        ours = self.tip
        if ours is None:
            return self._swap(other)
        if ours == other or self.repo.is_ancestor(other, ours):
            return True
        additions, theirs_lacks_some = self._difference(ours, other)
        if not theirs_lacks_some and self.repo.is_ancestor(ours, other):
            return self._swap(other)
        return self._commit("Unite ledgers", [ours, other], additions)

    def _difference(self, ours: str, theirs: str) -> tuple[bytes, bool]:
        """The import commands that add their files to ours, and whether they lack any of ours."""
        fields = self.repo.git("diff-tree", "-r", "-z", "--no-renames", ours, theirs).split("\0")
        additions, lacks_some = [], False
        for header, path in zip(fields[0::2], fields[1::2], strict=False):
            _, mode, _, blob, change = header.split(" ")
            if change == "A" or (change == "M" and self._is_intact(path, blob)):
                quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
                additions.append(f'M {mode} {blob} "{quoted}"\n'.encode())
            else:
                lacks_some = True
        return b"".join(additions), lacks_some

    def _is_intact(self, path: str, blob: str) -> bool:
        return path.endswith("/" + file_name(self.objects.blob(blob)))

    def _tries(self) -> Iterable[int]:
        self._failure = ""
        for attempt in range(WRITE_TRIES):
            self.refresh()
            yield attempt
            if "lock" not in self._failure and self.repo.commit_at(LEDGER_REF) == self.tip:
                break
            time.sleep(0.05 * attempt)
            clear_dead_ref_locks(self.repo, "refs/comet")
        raise CannotCheck("ledger_write_failed", f"cannot write the ledger: {self._failure}")

    def _swap(self, new: str) -> bool:
        return self._write("update-ref", LEDGER_REF, new, self.tip or "")

    def _commit(self, message: str, parents: Sequence[str], changes: bytes) -> bool:
        # One process writes the objects and moves the ref, and only if nobody else moved it.
        author = self.repo.author if self.repo.author.endswith(">") else "comet-git <>"
        lines = [
            f"commit {LEDGER_REF}",
            f"committer {author} {int(time.time())} +0000",
            f"data {len(message)}",
            message,
            *(f"{verb} {parent}" for verb, parent in zip(("from", "merge"), parents, strict=False)),
        ]
        stream = os.fsencode("\n".join(lines)) + b"\n" + changes + b"done\n"
        return self._write("fast-import", "--quiet", "--done", stdin=stream)

    def _write(self, *arguments: str, stdin: bytes = b"") -> bool:
        done = self.repo.attempt(*arguments, stdin=stdin, shielded=True, env={"LC_ALL": "C"})
        if done.code == 0:
            self.refresh()
        self._failure = done.stderr.strip()
        return done.code == 0
