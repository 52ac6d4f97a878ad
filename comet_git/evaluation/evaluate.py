"""`eval`, from a plan to a judgement."""

import contextlib
import threading
from collections.abc import Callable, Mapping
from functools import cache

from comet_git.agents.start import preflight, require_cost
from comet_git.evaluation.cell_locks import CellLocks
from comet_git.evaluation.job import TrialJob
from comet_git.evaluation.plan import Plan, PlannedCell
from comet_git.evaluation.recorder import TrialRecorder
from comet_git.evaluation.request import Request
from comet_git.evaluation.schedule import Progress, RunTotals, Schedule
from comet_git.evaluation.target import EvalTarget
from comet_git.evaluation.workers import LocalWorkers, Workers
from comet_git.gate.signing import require_countable
from comet_git.git.signals import catching_signals
from comet_git.model.cell import Inputs
from comet_git.model.commands import comet
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput
from comet_git.model.rubric import Profile
from comet_git.model.stamps import new_id
from comet_git.project.profiles import load_profile
from comet_git.sandbox.hosts import sandbox_host

TraceContext = Callable[[Inputs, str, str], Mapping[str, str]]
"""From a trial's inputs, treatment and id to the variables that join a process to its trace."""


def evaluate(
    target: EvalTarget, request: Request, plan: Plan, progress: Progress, trace: TraceContext | None
) -> RunTotals:
    repo, totals = target.repo, RunTotals()
    if not request.worktree:
        repo.require_identity()
        if plan.due:
            require_countable(target.at_start, plan.cells[0].cell.setup)

    @cache
    def profile(name: str) -> Profile:
        return load_profile(target.project.source, name)

    def profile_for(planned: PlannedCell) -> Profile:
        return profile(planned.cell.task.spec.profile or planned.inputs.profile)

    def job_for(planned: PlannedCell) -> TrialJob:
        inputs, trial_id = planned.inputs, new_id()
        return TrialJob(
            id=trial_id,
            run=recorder.run_for(inputs),
            commit=inputs.commit,
            skill=inputs.skill.path,
            cell=planned.cell,
            profile=profile_for(planned),
            author=repo.author,
            env=trace(inputs, planned.cell.treatment.name, trial_id) if trace else {},
        )

    for planned in plan.cells:
        # A broken profile must stop the run before anything is paid for.
        profile_for(planned)
    with contextlib.ExitStack() as stack:
        recorder = TrialRecorder(target, plan.jobs, record=not request.worktree)
        stack.callback(recorder.close)
        if plan.due:
            workers = _workers(target, request, plan, progress)
            stack.callback(workers.close)
            locks = stack.enter_context(contextlib.closing(CellLocks(repo)))
            # A signal only raises a flag, so that it never lands between a trial and its record.
            interrupt = threading.Event()
            stack.enter_context(catching_signals(lambda _: interrupt.set()))
            totals = Schedule(
                target, request, plan, workers, recorder, locks, progress, job_for, interrupt
            ).run()
        if not totals.interrupted and not totals.failure:
            for inputs in map(target.gate.inputs, target.skills):
                recorder.note_reuse(inputs)
    return totals


def _workers(target: EvalTarget, request: Request, plan: Plan, progress: Progress) -> Workers:
    setup = plan.cells[0].cell.setup
    if setup.agent is None or setup.sandbox is None:
        absent = "agent" if setup.agent is None else "sandbox"
        message = f"{CONFIG_PATH} names no {absent}, and trials need one"
        raise BadInput(f"no_{absent}", message, comet("init"))
    simulator = setup.simulator if any(planned.cell.simulated for planned in plan.cells) else None
    programs = [program.config for program in (setup.agent, simulator, setup.judge) if program]
    if request.max_cost is not None:
        for program in programs:
            require_cost(program)
    blobs = target.project.projects.objects
    if request.scheduler:
        from comet_git.evaluation.cluster import ClusterWorkers

        return ClusterWorkers(request, blobs, progress.remark)
    for program in programs:
        preflight(program, setup.sandbox)
    host = sandbox_host(setup.sandbox, target.repo.state_dir)
    host.require_ready()
    return LocalWorkers(host, blobs, plan.jobs)
