"""The ledger: one ref whose tree holds immutable records. It only grows."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Generic

from comet_git.evidence.history import differences, displaced, is_intact
from comet_git.evidence.statements import (
    MAX_RECORD_BYTES,
    dump,
    load,
    one_per_id,
    prefix_for,
    record_path,
    signature_path,
)
from comet_git.git.locks import clear_dead_ref_locks, locked
from comet_git.git.objects import Listing, Objects
from comet_git.git.repository import Repository
from comet_git.git.snapshot import Snapshot
from comet_git.model.errors import CannotCheck
from comet_git.model.evidence import AssessedRecord, R
from comet_git.model.files import REGULAR, TREE, Entry, Files
from comet_git.model.records import Record, Trial
from comet_git.model.values import immutable

LEDGER_REF = "refs/comet/evidence"
WRITE_TRIES = 12


@immutable
class Stored(Generic[R]):
    """One file of the ledger, with the blobs of the signature files beside it."""

    record: R
    path: str
    blob: str
    signatures: tuple[str, ...]


class Ledger:
    """A view of the ledger at one commit; `refresh` and writes move it on."""

    def __init__(
        self, repo: Repository, tip: str | None = None, objects: Objects | None = None
    ) -> None:
        self.repo = repo
        self.objects = objects or repo.objects
        self.damaged: dict[str, str] = {}
        """Path to what is wrong, for each unusable record met so far."""
        self.removed: set[str] = set()
        """Files that a sync found removed or altered on the remote. This ledger has them."""
        self.must_sign: Callable[[Record], bool] = lambda record: False
        """Whether the policy wants a record signed. A `Gate` sets it."""
        self.move_to(tip or repo.commit_at(LEDGER_REF))

    def move_to(self, tip: str | None) -> None:
        self._files = Snapshot(self.objects, self.objects.commit(tip).tree) if tip else None
        self._folders: dict[str, Listing] = {}
        self.tip = tip

    def read_through(self, objects: Objects) -> None:
        self.objects = objects
        self.move_to(self.tip)

    def refresh(self) -> None:
        self.move_to(self.repo.commit_at(LEDGER_REF))

    def _entry(self, path: str) -> Entry | None:
        return self._files.peek(path) if self._files else None

    def _starting(self, prefix: str) -> dict[str, Entry]:
        """The files whose paths start so."""
        folder, _, start = prefix.rpartition("/")
        tree = self._entry(folder)
        if not tree or tree.mode != TREE:
            return {}
        if folder not in self._folders:
            self._folders[folder] = Listing(self.objects, tree.id)
        return {f"{folder}/{name}": entry for name, entry in self._folders[folder].starting(start)}

    def has_any(self, kind: type[Record]) -> bool:
        return self._entry(kind.KIND) is not None

    def read(self, kind: type[R], key: str) -> list[R]:
        """The intact records of one kind and key, oldest first, whoever wrote them."""
        copies = (AssessedRecord(stored.record) for stored in self.stored(kind, key))
        return [copy.record for copy in one_per_id(copies)]

    def stored(self, kind: type[R], key: str) -> list[Stored[R]]:
        """As `read`, file by file, copies included."""
        prefix = prefix_for(kind.KIND, key)
        return self._load(kind, key, prefix, self._starting(prefix))

    def originals(self, kind: type[R], key: str) -> list[Stored[R]]:
        """What the damaged records of one key said, as far as the ledger's history still knows."""
        prefix = prefix_for(kind.KIND, key)
        damaged = [path for path in self.damaged if path.startswith(prefix)]
        if not self.tip or not damaged:
            return []
        files = {p: entry for p, entry in self._starting(prefix).items() if p.endswith(".sig")}
        for path, old, _ in displaced(self.repo, self.tip, "--", prefix.rpartition("/")[0]):
            if old and path in damaged and is_intact(self.repo, path, old):
                files[path] = Entry(REGULAR, old)
        return self._load(kind, key, prefix, files)

    def _load(self, kind: type[R], key: str, prefix: str, files: Files) -> list[Stored[R]]:
        found, signatures = [], defaultdict(list)
        for path, entry in files.items():
            if path.endswith(".sig") and entry.mode == REGULAR:
                signatures[path.rsplit(".", 2)[0] + ".json"].append(entry.id)
        for path, entry in files.items():
            if not path.endswith(".json"):
                continue
            try:
                if entry.mode != REGULAR or self.objects.size(entry.id) > MAX_RECORD_BYTES:
                    raise ValueError("it is too large, or not a plain file")
                data = self.objects.blob(entry.id)
                if path != record_path(prefix, data):
                    raise ValueError("its content does not match its name")
                record = load(kind, data)
                if record.key != key:
                    raise ValueError("it was moved here from another place in the ledger")
            except ValueError as problem:
                self.damaged[path] = str(problem)
            else:
                found.append(Stored(record, path, entry.id, tuple(signatures[path])))
        return found

    def signatures(self, stored: Stored[R]) -> list[bytes]:
        """A record's signatures, out of their armour and unchecked."""
        from comet_git.evidence.signatures import MAX_SIGNATURE_BYTES, unarmour

        blobs = (b for b in stored.signatures if self.objects.size(b) <= MAX_SIGNATURE_BYTES)
        return [unarmour(self.objects.blob(blob)) for blob in blobs]

    def append(self, records: Sequence[Record]) -> None:
        """Adds the records in one commit: all of them or none.

        This is the only place that signs, so a key only ever vouches for records made here.
        """
        files, to_sign = {}, []
        for record in records:
            data = dump(record)
            path = record_path(prefix_for(record.KIND, record.key), data)
            files[path] = data
            if self.repo.switch("comet.sign", self.must_sign(record)):
                to_sign.append(path)
        message = f"Record {', '.join(sorted({record.KIND for record in records}))}"
        try:
            for path in to_sign:
                from comet_git.evidence.signatures import sign

                signature = sign(self.repo, files[path])
                files[signature_path(path, signature)] = signature
        except CannotCheck:
            # A trial was paid for, so it is kept even where the key has stopped working.
            if any(isinstance(record, Trial) for record in records):
                self.add_files(files, message)
            raise
        self.add_files(files, message)

    def begin(self) -> None:
        """Gives even an empty ledger a commit, by which a release can name it."""
        self._update(lambda: bool(self.tip) or self._commit("Begin", [], b""))

    def add_files(self, files: Mapping[str, bytes], message: str) -> None:
        changes = b"".join(
            b"M 100644 inline %b\ndata %d\n%b\n" % (path.encode(), len(data), data)
            for path, data in files.items()
        )
        self._update(lambda: not files or self._commit(message, [self.tip], changes))

    def unite(self, other: str) -> None:
        """Makes the ledger the union of itself and `other`: a deletion on either side is undone."""
        self._update(lambda: self._unite_once(other))

    def _unite_once(self, other: str) -> bool:
        ours = self.tip
        if ours is None:
            return self._swap(other)
        shared = self.repo.merge_base(ours, other)
        if shared == other:
            return True
        additions, theirs_lacks_some = {}, False
        for path, our_blob, their_blob in differences(self.repo, ours, other):
            if their_blob and not is_intact(self.repo, path, our_blob):
                additions[path] = their_blob
            else:
                theirs_lacks_some = True
        if shared == ours and not theirs_lacks_some:
            return self._swap(other)
        return self._commit("Unite ledgers", [ours, other], _placing(additions))

    def restore(self, *revisions: str) -> list[str]:
        """Puts back what commits in this range removed or altered, and returns those paths."""
        lost = {}
        for path, old, _ in displaced(self.repo, *revisions):
            entry = self._entry(path)
            gone = entry is None or entry.mode != REGULAR
            if old and entry != (REGULAR, old) and (gone or is_intact(self.repo, path, old)):
                lost[path] = old
        if lost:
            changes = _placing(lost)
            self._update(lambda: self._commit("Restore removed records", [self.tip], changes))
        return list(lost)

    def _update(self, attempt: Callable[[], bool]) -> None:
        self._failure = ""
        with locked(self.repo, "ledger"):
            for tries in range(WRITE_TRIES):
                self.refresh()
                if attempt():
                    return
                if "lock" not in self._failure and self.repo.commit_at(LEDGER_REF) == self.tip:
                    break
                time.sleep(0.05 * tries)
                clear_dead_ref_locks(self.repo, "refs/comet")
        raise CannotCheck("ledger_write_failed", f"cannot write the ledger: {self._failure}")

    def _swap(self, new: str) -> bool:
        return self._write("update-ref", LEDGER_REF, new, self.tip or "")

    def _commit(self, message: str, parents: Iterable[str | None], changes: bytes) -> bool:
        # One process writes the objects and moves the ref, and only if nobody else moved it.
        author = self.repo.author
        lines = [
            f"commit {LEDGER_REF}",
            f"committer {author if _IDENTITY.fullmatch(author) else 'comet-git <>'} now",
            f"data {len(message)}",
            message,
            *(f"{v} {id}" for v, id in zip(("from", "merge"), parents, strict=False) if id),
        ]
        stream = os.fsencode("\n".join(lines)) + b"\n" + changes + b"done\n"
        return self._write("fast-import", "--quiet", "--done", "--date-format=now", stdin=stream)

    def _write(self, *arguments: str, stdin: bytes = b"") -> bool:
        done = self.repo.attempt(*arguments, stdin=stdin, shielded=True, env={"LC_ALL": "C"})
        if done.code == 0:
            self.refresh()
        self._failure = done.stderr.strip()
        return done.code == 0


_IDENTITY = re.compile(r"[^<>\n]+ <[^<>\n]*>")


def _placing(blobs: Mapping[str, str]) -> bytes:
    return "".join(f"M {REGULAR} {blob} {path}\n" for path, blob in blobs.items()).encode()
