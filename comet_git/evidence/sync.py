"""Sharing the ledger through a remote: fetch, unite, publish. Nothing is ever forced."""

import os
import shlex
import time
from typing import NamedTuple

from comet_git.evidence.ledger import LEDGER_REF, Ledger
from comet_git.evidence.losses import lost_files, since
from comet_git.evidence.names import is_ledger, ledger_name
from comet_git.git.remote import Remote
from comet_git.model.commands import comet
from comet_git.model.errors import BadInput, CannotCheck
from comet_git.project.project import Projects

PUBLISH_TRIES = 40
_WHOLE = "refs/whole"
"""Among a remote's tracking refs: its newest ledger that was seen to have lost nothing."""


class Synced(NamedTuple):
    received: bool
    published: bool
    ref: str
    """The ledger's name on the remote."""


def sync(ledger: Ledger, remote: Remote, *, publish: bool = True) -> Synced:
    """Also fetches the default branch, whose policy names the ledger."""
    try:
        return _sync(ledger, remote, publish)
    except CannotCheck as error:
        again = error.next or comet("evidence", "sync", remote.name)
        raise CannotCheck(error.code, f"the ledger was not synced: {error}", again) from error


def _sync(ledger: Ledger, remote: Remote, publish: bool) -> Synced:
    before = ledger.tip
    name, theirs = _receive(ledger, remote)
    refusals = 0
    for attempt in range(PUBLISH_TRIES):
        if not publish or ledger.tip is None or ledger.tip == theirs:
            return Synced(ledger.tip != before, False, name)
        refused, said = remote.push(f"{ledger.tip}:{name}")
        if not refused:
            remote.note(_WHOLE, ledger.tip)
            return Synced(ledger.tip != before, True, name)
        time.sleep(min(attempt + 1, 10) * 0.1 * os.urandom(1)[0] / 255)
        earlier, (name, theirs) = theirs, _receive(ledger, remote)
        # A lost race shows as a ledger that moved; a refusal that repeats without one is final.
        refusals = refusals + 1 if theirs == earlier else 0
        if refusals == 3:
            break
    message = f"{remote.name} refused {name}: {', '.join(refused.values())}\n{said}"
    if name == LEDGER_REF:
        message += "\nWhere a host takes only branches, set gate.ledger_branch."
    raise CannotCheck("ledger_refused", message)


def _receive(ledger: Ledger, remote: Remote) -> tuple[str, str | None]:
    """Unites the remote's ledger into ours. Returns its name there, and its tip."""
    repo = ledger.repo
    # Read before the fetch, since another sync in this clone may move it past what we get.
    whole = remote.fetched(_WHOLE)
    name = _fetch(remote)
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
    ledger.refresh()
    if theirs and theirs != ledger.tip:
        ledger.unite(theirs)
    if lost and whole:
        ledger.unite(whole)
    if lost and theirs:
        ledger.restore(*since(whole, theirs))
    if lost and ledger.tip != theirs:
        ledger.removed.update(lost)
    elif theirs and theirs != whole:
        remote.note(_WHOLE, theirs)
    return name, named


def _fetch(remote: Remote) -> str:
    """One round trip, unless the default branch or the ledger has changed its name."""
    projects, branch = Projects(remote.repo), remote.default_branch(ask=True)
    expected = ledger_name(projects, branch, branch and remote.known_tip(branch))
    remote.fetch(LEDGER_REF, expected, *filter(None, [branch]))
    if branch and not remote.fetched(branch) and (branch := remote.ask_default_branch()):
        remote.fetch(branch)
    name = ledger_name(projects, branch, branch and remote.fetched(branch))
    if name not in (expected, LEDGER_REF):
        remote.fetch(name)
    return name
