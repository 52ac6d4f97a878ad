"""A Skill's runs and earlier versions, followed through moves and renames."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

from comet_git.evidence.trust import examine
from comet_git.evidence.view import LedgerView
from comet_git.model.cell import Inputs
from comet_git.model.evidence import AssessedRecord, EarlierVersion
from comet_git.model.policy import Freshness, Policy
from comet_git.model.records import Run, Trial
from comet_git.policy.staleness import is_current

TrialsOf = Callable[[Sequence[str]], Sequence[Sequence[Trial]]]
"""Maps cell fingerprints to the trials that count in each."""


def runs_from(
    ledger: LedgerView, policy: Policy, paths: Iterable[str]
) -> list[AssessedRecord[Run]]:
    """Return the runs at these paths, and at those that the runs say came before. Oldest first."""
    places, found = list(dict.fromkeys(paths)), []
    for place in places:
        runs = examine(ledger, policy, Run, place)
        found += runs
        earlier = (path for each in runs if each.trusted for path in each.record.formerly)
        places += [path for path in dict.fromkeys(earlier) if path not in places]
    return sorted(found, key=lambda each: each.record.created)


def by_version(policy: Policy, runs: Iterable[Run]) -> list[list[Run]]:
    """Group runs by their inputs. Under `freshness: commit`, each commit is a version."""
    by_commit = policy.freshness is Freshness.COMMIT
    groups: dict[tuple[str, str | None], list[Run]] = {}
    for run in runs:
        groups.setdefault((run.inputs, run.commit if by_commit else None), []).append(run)
    return list(groups.values())


def attempt_of(runs: Iterable[Run]) -> int | None:
    """Return the attempt number of one version's runs, or None under a fixed count."""
    return max((run.attempt for run in runs if run.attempt), default=None)


def earlier_versions(
    policy: Policy, inputs: Inputs, runs: Iterable[Run], trials_of: TrialsOf
) -> list[EarlierVersion]:
    """Return the versions that these runs evaluated, other than that of `inputs`."""
    by_commit = policy.freshness is Freshness.COMMIT
    groups = by_version(policy, (run for run in runs if not is_current(policy, inputs, run)))

    def trials(run: Run) -> list[list[Trial]]:
        found = trials_of(run.deciding_cells)
        return [[t for t in each if not by_commit or t.commit == run.commit] for each in found]

    return [EarlierVersion(g[0], attempt_of(g), cache(partial(trials, g[0]))) for g in groups]
