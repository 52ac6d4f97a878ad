"""Local copies of the text that `eval.record_text: false` keeps out of a record."""

import contextlib
from pathlib import Path

from comet_git.evidence.statements import dump, load
from comet_git.git.repository import Repository
from comet_git.model.evidence import R
from comet_git.model.fingerprint import sha256
from comet_git.model.record_text import NOT_RECORDED, without_text
from comet_git.model.records import Record


def _file(repo: Repository, record: Record) -> Path:
    return repo.state_dir / "texts" / sha256(record.id.encode(errors="replace"))


def keep_text(repo: Repository, record: Record) -> None:
    file = _file(repo, record)
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.write_bytes(dump(record))


def with_kept_text(repo: Repository, record: R) -> R:
    """Return the record with its text, where this clone made it."""
    with contextlib.suppress(OSError, ValueError):
        whole = load(type(record), _file(repo, record).read_bytes())
        if without_text(whole, NOT_RECORDED) == record:
            return whole
    return record
