"""The commit and the Skills that `eval` works on, as the gate will later see them."""

from collections import defaultdict
from dataclasses import replace

from comet_git.evaluation.request import Request
from comet_git.gate.context import open_gate
from comet_git.gate.gate import Gate, Scope
from comet_git.gate.status import choose_project
from comet_git.git.repository import Repository
from comet_git.model.cell import Inputs, Setup
from comet_git.model.commands import comet
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput, CannotCheck
from comet_git.model.evidence import Evidence
from comet_git.model.policy import Policy
from comet_git.model.records import Trial
from comet_git.model.values import immutable
from comet_git.model.verdict import CommitVerdict, Status
from comet_git.project.project import Project
from comet_git.project.worktree import require_committed

MOST_WARNINGS = 8


class EvalGate(Gate):
    """The gate, with what one `eval` adds: a borrowed set-up, a baseline, unrecorded trials."""

    def __init__(
        self, gate: Gate, authority: str | None, baseline: str | None, scheduler: str | None
    ) -> None:
        super().__init__(gate.projects, gate.ledger, authority)
        self.setup: Setup | None = None
        self.unrecorded: dict[str, list[Trial]] = defaultdict(list)
        self._baseline = baseline
        self.cluster_options = ("--scheduler", scheduler) if scheduler else ()

    def revision_options(self, case: Scope, tip: Project) -> dict[str, tuple[str, ...]]:
        options = super().revision_options(case, tip)
        return {**options, "eval": (*options.get("eval", ()), *self.cluster_options)}

    def policy(self, tip: Project) -> Policy:
        policy = super().policy(tip)
        return replace(policy, baseline=self._baseline) if self._baseline else policy

    def inputs(self, tip: Project, path: str) -> Inputs:
        inputs, setup = super().inputs(tip, path), self.setup
        if setup is None:
            return inputs
        cells = {
            name: tuple(replace(cell, setup=setup) for cell in cells)
            for name, cells in inputs.cells.items()
        }
        return replace(inputs, setup=setup, cells=cells)

    def evidence(self, tip: Project, inputs: Inputs) -> Evidence:
        evidence = super().evidence(tip, inputs)
        trials = {c: [*found, *self.unrecorded.get(c, ())] for c, found in evidence.trials.items()}
        return replace(evidence, trials=trials)


@immutable
class EvalTarget:
    gate: EvalGate
    project: Project
    skills: tuple[str, ...]
    notes: tuple[str, ...]
    eval_options: tuple[str, ...]
    """What makes a further `eval` speak of the same files and set-up, and run in the same place."""

    def judgement(self) -> CommitVerdict:
        case = Scope(self.project.commit, only=self.skills, own=self.gate.setup is None)
        return self.gate.judge(case, self.project)

    def warnings(self) -> list[str]:
        found = list(self.notes)
        for inputs in map(self.project.inputs, self.skills):
            found += [*inputs.skill.warnings, *(w for task in inputs.tasks for w in task.warnings)]
        found = list(dict.fromkeys(found))
        if len(found) > MOST_WARNINGS:
            found[MOST_WARNINGS:] = ["there are more; `git comet doctor` lists them"]
        return found


def open_target(repo: Repository, request: Request) -> EvalTarget:
    notes = []
    try:
        opened = open_gate(repo, fetch=not request.offline)
    except CannotCheck as error:
        notes.append(f"{error}; going on with the trials that this clone has")
        opened = open_gate(repo, fetch=False)
    baseline = request.baseline and repo.resolve(request.baseline)
    gate = EvalGate(opened.gate, opened.default.tip, baseline, request.scheduler)
    project = choose_project(gate, request.revision, worktree=request.worktree)
    if not request.worktree and not request.revision:
        require_committed(project, request.skills)
    skills = tuple(dict.fromkeys(map(project.find, request.skills))) or _all(gate, project)
    if request.revision and not request.trust_setup:
        notes += _borrow_setup(gate, project, request)
    options = (*_options(request, project), *gate.cluster_options)
    return EvalTarget(gate, project, skills, (*notes, *project.warnings), options)


def _options(request: Request, project: Project) -> tuple[str, ...]:
    if request.revision:
        return ("--rev", project.commit[:12], *(("--trust-setup",) if request.trust_setup else ()))
    return ("--worktree",) if request.worktree else ()


def _all(gate: Gate, project: Project) -> tuple[str, ...]:
    """Adopted Skills are left out: evaluating hundreds of them must be asked for by name."""
    gated = gate.gated(project)
    if not gated:
        message = "this commit has no gated Skill. A Skill is a folder with a SKILL.md"
        raise BadInput("no_skills", message, comet("status", "--worktree"))
    if not gate.policy(project).legacy:
        return tuple(gated)
    return tuple(p for p in gated if gate.verdict(project, p).status is not Status.LEGACY)


def _borrow_setup(gate: EvalGate, project: Project, request: Request) -> list[str]:
    """A revision may be a stranger's, so it must not choose the program or its variables."""
    if gate.authority is None:
        raise BadInput(
            "no_trusted_setup",
            f"--rev takes the agent and sandbox from the remote's default branch, which has no "
            f"{CONFIG_PATH}. If you trust this revision, use its own",
            comet("eval", "--trust-setup", *request.typed),
        )
    gate.setup = gate.authority.setup()
    if gate.setup == project.setup():
        return []
    return ["the agent and sandbox are the default branch's; this revision names others"]
