"""Detect that a forced or pruning `git fetch` removed records from this clone's ledger.

Each write leaves the tip in a second ref and in a file, since a fetch can overwrite any ref.
"""

import contextlib

from comet_git.git.repository import Repository

LEDGER_REF = "refs/comet/evidence"
KEPT_REF = "refs/comet/kept"
_NOTE = "ledger-tip"


def note_tip(repo: Repository, tip: str | None) -> None:
    if tip:
        (repo.state_dir / _NOTE).write_text(tip)
    else:
        (repo.state_dir / _NOTE).unlink(missing_ok=True)


def dropped_tip(repo: Repository) -> str | None:
    """Return the last tip that was written here, if a fetch has moved the ledger off it."""
    tip, kept = repo.commit_at(LEDGER_REF), repo.commit_at(KEPT_REF)
    written = kept
    with contextlib.suppress(OSError, ValueError):
        noted = (repo.state_dir / _NOTE).read_text()
        written = noted if noted == tip or repo.has_commit(noted) else kept
    if written is None or written == tip:
        return None
    if tip is None:
        # If only the ledger's ref is gone, the user deleted it. A pruning fetch deletes both.
        return None if kept else written
    shared = repo.merge_base(written, tip)
    return written if shared != written and (shared or _was_fetched(repo, tip)) else None


def _was_fetched(repo: Repository, commit: str) -> bool:
    logs = (repo.common_dir / "FETCH_HEAD", *repo.common_dir.glob("worktrees/*/FETCH_HEAD"))
    return any(log.is_file() and commit.encode() in log.read_bytes() for log in logs)
