"""The state machine: which event may happen when, which are due, and the one next action.

A candidate is the brief, specs and answers with the commit's other files. An iteration is one
submitted candidate, an attempt one verification of it, and an execution one run of an agent or of
the checks. Progress is fewer unresolved items, and no new one; after two iterations without any, a
handoff must give a new approach. A late reply, or one for another execution, changes nothing.

It does no I/O. Its invariants, which tests/change/test_state_machine.py explores:

1. A change is archived only with a pass, made in this clone, on its current candidate.
2. Every state that is not closed has a next action that leads on.
3. Without the user's word, every cycle raises a counter that ends in a pause.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from msgspec import Struct

from comet_git.change import events as on
from comet_git.change.state import Activity, ChangeState, PauseReason, Phase
from comet_git.model.change_records import Assurance, Result, Verification, failure_of, passes
from comet_git.model.codec import encode
from comet_git.model.wording import some

SHAPE, BUILD, VERIFY, ARCHIVE = Phase
NEW_APPROACH_AT = 2


class Guard(NamedTuple):
    words: str
    holds: Callable[[ChangeState], bool]


def _active_or(*codes: PauseReason) -> Guard:
    words = "active, or waiting with " + " or ".join(f"`{code}`" for code in codes)
    return Guard(words, lambda state: state.status is Activity.ACTIVE or state.waits_for(*codes))


OPEN = Guard("not closed", lambda state: not state.closed)
ACTIVE = Guard("active", lambda state: state.status is Activity.ACTIVE)
WAITING = Guard("waiting", lambda state: state.waiting)
DONE = Guard("done", lambda state: state.status is Activity.DONE)
RUNNING = Guard("a Verifier was started", lambda state: state.execution is not None)
UNACCEPTED = Guard(
    f"waiting with `{PauseReason.NEEDS_ACCEPTANCE}`",
    lambda state: state.waits_for(PauseReason.NEEDS_ACCEPTANCE),
)
VERIFIABLE = _active_or(PauseReason.VERIFIER_UNAVAILABLE, PauseReason.VARIABLE_NEEDED)
ARCHIVABLE = _active_or(PauseReason.NEEDS_ORDER)


class Rule(NamedTuple):
    event: str
    phases: tuple[Phase, ...]
    guard: Guard


TABLE: Mapping[type, Rule] = {
    on.Confirmed: Rule("the brief is confirmed", (SHAPE,), OPEN),
    on.BriefEdited: Rule("the brief or specs are edited", (BUILD, VERIFY, ARCHIVE), OPEN),
    on.Submitted: Rule("a candidate is submitted", (BUILD,), ACTIVE),
    on.Asked: Rule("the Builder asks a question", (BUILD,), ACTIVE),
    on.BuilderStopped: Rule("the Builder is stopped", (BUILD,), OPEN),
    on.CodeChanged: Rule("the code changes", (VERIFY, ARCHIVE), OPEN),
    on.VerifierStarted: Rule("a verification starts", (VERIFY,), VERIFIABLE),
    on.ChecksRequested: Rule("the Verifier requests checks", (VERIFY,), RUNNING),
    on.ExecutionFailed: Rule("an execution fails", (BUILD, VERIFY), ACTIVE),
    on.VerifierUnavailable: Rule("no Verifier is available", (VERIFY,), VERIFIABLE),
    on.VariableLacking: Rule("a check lacks a variable", (VERIFY,), RUNNING),
    on.Failed: Rule("a check or item fails", (VERIFY,), RUNNING),
    on.ItemsBlocked: Rule("items are blocked, and none fails", (VERIFY,), RUNNING),
    on.Passed: Rule("everything passes", (VERIFY,), RUNNING),
    on.Accepted: Rule("the user accepts a pass", (VERIFY,), UNACCEPTED),
    on.Interrupted: Rule("unfinished work is found", (VERIFY,), RUNNING),
    on.PassNotFromHere: Rule("the pass is from elsewhere", (VERIFY, ARCHIVE), OPEN),
    on.FailureFound: Rule("the ledger shows an earlier failure", (VERIFY, ARCHIVE), OPEN),
    on.OrderNeeded: Rule("another change has the same capability", (ARCHIVE,), ARCHIVABLE),
    on.SpecsConflict: Rule("a spec conflicts", (ARCHIVE,), ARCHIVABLE),
    on.Resumed: Rule("the user resumes", tuple(Phase), WAITING),
    on.Answered: Rule("the user answers", tuple(Phase), ACTIVE),
    on.Moved: Rule("the user moves it to this branch", tuple(Phase), OPEN),
    on.Archived: Rule("it is archived", (ARCHIVE,), ARCHIVABLE),
    on.Reopened: Rule("an archived change is verified", (ARCHIVE,), DONE),
    on.Cancelled: Rule("it is cancelled", tuple(Phase), OPEN),
}


def allows(state: ChangeState, kind: type) -> bool:
    rule = TABLE[kind]
    return state.phase in rule.phases and rule.guard.holds(state)


def step(state: ChangeState, event: on.Event) -> ChangeState:
    """Return the state after an event. Call `allows` first: a disallowed event is a bug."""
    rule = TABLE[type(event)]
    if not allows(state, type(event)):
        raise ValueError(f"{rule.event}: not possible in {state.phase}, {state.status}")
    return event.apply(state)


def conclusion(record: Verification, max_failures: int) -> on.Event:
    if record.result is Result.FAILED:
        return on.Failed(record, max_failures)
    return on.Passed(record) if record.result is Result.PASSED else on.ItemsBlocked(record)


class ChangeFacts(Struct, frozen=True):
    contract: str | None
    """The digest of the brief, specs and answers; None while they have uncommitted edits."""
    candidate: str
    records: Sequence[Verification]
    clone: str
    execution_alive: bool
    """Whether the state's Verifier is running here, or its printed request is still open here."""
    max_failures: int
    lax: Collection[str] = ()
    """The ids of the passes that no longer count, since a lax shell ran their checks."""


