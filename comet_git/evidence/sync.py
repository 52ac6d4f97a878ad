"""Sharing the ledger through a remote: fetch, unite, publish. Nothing is ever forced."""

import os
import shlex
import time
from collections.abc import Sequence
from typing import NamedTuple

from comet_git.evidence.ledger import Ledger
from comet_git.evidence.losses import lost_files, since
from comet_git.evidence.names import is_ledger
from comet_git.evidence.view import LEDGER_REF
from comet_git.git.remote import Remote
from comet_git.model.errors import BadInput, CannotCheck

PUBLISH_TRIES = 40
_WHOLE = "refs/whole"
"""Among a remote's tracking refs: its newest ledger that was seen to have lost nothing."""


class Synced(NamedTuple):
    received: bool
    published: bool
    ref: str
    """The ledger's name on the remote."""
    removed: list[str]
    """Files that were found removed or altered on the remote. This clone has them."""


def sync(
    remote: Remote, name: str = LEDGER_REF, *, publish: bool = True, also: Sequence[str] = ()
) -> Synced:
    """Unite the remote's ledger `name` with ours. `also` are refs to fetch in the same trip."""
    ledger = Ledger(remote.repo)
    before = ledger.tip
    theirs, removed = _receive(ledger, remote, name, also)
    refusals = 0
    for attempt in range(PUBLISH_TRIES):
        ours = ledger.tip
        if not publish or ours is None or ours == theirs:
            return Synced(ours != before, False, name, sorted(removed))
        refused, said = remote.push(f"{ours}:{name}")
        if not refused:
            remote.note(_WHOLE, ours)
            return Synced(ours != before, True, name, sorted(removed))
        time.sleep(min(attempt + 1, 10) * 0.1 * os.urandom(1)[0] / 255)
        earlier, (theirs, more) = theirs, _receive(ledger, remote, name, ())
        removed |= more
        # A lost race shows as a ledger that moved; a refusal that repeats without one is final.
        refusals = refusals + 1 if theirs == earlier else 0
        if refusals == 3:
            break
    message = f"{remote.name} refused {name}: {', '.join(refused.values())}\n{said}"
    if name == LEDGER_REF:
        message += "\nWhere a host takes only branches, set gate.ledger_branch."
    raise CannotCheck("ledger_refused", message)


def _receive(
    ledger: Ledger, remote: Remote, name: str, also: Sequence[str]
) -> tuple[str | None, set[str]]:
    """Unite the remote's ledger into ours. Return its tip, and the files that it has lost."""
    repo = ledger.repo
    # Read before the fetch, since another sync in this clone may move it past what we get.
    whole = remote.fetched(_WHOLE)
    remote.fetch(LEDGER_REF, name, *also)
    named = remote.fetched(name)
    if named and name != LEDGER_REF and not is_ledger(repo.objects, named):
        raise BadInput(
            "not_a_ledger",
            f"gate.ledger_branch names {name}, which holds other work on {remote.name}. "
            "Rename or delete it there; the next sync creates the branch",
            shlex.join(["git", "ls-remote", remote.name, name]),
        )
    # Until the branch exists, the records are still under the ledger's own ref.
    theirs = named or remote.fetched(LEDGER_REF)
    lost = lost_files(repo, whole, theirs)
    if theirs and theirs != ledger.tip:
        ledger.unite(theirs)
    if lost and whole:
        ledger.unite(whole)
    if lost and theirs:
        ledger.restore(*since(whole, theirs))
    if lost and ledger.tip != theirs:
        return named, set(lost)
    if theirs and theirs != whole:
        remote.note(_WHOLE, theirs)
    return named, set()
