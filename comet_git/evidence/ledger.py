"""Writing the ledger: one ref whose tree holds immutable records. It only grows."""

import os
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from comet_git.evidence.history import differences, displaced, is_intact
from comet_git.evidence.statements import dump, prefix_for, record_path, signature_path
from comet_git.evidence.view import LEDGER_REF, LedgerView
from comet_git.git.locks import clear_dead_ref_locks, locked
from comet_git.git.repository import Repository
from comet_git.model.errors import CannotCheck
from comet_git.model.files import REGULAR
from comet_git.model.records import Record, Trial

WRITE_TRIES = 12
_IDENTITY = re.compile(r"[^<>\n]+ <[^<>\n]*>")


class _WriteFailed(Exception):
    """Git did not move the ref. The argument is what it said."""


class Ledger:
    """This clone's ledger. Each write starts from wherever the ref is at that moment."""

    def __init__(self, repo: Repository) -> None:
        self.repo = repo

    @property
    def tip(self) -> str | None:
        return self.repo.commit_at(LEDGER_REF)

    def append(self, records: Sequence[Record], *, sign: bool = False) -> None:
        """Add the records in one commit: all of them or none.

        This is the only place that signs, so a key only ever vouches for records made here.
        """
        files = {}
        for record in records:
            data = dump(record)
            files[record_path(prefix_for(record.KIND, record.key), data)] = data
        message = f"Record {', '.join(sorted({record.KIND for record in records}))}"
        try:
            for path in list(files) if sign else ():
                from comet_git.evidence import signatures

                signature = signatures.sign(self.repo, files[path])
                files[signature_path(path, signature)] = signature
        except CannotCheck:
            # A trial was paid for, so it is kept even where the key has stopped working.
            if any(isinstance(record, Trial) for record in records):
                self.add_files(files, message)
            raise
        self.add_files(files, message)

    def begin(self) -> None:
        """Give even an empty ledger a commit, by which a release can name it."""
        self._update(lambda tip: None if tip else self._commit("Begin", [], b""))

    def add_files(self, files: Mapping[str, bytes], message: str) -> None:
        changes = b"".join(
            b"M 100644 inline %b\ndata %d\n%b\n" % (path.encode(), len(data), data)
            for path, data in files.items()
        )
        if files:
            self._update(lambda tip: self._commit(message, [tip], changes))

    def unite(self, other: str) -> None:
        """Make the ledger the union of itself and `other`: a deletion on either side is undone."""
        self._update(lambda tip: self._unite(tip, other))

    def _unite(self, ours: str | None, other: str) -> None:
        if ours is None:
            return self._write("update-ref", LEDGER_REF, other, "")
        shared = self.repo.merge_base(ours, other)
        if shared == other:
            return None
        additions, theirs_lacks_some = {}, False
        for path, our_blob, their_blob in differences(self.repo, ours, other):
            if their_blob and not is_intact(self.repo, path, our_blob):
                additions[path] = their_blob
            else:
                theirs_lacks_some = True
        if shared == ours and not theirs_lacks_some:
            return self._write("update-ref", LEDGER_REF, other, ours)
        return self._commit("Unite ledgers", [ours, other], _placing(additions))

    def restore(self, *revisions: str) -> None:
        """Put back what the commits in this range removed or altered."""
        lost, view = {}, LedgerView.current(self.repo)
        for path, old, _ in displaced(self.repo, *revisions):
            entry = view.entry(path)
            gone = entry is None or entry.mode != REGULAR
            if old and entry != (REGULAR, old) and (gone or is_intact(self.repo, path, old)):
                lost[path] = old
        if lost:
            changes = _placing(lost)
            self._update(lambda tip: self._commit("Restore removed records", [tip], changes))

    def _update(self, write: Callable[[str | None], None]) -> None:
        """Call `write` with the tip, and again while another process gets in between."""
        with locked(self.repo, "ledger"):
            for tries in range(WRITE_TRIES):
                tip = self.tip
                try:
                    return write(tip)
                except _WriteFailed as failure:
                    said = str(failure)
                if "lock" not in said and self.tip == tip:
                    break
                time.sleep(0.05 * tries)
                clear_dead_ref_locks(self.repo, "refs/comet")
        raise CannotCheck("ledger_write_failed", f"cannot write the ledger: {said}")

    def _commit(self, message: str, parents: Iterable[str | None], changes: bytes) -> None:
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
        self._write("fast-import", "--quiet", "--done", "--date-format=now", stdin=stream)

    def _write(self, *arguments: str, stdin: bytes = b"") -> None:
        done = self.repo.attempt(*arguments, stdin=stdin, shielded=True, env={"LC_ALL": "C"})
        if done.code:
            raise _WriteFailed(done.stderr.strip())


def _placing(blobs: Mapping[str, str]) -> bytes:
    return "".join(f"M {REGULAR} {blob} {path}\n" for path, blob in blobs.items()).encode()
