"""Sharing the ledger through a remote: fetch, unite, publish. Nothing is ever forced."""

import os
import time
from dataclasses import dataclass

from comet_git.evidence.ledger import LEDGER_REF, Ledger
from comet_git.git.locks import locked
from comet_git.git.remote import Remote
from comet_git.model.commands import comet
from comet_git.model.errors import CannotCheck

PUBLISH_TRIES = 30


@dataclass(frozen=True)
class Synced:
    received: bool
    published: bool


def fetch_ledger(ledger: Ledger, remote: Remote, *also: str) -> str | None:
    """Unites the remote's ledger into ours, and returns its tip. Fetches `also` as well."""
    with locked(ledger.repo, "fetch"):
        remote.fetch(LEDGER_REF, *also)
    theirs = ledger.repo.commit_at(remote.tracking(LEDGER_REF))
    ledger.refresh()
    if theirs and theirs != ledger.tip:
        ledger.unite(theirs)
    return theirs


def sync(ledger: Ledger, remote: Remote, *also: str, publish: bool = True) -> Synced:
    try:
        return _sync(ledger, remote, also, publish)
    except CannotCheck as error:
        again = error.next or comet("evidence", "sync", remote.name)
        raise CannotCheck(error.code, f"the ledger was not synced: {error}", again) from error


def _sync(ledger: Ledger, remote: Remote, also: tuple[str, ...], publish: bool) -> Synced:
    before = ledger.tip
    theirs = fetch_ledger(ledger, remote, *also)
    for attempt in range(PUBLISH_TRIES):
        if not publish or ledger.tip == theirs:
            return Synced(ledger.tip != before, published=False)
        refused, said = remote.push(f"{ledger.tip}:{LEDGER_REF}")
        if not refused:
            return Synced(ledger.tip != before, published=True)
        time.sleep(min(attempt + 1, 10) * 0.1 * os.urandom(1)[0] / 255)
        earlier, theirs = theirs, fetch_ledger(ledger, remote)
        # A lost race shows as a ledger that moved; a refusal that repeats without one is final.
        if theirs == earlier and attempt >= 2:
            break
    raise CannotCheck("ledger_refused", f"{remote.name} refused it {refused[LEDGER_REF]}\n{said}")
