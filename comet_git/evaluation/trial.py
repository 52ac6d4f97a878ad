"""One trial, from an empty sandbox to a record."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from comet_git.agents.base import Briefing
from comet_git.agents.start import start
from comet_git.checks.runner import Scene, run_checks
from comet_git.evaluation import skill_isolation
from comet_git.evaluation.conversation import Dialogue
from comet_git.evaluation.job import Delivery, Order
from comet_git.evaluation.judge import Opinion, judge_trial
from comet_git.evaluation.redaction import Redactor
from comet_git.evaluation.simulator import Simulator
from comet_git.evaluation.task_sandbox import is_task_fault, stage, starting_state
from comet_git.evaluation.tests_container import tests_sandbox
from comet_git.model.agent import Role
from comet_git.model.agent_kinds import KINDS
from comet_git.model.cell import Program
from comet_git.model.check import CheckOutcome, CheckResult
from comet_git.model.errors import CometError
from comet_git.model.events import Ending, Fault, FaultKind, Usage
from comet_git.model.files import Blobs
from comet_git.model.records import Outcome, Trial
from comet_git.model.stamps import timestamp
from comet_git.model.task import Interaction
from comet_git.sandbox.base import Sandbox, SandboxHost, Stopped
from comet_git.scoring.attribution import Facts, attribute, describe, outcome_of
from comet_git.scoring.decisions import closing_words
from comet_git.scoring.invocation import expectation, lacking
from comet_git.scoring.rubric import rubric_checks


def run_trial(order: Order, blobs: Blobs, host: SandboxHost) -> Delivery:
    """Raises only `Stopped`. Every other trouble becomes the trial's outcome."""
    with finished_trial(order, blobs, host) as delivery:
        return delivery


@contextmanager
def finished_trial(order: Order, blobs: Blobs, host: SandboxHost) -> Iterator[Delivery]:
    """As `run_trial`, but the sandbox is removed only when the block ends."""
    trial = _RunningTrial(order, blobs, host)
    with ExitStack() as cleanup:
        try:
            trial.run(cleanup)
        except Stopped:
            raise
        except CometError as error:
            trial.void(FaultKind.SANDBOX, error.message, task_at_fault=is_task_fault(error))
        except Exception as error:
            # One trial's surprise must not cost a run the trials that are under way beside it.
            trial.void(FaultKind.SANDBOX, f"{type(error).__name__}: {error}")
        yield trial.delivery()


