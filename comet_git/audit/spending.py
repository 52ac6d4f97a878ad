"""Trials and their cost, by Skill, person and month."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from comet_git.audit.selection import Selection
from comet_git.evidence.history import differences
from comet_git.evidence.view import LedgerView
from comet_git.model.audit import Spending, Spent
from comet_git.model.records import Trial
from comet_git.project.cache import Cache

_KEY = "audit-spending"
_MICRO = 1_000_000

Group = tuple[str, str, str]
"""A Skill, an author and a day."""
Totals = dict[Group, list[int]]
"""Trials, those with no cost, tokens, and millionths of a dollar."""


def spending(ledger: LedgerView, selection: Selection) -> Spending:
    """Count every trial that was run, since voided and untrusted ones were paid for too."""
    since, until = (selection.since or "")[:10], (selection.until or "9999")[:10]
    kept = {
        group: sums
        for group, sums in _totals(ledger).items()
        if sums[0] and selection.wants(group[0]) and since <= group[2] <= until
    }

    def by(name: Callable[[Group], str]) -> tuple[Spent, ...]:
        groups = defaultdict(list)
        for group, sums in kept.items():
            groups[name(group)].append(sums)
        return tuple(_spent(each, groups[each]) for each in sorted(groups))

    return Spending(
        total=_spent("all", kept.values()),
        by_skill=by(lambda group: group[0]),
        by_person=by(lambda group: group[1]),
        by_month=by(lambda group: group[2][:7]),
    )


def _spent(name: str, parts: Iterable[list[int]]) -> Spent:
    trials, unpriced, tokens, micros = map(sum, zip([0] * 4, *parts, strict=True))
    return Spent(name, trials, micros / _MICRO if trials > unpriced else None, unpriced, tokens)


def _totals(ledger: LedgerView) -> Totals:
    """Read only the cells that changed since the last audit."""
    repo, cache = ledger.repo, Cache(ledger.repo.state_dir)
    kept = cache.get(_KEY)
    if not (kept and kept["ledger"] and repo.has_commit(kept["ledger"])):
        kept = {"ledger": None, "totals": []}
    totals: Totals = defaultdict(lambda: [0] * 4, {(*g,): sums for g, sums in kept["totals"]})
    if kept["ledger"] != ledger.tip:
        changed = (each.path for each in differences(repo, kept["ledger"], ledger.tip))
        paths = [path for path in changed if path.startswith(f"{Trial.KIND}/")]
        for sign, view in ((-1, LedgerView(repo, kept["ledger"], ledger.objects)), (1, ledger)):
            for group, sums in _amounts(view, paths):
                totals[group] = [
                    old + sign * new for old, new in zip(totals[group], sums, strict=True)
                ]
        cache.put(_KEY, {"ledger": ledger.tip, "totals": list(totals.items())})
    return totals


def _amounts(view: LedgerView, paths: list[str]) -> Iterator[tuple[Group, list[int]]]:
    for trial in {
        (s.record.cell, s.record.id): s.record for s in view.every(Trial, paths)
    }.values():
        used = trial.usage + trial.overhead if trial.overhead else trial.usage
        tokens, micros = (
            used.input_tokens + used.output_tokens,
            round((used.cost_usd or 0) * _MICRO),
        )
        yield (
            (trial.skill, trial.author, trial.created[:10]),
            [1, trial.usage.cost_usd is None, tokens, micros],
        )
