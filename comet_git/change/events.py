"""What can happen to a change, and what each event does to its state.

`transitions.py` says when each may happen.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from comet_git.change.state import (
    QUESTIONS,
    Activity,
    ChangeState,
    Execution,
    Handoff,
    Pause,
    PauseReason,
    Phase,
)
from comet_git.model.change_records import Assurance, ItemResult, Result, Route, Verification
from comet_git.model.wording import count, short, some
from comet_git.policy.project_checks import LAX_PASS

MAX_IN_A_ROW = 3
"""The limit on execution failures, interruptions or iterations without progress, in a row."""
MAX_CHECK_ROUNDS = 2
MOST_REASONS = 10
MAX_HISTORY = 40
MAX_HISTORY_LINE = 300

# A stored state has these events only as lines of its history, so their words never change.
_BRIEF_EDITED = "brief or specs edited"
_CODE_CHANGED = "code changed after it was submitted"
_NOT_FROM_HERE = "the pass was not made in this clone"
_LAX = f"its checks {LAX_PASS}"
_FAILED_EARLIER = "this candidate failed earlier"
_INTERRUPTED = "interrupted"
_EXECUTION_FAILED = "execution failed: "
_CANDIDATE = "candidate "
_CHECKS_REQUESTED = "the Verifier requested checks"
_ASKED = "the Builder asked a question"
_SUPERSEDING = (_CANDIDATE, _CHECKS_REQUESTED, _ASKED, *Result)
SETBACKS = (_BRIEF_EDITED, _CODE_CHANGED, _NOT_FROM_HERE, _LAX, _FAILED_EARLIER, _INTERRUPTED)
"""Events that no command announced, and that the user is therefore told of."""

_ROUTED_PAUSES = {
    Route.SHAPE: (PauseReason.RESHAPE, "the brief must be revised and confirmed again"),
    Route.NEW_CHANGE: (
        PauseReason.NEW_CHANGE,
        "this belongs in a new change; take it out of the brief, or resume to fix it here",
    ),
    Route.USER: (PauseReason.USER_DECISION, "the Verifier needs your decision"),
}


class Event(Struct, frozen=True):
    def apply(self, state: ChangeState) -> ChangeState:
        """Return the state that follows. Call `transitions.step`, which checks that it may."""
        raise NotImplementedError


class Confirmed(Event, frozen=True):
    contract: str
    highest_item: int = 0

    def apply(self, state: ChangeState) -> ChangeState:
        fresh = ChangeState(
            name=state.name,
            id=state.id,
            branch=state.branch,
            phase=Phase.BUILD,
            iteration=state.iteration + 1,
            contract=self.contract,
            highest_item=max(state.highest_item, self.highest_item),
            spec_base=state.spec_base,
            spent=state.spent,
            history=state.history,
        )
        return _logged(fresh, "brief confirmed")


class BriefEdited(Event, frozen=True):
    def apply(self, state: ChangeState) -> ChangeState:
        return _logged(replace(_active(state, Phase.SHAPE), verification=None), _BRIEF_EDITED)


class Submitted(Event, frozen=True):
    candidate: str
    handoff: Handoff | None

    def apply(self, state: ChangeState) -> ChangeState:
        if self.candidate != state.candidate:
            iteration = state.iteration if state.candidate is None else state.iteration + 1
            state = replace(state, iteration=iteration, attempt=0, candidate=self.candidate)
        state = replace(state, phase=Phase.VERIFY, handoff=self.handoff, verification=None)
        return _logged(state, f"{_CANDIDATE}{short(self.candidate)} submitted")


class Asked(Event, frozen=True):
    question: str

    def apply(self, state: ChangeState) -> ChangeState:
        reason = f"the Builder asks: {self.question}"
        return _paused(_logged(state, _ASKED), PauseReason.QUESTION, reason)


class BuilderStopped(Event, frozen=True):
    def apply(self, state: ChangeState) -> ChangeState:
        return _logged(state, "the Builder was stopped in mid-turn")


class CodeChanged(Event, frozen=True):
    def apply(self, state: ChangeState) -> ChangeState:
        # An edit must not end a pause that only the user may end.
        if not state.waits_for(PauseReason.EXECUTION_FAILURES, PauseReason.INTERRUPTIONS):
            state = _active(state, Phase.BUILD)
        state = replace(state, phase=Phase.BUILD, verification=None)
        return _logged(state, _CODE_CHANGED)


class VerifierStarted(Event, frozen=True):
    execution: Execution

    def apply(self, state: ChangeState) -> ChangeState:
        state = replace(
            _active(state, Phase.VERIFY), attempt=state.attempt + 1, execution=self.execution
        )
        return _logged(
            state, "request printed" if self.execution.external else "verification started"
        )


class ChecksRequested(Event, frozen=True):
    def apply(self, state: ChangeState) -> ChangeState:
        assert state.execution
        if state.execution.check_rounds >= MAX_CHECK_ROUNDS:
            asked = "the Verifier asked for a third round of checks"
            reason = f"{asked}; resume to give it two more, with the results so far"
            return _paused(_logged(state, asked), PauseReason.CHECK_ROUNDS, reason)
        execution = replace(state.execution, check_rounds=state.execution.check_rounds + 1)
        return _logged(replace(state, execution=execution), _CHECKS_REQUESTED)


class ExecutionFailed(Event, frozen=True):
    reason: str

    def apply(self, state: ChangeState) -> ChangeState:
        failures = state.execution_failure_count + 1
        state = replace(state, execution=None, execution_failure_count=failures)
        state = _logged(state, _EXECUTION_FAILED + self.reason)
        if failures < MAX_IN_A_ROW:
            return state
        reason = f"{failures} executions in a row failed; the last: {self.reason}"
        return _paused(state, PauseReason.EXECUTION_FAILURES, reason)


class VerifierUnavailable(Event, frozen=True):
    reason: str

    def apply(self, state: ChangeState) -> ChangeState:
        if not state.waiting:
            state = _logged(state, "no Verifier is available")
        return _paused(state, PauseReason.VERIFIER_UNAVAILABLE, self.reason)


class VariableLacking(Event, frozen=True):
    def apply(self, state: ChangeState) -> ChangeState:
        # The state is committed, so it names no variable of the user's shell.
        reason = "the checks passed without variables that they may need"
        return _paused(_logged(state, reason), PauseReason.VARIABLE_NEEDED, reason)


class Failed(Event, frozen=True):
    record: Verification
    max_failures: int

    def apply(self, state: ChangeState) -> ChangeState:
        state = _concluded(state, self, Phase.BUILD)
        ids = tuple(item.id for item in state.unresolved)
        progress = not state.last_failure or set(ids) < set(state.last_failure)
        if not _only_needs_decisions(state):
            state = replace(
                state,
                last_failure=ids,
                failed_iteration_count=state.failed_iteration_count + 1,
                no_progress_count=0 if progress else state.no_progress_count + 1,
            )
        for route, (code, advice) in _ROUTED_PAUSES.items():
            if routed := [item for item in state.unresolved if item.route is route]:
                if route is Route.SHAPE:
                    state = replace(state, phase=Phase.SHAPE)
                return _paused(state, code, f"{_reasons(routed)}: {advice}")
        if state.failed_iteration_count >= self.max_failures:
            failures = count(state.failed_iteration_count, "iteration")
            return _paused(
                state, PauseReason.TOO_MANY_FAILURES, f"{failures} failed, which is the limit"
            )
        if state.no_progress_count >= MAX_IN_A_ROW:
            reason = (
                f"{state.no_progress_count} iterations in a row made no progress on {some(ids)}"
            )
            return _paused(state, PauseReason.NO_PROGRESS, reason)
        return state


class ItemsBlocked(Event, frozen=True):
    record: Verification

    def apply(self, state: ChangeState) -> ChangeState:
        state = _concluded(state, self, Phase.VERIFY)
        blocked = [item for item in state.unresolved if item.result is Result.BLOCKED]
        return _paused(
            state, PauseReason.ITEMS_BLOCKED, f"the Verifier could not decide {_reasons(blocked)}"
        )


class Passed(Event, frozen=True):
    record: Verification

    def apply(self, state: ChangeState) -> ChangeState:
        state = replace(state, last_failure=(), no_progress_count=0, unanswered=None)
        if self.record.assurance is Assurance.INDEPENDENT:
            return _concluded(state, self, Phase.ARCHIVE)
        reason = "it passed, but comet-git did not start the Verifier, so independence is unproven"
        return _paused(_concluded(state, self, Phase.VERIFY), PauseReason.NEEDS_ACCEPTANCE, reason)


class Accepted(Event, frozen=True):
    verification: str
    by: str

    def apply(self, state: ChangeState) -> ChangeState:
        state = replace(_active(state, Phase.ARCHIVE), verification=self.verification)
        return _logged(state, f"pass accepted by {self.by}")


class Interrupted(Event, frozen=True):
    def apply(self, state: ChangeState) -> ChangeState:
        interruptions = state.interruption_count + 1
        state = _logged(
            replace(state, execution=None, interruption_count=interruptions), _INTERRUPTED
        )
        if interruptions < MAX_IN_A_ROW:
            return state
        reason = f"{interruptions} verifications in a row were left unfinished"
        return _paused(state, PauseReason.INTERRUPTIONS, reason)


class PassNotFromHere(Event, frozen=True):
    lax: bool = False
    """True if the pass may be this clone's, but a lax shell ran its checks."""

    def apply(self, state: ChangeState) -> ChangeState:
        state = replace(_active(state, Phase.VERIFY), verification=None)
        return _logged(state, _LAX if self.lax else _NOT_FROM_HERE)


