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


def spending(ledger: LedgerView, selection: Selection, period: tuple[str, str]) -> Spending:
    """Count every trial that was run, since voided and untrusted ones were paid for too.

    `period` is the first and the last day, either of which may be empty.
    """
    since, until = period[0], period[1] or "9999"
    kept = {
        group: sums
        for group, sums in _totals(ledger, since).items()
        if any(sums) and selection.wants(group[0]) and since <= group[2] <= until
    }

    def by(name: Callable[[Group], str]) -> tuple[Spent, ...]:
        groups = defaultdict(list)
        for group, sums in kept.items():
            groups[name(group)].append(sums)
        return tuple(_spent(each, groups[each]) for each in sorted(groups))

    return Spending(
        since=period[0] or None,
        until=period[1] or None,
        total=_spent("all", kept.values()),
        by_skill=by(lambda group: group[0]),
        by_person=by(lambda group: group[1]),
        by_month=by(lambda group: group[2][:7]),
    )


def _spent(name: str, parts: Iterable[list[int]]) -> Spent:
    trials, unpriced, tokens, micros = map(sum, zip([0] * 4, *parts, strict=True))
    return Spent(
        name, trials, micros / _MICRO if micros or trials > unpriced else None, unpriced, tokens
    )


def _totals(ledger: LedgerView, since: str) -> Totals:
    """Return the totals by Skill, author and day.

    Only the cells that changed since the last audit, or else since that day, are read.
    """
    repo, cache = ledger.repo, Cache(ledger.repo.state_dir)
    kept = cache.get(_KEY)
    if not (kept and kept["since"] <= since and repo.has_commit(kept["ledger"] or "")):
        before = ("--max-count=1", f"--before={since}T00:00:00Z", ledger.tip or "", "--")
        start = repo.git("rev-list", *before) if since and ledger.tip else None
        kept = {"ledger": start or None, "since": since, "totals": []}
    totals: Totals = defaultdict(lambda: [0] * 4, {(*g,): sums for g, sums in kept["totals"]})
    if kept["ledger"] != ledger.tip:
        changed = (each.path for each in differences(repo, kept["ledger"], ledger.tip))
        paths = {path.partition(".")[0] for path in changed if path.startswith(f"{Trial.KIND}/")}
        for sign, view in ((-1, LedgerView(repo, kept["ledger"], ledger.objects)), (1, ledger)):
            for group, sums in _amounts(view, paths):
                totals[group] = [
                    old + sign * new for old, new in zip(totals[group], sums, strict=True)
                ]
        cache.put(_KEY, {**kept, "ledger": ledger.tip, "totals": list(totals.items())})
    return totals


def _amounts(view: LedgerView, cells: Iterable[str]) -> Iterator[tuple[Group, list[int]]]:
    for cell in sorted(cells):
        for trial in {each.record.id: each.record for each in view.every(Trial, [cell])}.values():
            ran = trial.regraded_from is None  # Grading a trial again runs no agent.
            used = trial.spent
            tokens, micros = used.input_tokens + used.output_tokens, (used.cost_usd or 0) * _MICRO
            sums = [int(ran), int(ran and trial.usage.cost_usd is None), tokens, round(micros)]
            yield (trial.skill, trial.author, trial.created[:10]), sums
