"""What a push may do to the ledger: add to it."""

from comet_git.evidence.losses import lost_files
from comet_git.evidence.names import is_ledger
from comet_git.evidence.view import LEDGER_REF
from comet_git.gate.updates import Update
from comet_git.git.repository import Repository
from comet_git.model.commands import comet
from comet_git.model.errors import Rejected
from comet_git.model.wording import count, some


def moves_ledger(repo: Repository, update: Update, name: str) -> bool:
    """`name` is the ledger's on the remote. Other work under that name is an ordinary branch."""
    if update.ref != name or name == LEDGER_REF:
        return update.ref == LEDGER_REF
    commit = repo.commit_at(update.old or update.new or name)
    return commit is None or is_ledger(repo.objects, commit)


def require_growth(repo: Repository, update: Update, inherits: str | None = None) -> None:
    """`inherits` is the ledger that a new ledger branch takes over from."""
    if fault := _fault(repo, update, inherits):
        message = f"push to {update.ref} refused: the ledger only grows, and this {fault}"
        raise Rejected("ledger_shrinks", message, comet("evidence", "sync"))


def _fault(repo: Repository, update: Update, inherits: str | None) -> str | None:
    _, old, new = update
    if new is None:
        return "deletes it"
    if repo.commit_at(new) != new:
        return "is not a commit"
    if old and not repo.is_ancestor(old, new):
        return "rewinds or replaces it"
    if lost := lost_files(repo, old or inherits, new):
        return f"removes or alters {count(len(lost), 'record')}: {some(lost, 1)}"
    return None