class FailureFound(Event, frozen=True):
    record: Verification

    def apply(self, state: ChangeState) -> ChangeState:
        record = self.record
        state = replace(
            _active(state, Phase.BUILD), unresolved=record.unresolved, verification=record.id
        )
        return _logged(state, _FAILED_EARLIER)


class OrderNeeded(Event, frozen=True):
    reason: str

    def apply(self, state: ChangeState) -> ChangeState:
        if not state.waiting:
            state = _logged(state, "waits for an order among parallel changes")
        return _paused(state, PauseReason.NEEDS_ORDER, self.reason)


class SpecsConflict(Event, frozen=True):
    reason: str
    base: str

    def apply(self, state: ChangeState) -> ChangeState:
        state = replace(state, phase=Phase.SHAPE, verification=None, spec_base=self.base)
        return _paused(_logged(state, "specs conflict"), PauseReason.SPEC_CONFLICT, self.reason)


class Resumed(Event, frozen=True):
    by: str
    max_failures: int

    def apply(self, state: ChangeState) -> ChangeState:
        def reset_at_limit(value: int, limit: int = MAX_IN_A_ROW) -> int:
            return 0 if value >= limit else value

        assert state.pause
        code = state.pause.code
        failures = reset_at_limit(state.failed_iteration_count, self.max_failures)
        state = replace(
            _active(state, state.phase),
            failed_iteration_count=0 if code is PauseReason.TOO_MANY_FAILURES else failures,
            unanswered=state.pause.reason if code in QUESTIONS else state.unanswered,
            goes_first=state.goes_first or code is PauseReason.NEEDS_ORDER,
            no_progress_count=reset_at_limit(state.no_progress_count),
            execution_failure_count=reset_at_limit(state.execution_failure_count),
            interruption_count=reset_at_limit(state.interruption_count),
        )
        return _logged(state, f"resumed by {self.by} after {code}")


