"""The versions of a Skill that were evaluated, from its runs. An edit does not hide a failure."""

from collections.abc import Collection, Mapping, Sequence

from comet_git.evidence.view import LedgerView
from comet_git.model.policy import Policy
from comet_git.model.records import Run, Trial
from comet_git.model.skill import CONTROL, SKILL
from comet_git.model.values import immutable
from comet_git.model.verdict import Status
from comet_git.policy.counting import meets, under_share
from comet_git.policy.sequential import Decision, SequentialTest, in_order
from comet_git.scoring.arms import Arm

MOST_VERSIONS = 30
_STATUSES = {Decision.GOOD: Status.PASSED, Decision.UNDECIDED: Status.INCOMPLETE}


@immutable
class EvaluatedVersion:
    """One set of inputs."""

    commit: str
    created: str
    """Both are of its first run."""
    current: bool
    skill: Arm
    control: Arm
    control_cells: Mapping[str, str]
    """Task to cell fingerprint."""
    status: Status
    """An earlier version is held against today's pass rate alone."""


def history(
    ledger: LedgerView,
    policy: Policy,
    runs: Sequence[Run],
    current: str,
    unchecked: Collection[str],
) -> tuple[list[EvaluatedVersion], int]:
    """The latest versions with a valid trial, oldest first, and how many older ones there are.

    The `unchecked` tasks are left out, as they are from a verdict.
    """
    by_inputs: dict[str, list[Run]] = {}
    for run in runs:
        by_inputs.setdefault(run.inputs, []).append(run)
    latest = list(by_inputs.values())[-MOST_VERSIONS:]
    versions = (_version(ledger, policy, each, current, unchecked) for each in latest)
    return [each for each in versions if each.skill.trials], len(by_inputs) - len(latest)


def _version(
    ledger: LedgerView,
    policy: Policy,
    runs: Sequence[Run],
    current: str,
    unchecked: Collection[str],
) -> EvaluatedVersion:
    attempt = max((run.attempt for run in runs if run.attempt), default=None)

    def cells(name: str) -> dict[str, str]:
        pairs = (pair for run in runs for pair in run.cells.get(name, {}).items())
        # A copy of a task shares its cell, and counts once.
        tasks = {cell: task for task, cell in reversed(list(pairs)) if task not in unchecked}
        return {task: cell for cell, task in reversed(tasks.items())}

    def arm(name: str) -> Arm:
        trials = {
            task: [under_share(policy, trial) for trial in ledger.read(Trial, cell)]
            for task, cell in cells(name).items()
        }
        return Arm(name, trials, 1 if attempt and name == SKILL else policy.min_trials)

    skill, first = arm(SKILL), runs[0]
    status = Status.PASSED if meets(policy, skill.tallies) else Status.FAILING
    if skill.due and (status is Status.PASSED or skill.passed == len(skill.trials)):
        status = Status.INCOMPLETE
    if policy.confidence and attempt and skill.by_task:
        outcomes = list(map(in_order, skill.by_task.values()))
        decision = SequentialTest(policy.confidence, attempt, outcomes).decision
        status = _STATUSES.get(decision, Status.FAILING)
        if status is Status.PASSED and not all(map(any, outcomes)):
            status = Status.FAILING
    return EvaluatedVersion(
        first.commit,
        first.created,
        first.inputs == current,
        skill,
        arm(CONTROL),
        cells(CONTROL),
        status,
    )