def own_pass(facts: ChangeFacts, *, proven: bool) -> Verification | None:
    """Return the newest pass on the current candidate that this clone made."""
    for record in reversed(passes(facts.records)):
        if record.id in facts.lax or (proven and record.assurance is Assurance.UNPROVEN):
            continue
        if record.candidate == facts.candidate and record.clone == facts.clone:
            return record
    return None


def reconcile(state: ChangeState, facts: ChangeFacts) -> ChangeState:
    """Return the state brought up to date with the change's files and the ledger."""
    while event := _pending_event(state, facts):
        state = step(state, event)
    return state


def _pending_event(state: ChangeState, facts: ChangeFacts) -> on.Event | None:
    if state.closed or state.phase is Phase.SHAPE:
        return None
    if state.execution and state.phase is Phase.VERIFY:
        # The record is written before the state, and a verdict counts even if nothing followed.
        for record in facts.records:
            if record.execution == state.execution.id:
                return conclusion(record, facts.max_failures)
    if state.contract != facts.contract:
        return on.BriefEdited()
    if state.phase is Phase.BUILD:
        return None
    if state.candidate != facts.candidate:
        return on.CodeChanged()
    if failure := failure_of(facts.records, facts.candidate):
        return on.FailureFound(failure)
    foreign_pass = on.PassNotFromHere(lax=state.verification in facts.lax)
    if state.phase is Phase.ARCHIVE:
        return None if own_pass(facts, proven=True) else foreign_pass
    if state.waits_for(PauseReason.NEEDS_ACCEPTANCE) and not own_pass(facts, proven=False):
        return foreign_pass
    return on.Interrupted() if state.execution and not facts.execution_alive else None


class NextAction(StrEnum):
    CONFIRM = "confirm"
    BUILD = "build"
    VERIFY = "verify"
    ARCHIVE = "archive"
    ACCEPT = "accept"
    RESUME = "resume"
    ORDER = "order"
    SWITCH = "switch"
    NONE = "none"

    @property
    def needs_user(self) -> bool:
        unattended = (NextAction.BUILD, NextAction.VERIFY, NextAction.ARCHIVE, NextAction.NONE)
        return self not in unattended


_IN_PHASE = {
    Phase.SHAPE: NextAction.CONFIRM,
    Phase.BUILD: NextAction.BUILD,
    Phase.VERIFY: NextAction.VERIFY,
    Phase.ARCHIVE: NextAction.ARCHIVE,
}
_IN_PAUSE = {
    PauseReason.RESHAPE: NextAction.CONFIRM,
    PauseReason.VERIFIER_UNAVAILABLE: NextAction.VERIFY,
    PauseReason.VARIABLE_NEEDED: NextAction.VERIFY,
    PauseReason.NEEDS_ACCEPTANCE: NextAction.ACCEPT,
    PauseReason.NEEDS_ORDER: NextAction.ORDER,
    PauseReason.SPEC_CONFLICT: NextAction.CONFIRM,
    PauseReason.WRONG_BRANCH: NextAction.SWITCH,
}


def next_action(state: ChangeState) -> NextAction:
    if state.closed:
        return NextAction.NONE
    if state.pause:
        return _IN_PAUSE.get(state.pause.code, NextAction.RESUME)
    return _IN_PHASE[state.phase]


def needs_new_approach(state: ChangeState) -> bool:
    return state.no_progress_count >= NEW_APPROACH_AT


def repair_brief(state: ChangeState, max_failures: int) -> dict[str, Any]:
    return {
        "unresolved": encode(state.unresolved),
        "failures_left": max(0, max_failures - state.failed_iteration_count),
        "new_approach": needs_new_approach(state),
        "last_approach": state.handoff.approach if state.handoff else None,
        "last_event": state.history[-1] if state.history else None,
    }


def candidate_objection(state: ChangeState, facts: ChangeFacts) -> tuple[str, str] | None:
    """Return a code and a message, if the current candidate may not be verified."""
    if failure := failure_of(facts.records, facts.candidate):
        unresolved = failure.unresolved
    elif state.verification and state.candidate == facts.candidate:
        unresolved = state.unresolved  # It failed before a hint, or the record has yet to come.
    else:
        return None
    if ids := [item.id for item in unresolved if item.result is Result.FAILED]:
        message = f"this very candidate failed on {some(ids)}; commit a repair first"
        return "candidate_failed", message
    return None