class Answered(Event, frozen=True):
    """The user added to the contract, which makes a new candidate of the same code."""

    by: str
    contract: str
    candidate_before: str
    candidate: str

    def apply(self, state: ChangeState) -> ChangeState:
        if state.phase is not Phase.SHAPE:
            phase = Phase.VERIFY if state.phase is Phase.ARCHIVE else state.phase
            state = replace(_active(state, phase), contract=self.contract)
        if state.candidate == self.candidate_before:
            state = replace(state, candidate=self.candidate)
        # A failure stays attached to its code, or any hint would buy that code another Verifier.
        if _only_needs_decisions(state):
            state = replace(state, verification=None)
        return _logged(replace(state, unanswered=None), f"answered by {self.by}")


class Moved(Event, frozen=True):
    branch: str
    by: str

    def apply(self, state: ChangeState) -> ChangeState:
        text = f"moved from {state.branch} to {self.branch} by {self.by}"
        return _logged(replace(state, branch=self.branch), text)


class Archived(Event, frozen=True):
    def apply(self, state: ChangeState) -> ChangeState:
        return _logged(replace(state, status=Activity.DONE, pause=None), "archived")


class Reopened(Event, frozen=True):
    def apply(self, state: ChangeState) -> ChangeState:
        return _logged(_active(state, Phase.BUILD), "reopened to be verified again")


class Cancelled(Event, frozen=True):
    by: str

    def apply(self, state: ChangeState) -> ChangeState:
        state = replace(state, status=Activity.CANCELLED, pause=None, execution=None)
        return _logged(state, f"cancelled by {self.by}")


def _logged(state: ChangeState, text: str) -> ChangeState:
    line = f"{state.iteration}.{state.attempt} {' '.join(text.split())}"[:MAX_HISTORY_LINE]
    return replace(state, history=(*state.history, line)[-MAX_HISTORY:])


def _paused(state: ChangeState, code: PauseReason, reason: str) -> ChangeState:
    status = Activity.BLOCKED if code is PauseReason.EXECUTION_FAILURES else Activity.AWAIT_USER
    return replace(state, status=status, pause=Pause(code, reason), execution=None)


def _active(state: ChangeState, phase: Phase) -> ChangeState:
    return replace(state, phase=phase, status=Activity.ACTIVE, pause=None, execution=None)


def _only_needs_decisions(state: ChangeState) -> bool:
    """Return whether the last verdict found no fault that an answer could not settle."""
    failed = (item for item in state.unresolved if item.result is Result.FAILED)
    return all(item.route is Route.USER for item in failed)


def _reasons(items: Sequence[ItemResult]) -> str:
    return some([f"{item.id} ({item.reason})" for item in items], MOST_REASONS)


def last_error(state: ChangeState) -> str | None:
    """Return why the last execution failed, unless a usable reply has followed."""
    for line in reversed(state.history):
        event = line.partition(" ")[2]
        if event.startswith(_EXECUTION_FAILED):
            return event.removeprefix(_EXECUTION_FAILED)
        if event.startswith(_SUPERSEDING):
            return None
    return None


def _concluded(
    state: ChangeState, event: Failed | ItemsBlocked | Passed, phase: Phase
) -> ChangeState:
    record = event.record
    state = replace(
        _active(state, phase),
        execution_failure_count=0,
        interruption_count=0,
        unresolved=record.unresolved,
        verification=record.id,
    )
    ids = ", ".join(item.id for item in state.unresolved)
    return _logged(state, f"{record.result}: {ids}" if ids else record.result)
