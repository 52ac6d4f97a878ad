"""`eval`, from a plan to a judgement."""

import contextlib
import threading
from collections.abc import Callable, Mapping
from functools import cache

from comet_git.agents.start import preflight, require_cost
from comet_git.evaluation.cell_locks import Claims
from comet_git.evaluation.job import Order
from comet_git.evaluation.plan import Need, Plan
from comet_git.evaluation.recorder import Keeper
from comet_git.evaluation.request import Request
from comet_git.evaluation.schedule import Progress, Schedule, Tab
from comet_git.evaluation.target import Subject
from comet_git.evaluation.workers import LocalWorkers, Workers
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
    subject: Subject, request: Request, plan: Plan, progress: Progress, trace: TraceContext | None
) -> Tab:
    repo, tab = subject.gate.repo, Tab()
    if not request.worktree:
        repo.require_identity()
        if plan.due:
            subject.gate.require_countable(subject.project, plan.needs[0].cell.setup)

    @cache
    def profile(name: str) -> Profile:
        return load_profile(subject.project.source, name)

    def profile_for(need: Need) -> Profile:
        return profile(need.cell.task.spec.profile or need.inputs.profile)

    def order_for(need: Need) -> Order:
        inputs, trial_id = need.inputs, new_id()
        return Order(
            id=trial_id,
            run=keeper.run_for(inputs),
            commit=inputs.commit,
            skill=inputs.skill.path,
            cell=need.cell,
            profile=profile_for(need),
            author=repo.author,
            env=trace(inputs, need.cell.treatment.name, trial_id) if trace else {},
        )

    for need in plan.needs:
        # A broken profile must stop the run before anything is paid for.
        profile_for(need)
    with contextlib.ExitStack() as stack:
        keeper = Keeper(subject, plan.jobs, record=not request.worktree)
        stack.callback(keeper.close)
        if plan.due:
            workers = _workers(subject, request, plan, progress)
            stack.callback(workers.close)
            claims = stack.enter_context(contextlib.closing(Claims(repo)))
            # A signal only raises a flag, so that it never lands between a trial and its record.
            interrupt = threading.Event()
            stack.enter_context(catching_signals(lambda _: interrupt.set()))
            tab = Schedule(
                subject, request, plan, workers, keeper, claims, progress, order_for, interrupt
            ).run()
        if not tab.interrupted and not tab.failure:
            for path in subject.skills:
                keeper.note_reuse(subject.gate.inputs(subject.project, path))
    return tab


def _workers(subject: Subject, request: Request, plan: Plan, progress: Progress) -> Workers:
    setup = plan.needs[0].cell.setup
    if setup.agent is None or setup.sandbox is None:
        absent = "agent" if setup.agent is None else "sandbox"
        message = f"{CONFIG_PATH} names no {absent}, and trials need one"
        raise BadInput(f"no_{absent}", message, comet("init"))
    simulator = setup.simulator if any(need.cell.simulated for need in plan.needs) else None
    programs = [program.config for program in (setup.agent, simulator, setup.judge) if program]
    if request.max_cost is not None:
        for program in programs:
            require_cost(program)
    blobs = subject.gate.projects.objects
    if request.scheduler:
        from comet_git.evaluation.cluster import ClusterWorkers

        return ClusterWorkers(request, blobs, progress.remark)
    for program in programs:
        preflight(program, setup.sandbox)
    host = sandbox_host(setup.sandbox, subject.gate.repo.state_dir)
    host.require_ready()
    return LocalWorkers(host, blobs, plan.jobs)