class _RunningTrial:
    def __init__(self, order: Order, blobs: Blobs, host: SandboxHost) -> None:
        self._order, self._blobs, self._host = order, blobs, host
        self._cell = cell = order.cell
        self._simulator = None
        if cell.simulated and (program := cell.setup.simulator or cell.setup.agent):
            prompt = cell.task.spec.prompt
            self._simulator = Simulator(program, cell.setup.persona, prompt, host, blobs)
        self._dialogue = Dialogue(cell, self._simulator)
        expected = expectation(cell.task.spec, cell.treatment)
        self._facts = Facts(
            has_skills=bool(cell.treatment.installed),
            required=expected.required,
            forbidden=expected.forbidden,
        )
        self._to_check = (*cell.task.spec.checks, *rubric_checks(order.profile, cell.task))
        self._checks: tuple[CheckResult, ...] = ()
        self._opinion = Opinion()

    def void(self, kind: FaultKind, message: str, *, task_at_fault: bool = False) -> None:
        """Makes the trial an error. The first fault stands."""
        if self._facts.fault is None:
            fault = Fault(kind, message)
            self._facts = replace(self._facts, fault=fault, task_at_fault=task_at_fault)

    def run(self, cleanup: ExitStack) -> None:
        cell, task = self._cell, self._cell.task
        program = cell.setup.agent
        if program is None:
            return self.void(FaultKind.PROGRAM, "the config names no agent")
        if problem := skill_isolation.task_problem(cell):
            return self.void(FaultKind.WRONG_SKILLS, problem, task_at_fault=True)
        sandbox = cleanup.enter_context(stage(task, program.config, self._host, self._blobs))
        if problem := skill_isolation.stage_problem(cell, sandbox):
            return self.void(FaultKind.WRONG_SKILLS, problem, task_at_fault=True)
        scene = self._converse(program, sandbox)
        self._confirm_treatment(sandbox)
        if self._facts.fault is None:
            self._check(scene)
        return None

    def _converse(self, program: Program, sandbox: Sandbox) -> Scene:
        spec, dialogue = self._cell.task.spec, self._dialogue
        # A task cannot replace the agent's credentials, or send them to another address.
        kind = KINDS[program.config.kind]
        users = {*kind.keys, *kind.addresses, *program.config.env}
        env = {name: value for name, value in spec.env.items() if name not in users}
        briefing = Briefing(
            Role.SUBJECT,
            treatment=self._cell.treatment,
            max_steps=spec.max_steps,
            allowed_tools=spec.allowed_tools,
            env={**env, **self._order.env},
            answer=dialogue.answer if spec.interaction else None,
        )
        rules = spec.interaction or Interaction()
        scene = Scene(
            sandbox,
            self._blobs,
            env={**spec.env, **self._order.env},
            container=spec.container,
            treatment=self._cell.treatment,
            tests_sandbox=tests_sandbox(self._cell.task, self._host, self._blobs),
            decision_patterns=rules.decision_patterns,
            at_start=starting_state((*self._to_check, *spec.watched), sandbox),
        )
        dialogue.hold(start(program, briefing, sandbox, self._blobs), scene)
        ending = dialogue.ending
        if spec.trigger and spec.max_steps and ending is Ending.OUT_OF_TURNS:
            # A trigger task caps the steps on purpose: by then the agent has made its choice.
            ending = Ending.FINISHED
        self._facts = replace(
            self._facts,
            ending=ending,
            detail=dialogue.transcript.turns[-1].detail,
            fault=dialogue.fault,
            invoked=dialogue.transcript.invoked,
            unanswered=dialogue.unanswered,
        )
        return scene

    def _confirm_treatment(self, sandbox: Sandbox) -> None:
        treatment, transcript = self._cell.treatment, self._dialogue.transcript
        problem = skill_isolation.offer_problem(treatment, transcript, self._blobs)
        # What the agent says that it invoked instead must not turn its failure into an error.
        if not problem and not lacking(self._facts.required, transcript.invoked):
            problem = skill_isolation.use_problem(treatment, transcript, sandbox)
        if problem:
            self.void(FaultKind.WRONG_SKILLS, problem)

    def _check(self, scene: Scene) -> None:
        order, task, transcript = self._order, self._cell.task, self._dialogue.transcript
        scene = replace(
            scene,
            transcript=transcript,
            tests=task.tests,
            context=self._context(),
            at_restart=self._dialogue.at_restart,
        )
        self._checks = run_checks(self._to_check, scene)
        if self._cell.setup.judge and not task.spec.trigger:
            self._opinion = judge_trial(order, transcript, scene.sandbox, self._host, self._blobs)
            self._checks += self._opinion.checks
        self._facts = replace(self._facts, checks=tuple(c for c in self._checks if not c.advisory))
        # A failure that is already certain stands, whatever else could not be checked.
        if outcome_of(self._facts) is Outcome.PASSED:
            self._void_if_unchecked()

    def _void_if_unchecked(self) -> None:
        if fault := self._opinion.fault:
            self.void(fault.kind, fault.message)
        for check in self._facts.checks:
            if check.outcome is CheckOutcome.ERROR:
                own = check.kind in ("run", "reward")
                self.void(FaultKind.CHECK, describe(check), task_at_fault=own)

    def _context(self) -> dict[str, object]:
        """What validators find in `_test_context.json`."""
        order, transcript = self._order, self._dialogue.transcript
        return {
            "trial": order.id,
            "run": order.run,
            "commit": order.commit,
            "skill": order.skill,
            "task": self._cell.task.id,
            "treatment": self._cell.treatment.name,
            "required": list(self._facts.required),
            "invoked": list(transcript.invoked),
        }

    def delivery(self) -> Delivery:
        order, cell, facts = self._order, self._cell, self._facts
        transcript, opinion = self._dialogue.transcript, self._opinion
        turns = transcript.turns
        overhead = opinion.usage + (self._simulator.usage if self._simulator else Usage())
        trial = Trial(
            id=order.id,
            commit=order.commit,
            created=timestamp(),
            author=order.author,
            cell=cell.fingerprint,
            run=order.run,
            skill=order.skill,
            task=cell.task.id,
            treatment=cell.treatment.name,
            outcome=outcome_of(facts),
            ending=Ending.FAULT if facts.fault else facts.ending,
            fault=facts.fault,
            attribution=attribute(facts),
            checks=self._checks,
            required=facts.required,
            forbidden=facts.forbidden,
            invoked=transcript.invoked,
            judge_scores=opinion.scores,
            judge_error=opinion.error,
            judge_model=opinion.model,
            agent=cell.setup.agent.config.kind.value if cell.setup.agent else "",
            agent_version=next((turn.version for turn in turns if turn.version), None),
            model=next((turn.model for turn in turns if turn.model), None),
            sandbox=cell.setup.sandbox.kind.value if cell.setup.sandbox else "",
            usage=transcript.usage,
            overhead=None if overhead == Usage() else overhead,
            seconds=round(transcript.seconds, 3),
            turns=len(turns),
            tool_calls=transcript.tool_calls,
            summary=closing_words(turns[-1]).strip() if turns else "",
        )
        return Delivery(Redactor(cell.setup).trial(trial), transcript)
