"""Which trials are still due: each cell is topped up, and nothing is paid for twice."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from comet_git.evaluation.request import Request
from comet_git.evaluation.target import Subject
from comet_git.model.cell import Cell, Inputs
from comet_git.model.commands import comet
from comet_git.model.errors import BadInput
from comet_git.model.evidence import Evidence
from comet_git.model.records import Outcome, Trial
from comet_git.model.skill import CONTROL, SKILL
from comet_git.model.values import immutable
from comet_git.policy.bars import trials_wanted
from comet_git.policy.decide import counted


@immutable
class Need:
    inputs: Inputs
    cell: Cell
    reused: int
    due: int


@immutable
class Plan:
    wanted: int
    """Valid trials per cell."""
    jobs: int
    needs: tuple[Need, ...]

    @property
    def due(self) -> int:
        return sum(need.due for need in self.needs)

    @property
    def reused(self) -> int:
        return sum(need.reused for need in self.needs)


@immutable
class Estimate:
    seconds: float
    cost_usd: float | None
    from_trials: int


def _valid(subject: Subject, inputs: Inputs, evidence: Evidence, cell: Cell) -> int:
    trials = counted(subject.gate.policy(subject.project), inputs, evidence, cell)
    return sum(trial.outcome is not Outcome.ERROR for trial in trials)


def valid_now(subject: Subject, need: Need) -> int:
    """The cell's valid trials at this moment; another `eval` may have added some."""
    subject.gate.ledger.refresh()
    alone = replace(need.inputs, cells={SKILL: (), need.cell.treatment.name: (need.cell,)})
    return _valid(subject, alone, subject.gate.evidence(subject.project, alone), need.cell)


def make_plan(subject: Subject, request: Request) -> Plan:
    gate, project = subject.gate, subject.project
    settings = project.config.eval
    wanted = request.trials or max(settings.trials, trials_wanted(gate.policy(project)))
    needs: dict[str, Need] = {}
    every = [gate.inputs(project, path) for path in subject.skills]
    tasks = {task.id for each in every for task in each.tasks}
    treatments = {name for each in every for name in each.cells}
    listing = comet("eval", *request.skills, *subject.eval_options, "--plan")
    _require_known("task", request.tasks, tasks, listing)
    _require_known("treatment", request.treatments, treatments, listing)
    for inputs in every:
        evidence = gate.evidence(project, inputs)
        for cell in _cells(inputs, request):
            have = _valid(subject, inputs, evidence, cell)
            needs.setdefault(cell.fingerprint, Need(inputs, cell, have, max(0, wanted - have)))
    if shard := request.shard:
        # By whole cells, in an order that no ledger affects: shards start at different times.
        # Control comes last, so that leaving it out moves no other cell.
        arms = {key: need.cell.treatment.name for key, need in needs.items()}
        ordered = sorted(needs, key=lambda key: (arms[key] == CONTROL, arms[key], key))
        mine = set(ordered[shard.number - 1 :: shard.of])
        needs = {key: need for key, need in needs.items() if key in mine}
    return Plan(wanted, request.jobs or settings.jobs, tuple(needs.values()))


def _require_known(noun: str, asked: Sequence[str], known: set[str], listing: str) -> None:
    if unknown := [name for name in asked if name not in known]:
        message = f"no {noun} {unknown[0]!r}; there are: {', '.join(sorted(known)) or 'none'}"
        raise BadInput(f"unknown_{noun}", message, listing)


def _cells(inputs: Inputs, request: Request) -> list[Cell]:
    cells = [
        cell
        for name, cells in inputs.cells.items()
        if name in (request.treatments or inputs.cells)
        and not (request.no_control and name == CONTROL)
        for cell in cells
        if not request.tasks or cell.task.id in request.tasks
    ]
    # Task by task, so that the arms meet the same conditions. A fail-fast run instead settles
    # the verdict before it pays for any other arm.
    return cells if request.fail_fast else sorted(cells, key=lambda cell: cell.task.id)


def estimate(subject: Subject, plan: Plan) -> Estimate | None:
    """From earlier trials of the same task, else of the same Skill, else of any planned Skill."""
    due = [need for need in plan.needs if need.due]
    history = {path: _earlier(subject, path, due) for path in {n.inputs.skill.path for n in due}}
    everything = [trial for trials in history.values() for trial in trials]
    if not everything:
        return None
    seconds, costs = 0.0, []
    for need in due:
        own = history[need.inputs.skill.path]
        task = [trial for trial in own if trial.task == need.cell.task.id]
        arm = [trial for trial in task if trial.treatment == need.cell.treatment.name]
        alike = arm or task or own or everything
        seconds += need.due * fmean(trial.seconds for trial in alike)
        if priced := [cost for trial in alike if (cost := cost_of(trial)) is not None]:
            costs.append(need.due * fmean(priced))
    lanes = min(plan.jobs, plan.due)
    return Estimate(seconds / lanes, sum(costs) if costs else None, len(everything))


def cost_of(trial: Trial) -> float | None:
    """With what its simulator and judge cost."""
    return (trial.usage + trial.overhead if trial.overhead else trial.usage).cost_usd


def _earlier(subject: Subject, path: str, needs: Sequence[Need]) -> list[Trial]:
    inputs = next(need.inputs for need in needs if need.inputs.skill.path == path)
    recent = subject.gate.evidence(subject.project, inputs).runs()[-3:]
    cells = {cell for run in recent for tasks in run.cells.values() for cell in tasks.values()}
    trials = (trial for cell in cells for trial in subject.gate.ledger.read(Trial, cell))
    return [trial for trial in trials if trial.outcome is not Outcome.ERROR]
