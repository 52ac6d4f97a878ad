"""The pushes that a repository's receipts tell of, and those that they leave out."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from comet_git.evidence.names import RECEIPT_REFS
from comet_git.evidence.receipts import held_back, place_of, server_of
from comet_git.evidence.view import LedgerView
from comet_git.git.remote import usual_remote
from comet_git.model.receipts import Receipt, Sighting, Witness


class Filed(NamedTuple):
    """A receipt, and where it is."""

    view: LedgerView
    path: str
    receipt: Receipt


class Found(NamedTuple):
    receipts: Sequence[Filed]
    """This repository's, oldest first."""
    paths: Collection[str]
    """Those of all receipts."""
    foreign: int
    sightings: Sequence[Sighting]


def find_receipts(ledger: LedgerView) -> Found:
    repo = ledger.repo
    remote = None if repo.bare else usual_remote(repo)
    held = held_back(repo, remote.tracking(RECEIPT_REFS) if remote else RECEIPT_REFS)
    views = [*(LedgerView(repo, tip, ledger.objects) for tip in held.values()), ledger]
    every = {s.path: Filed(view, s.path, s.record) for view in views for s in view.every(Receipt)}
    ordered = sorted(every.values(), key=lambda each: each.receipt.created)
    sightings = [each.record for each in ledger.every(Sighting)]
    places = set(map(server_of, held))
    if remote is None:
        places.update(each.receipt.place for each in ordered if each.receipt.gate is Witness.CI)
        places.update(each.place for each in sightings)
    elif ordered or sightings:
        places.add(place_of(remote))
    firsts = {each.receipt.place: each.receipt for each in reversed(ordered)}
    for place, first in firsts.items():
        if place in places and first.previous in every:
            places.add(every[first.previous].receipt.place)
    own = [each for each in ordered if each.receipt.place in places]
    seen = [each for each in sightings if each.place in places]
    return Found(own, every.keys(), len(ordered) - len(own), seen)


class Step(NamedTuple):
    """One move of a ref."""

    ref: str
    old: str | None
    new: str | None
    receipt: Receipt | None = None
    """None for a move that no gate saw."""
    before: Receipt | None = None
    after: Receipt | None = None
    """The receipts on either side of such a move."""
    landed: bool = True


def steps_by_ref(
    receipts: Sequence[Receipt], tips: Mapping[str, str | None], *, current: bool
) -> dict[str, list[Step]]:
    """Return each ref's moves in order. `current` says that `tips` are the remote's right now."""
    moves: dict[str, dict[tuple[str | None, str | None], Receipt]] = defaultdict(dict)
    # A job that is run again, with more evidence, does not replace what the gate first said.
    for each in sorted(receipts, key=lambda each: each.gate is Witness.CI):
        moves[each.ref].setdefault((each.old, each.new), each)
    chains = {}
    for ref, found in moves.items():
        ordered = sorted(found.values(), key=lambda each: each.created)
        steps = list(_chain(ordered, tips.get(ref)))
        chains[ref] = _to_tip(steps, tips.get(ref), current) if current or ref in tips else steps
    return chains


def _chain(receipts: Sequence[Receipt], tip: str | None) -> Iterator[Step]:
    """Follow the tips, since jobs end in any order and two pushes may race."""
    leaving: dict[str | None, list[Receipt]] = defaultdict(list)
    for each in receipts:
        leaving[each.old].append(each)
    reached = {each.new for each in receipts if each.new}
    at = next((each for each in receipts if each.old not in reached), receipts[0]).old
    last, rest = None, iter(receipts)
    while True:
        if not leaving[at]:
            after = next((each for each in rest if each in leaving[each.old]), None)
            if after is None:
                return
            yield Step(after.ref, at, after.old, before=last, after=after)
            at = after.old
        last = leaving[at].pop(0)
        is_dead_end = bool(leaving[at]) and not leaving[last.new] and last.new != tip
        landed = last.gate is Witness.CI or not is_dead_end
        yield Step(last.ref, last.old, last.new, last, landed=landed)
        at = last.new if landed else at


def _to_tip(steps: list[Step], tip: str | None, current: bool) -> list[Step]:
    last = steps[-1]
    if last.new == tip:
        return steps
    if not current and any(tip in (each.old, each.new) for each in steps):
        return steps  # This clone is behind.
    if last.old == tip and last.receipt and last.receipt.gate is Witness.PRE_RECEIVE:
        return [*steps[:-1], last._replace(landed=False)]
    return [*steps, Step(last.ref, last.new, tip, before=last.receipt)]
