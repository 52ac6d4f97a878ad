"""Find records that were removed from a ledger.

The server refuses such a push; a client reports and undoes it.
"""

from collections.abc import Sequence

from comet_git.evidence.history import displaced, is_intact, removals
from comet_git.git.repository import Repository
from comet_git.git.snapshot import Snapshot
from comet_git.model.files import REGULAR
from comet_git.model.wording import count, some


def since(old: str | None, new: str) -> tuple[str, ...]:
    """Return rev-list's arguments for the commits of `new` that `old` lacks."""
    return (new, f"^{old}") if old else (new,)


def lost_files(repo: Repository, old: str | None, new: str | None) -> list[str]:
    """Return the files that `old` or a later commit held, and `new` lacks or has altered."""
    if old == new:
        return []
    lost = set(removals(repo, old, new) if old else ())
    if new:
        files = Snapshot(repo.objects, repo.objects.commit(new).tree)
        for path, blob, _ in displaced(repo, *since(old, new)):
            now = files.peek(path)
            gone = now is None or now.mode != REGULAR
            if gone or (now != (REGULAR, blob) and is_intact(repo, path, blob)):
                lost.add(path)
    return sorted(lost)


def loss_notes(removed: Sequence[str]) -> list[str]:
    """Return what to tell the user of the files that a sync found gone from the remote."""
    if not removed:
        return []
    return [
        f"the remote's ledger had {count(len(removed), 'record')} removed or "
        f"altered: {some(removed, 1)}. This clone still counts them, "
        "and puts them back when it publishes"
    ]
