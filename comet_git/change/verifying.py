"""`verify` for a change: with comet-git's own Verifier, or by request and reply."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NoReturn

from comet_git.agents.base import Access, SessionOptions
from comet_git.agents.replies import Unusable, json_reply
from comet_git.agents.secrets import redact
from comet_git.change import events as on
from comet_git.change import local_state
from comet_git.change.agents import AgentSession, program_for, require_finished
from comet_git.change.archive import archive
from comet_git.change.change import Change
from comet_git.change.spending import Budget
from comet_git.change.state import Activity, Execution, PauseReason, Phase
from comet_git.change.transitions import candidate_objection
from comet_git.change.verifier_checks import RequestedChecks
from comet_git.change.verifier_messages import (
    REPLY_SCHEMA,
    Reply,
    Request,
    blank_reply,
    build_request,
    change_base,
    change_paths,
    checks_in,
    is_blank,
    is_for_another,
    read_reply,
    with_results,
    without_nulls,
)
from comet_git.git.locks import locked
from comet_git.git.store import write_atomically
from comet_git.model.agent import AgentKind, Role
from comet_git.model.cell import Program
from comet_git.model.change_records import Assurance, Verification, derive_result, passes
from comet_git.model.errors import CannotCheck, CometError, Paused, Rejected
from comet_git.model.events import Ending, Transcript, Turn
from comet_git.model.fingerprint import fingerprint
from comet_git.model.records import new_id, timestamp
from comet_git.model.wording import some
from comet_git.output.report import tell
from comet_git.verify import Checking, CheckOptions, VariableNeeded, Workspaces

MAX_REASON = 500


class Verifying:
    def __init__(
        self, change: Change, options: CheckOptions | None = None, *, budget: Budget | None = None
    ) -> None:
        self.change = change
        self.repo = change.repo
        self.options = options or CheckOptions()
        self.budget = budget or Budget()
        self.checking: Checking | None = None
        """The checks that ran for a Verifier."""

    def with_own_verifier(self) -> None:
        change, execution = self.change, Execution(new_id())
        with self._lock(), local_state.running(self.repo, execution):
            with change.editing():
                if not _make_ready(change):
                    return
                workspaces = Workspaces(change.project)
                try:
                    program = program_for(workspaces, change.config.verifier, "loop.verifier")
                except CannotCheck as error:
                    if self._open_request():
                        # Saving the pause would close it, with no Verifier to take its place.
                        reason = _unavailable_reason(change, error)
                        raise Paused(PauseReason.VERIFIER_UNAVAILABLE, reason) from error
                    _pause_for_verifier(change, error)
                _begin(change, execution)
            with _counting_failures(change, execution):
                self._converse(workspaces, program, execution, self._first_request(workspaces))
        self._archive_again()

    def request(self) -> Request | None:
        """Return the request for an outside Verifier, or None if there is nothing to verify."""
        change, execution = self.change, Execution(new_id(), external=True)
        with self._lock(), local_state.running(self.repo, execution):
            with change.editing():
                if still_open := self._open_request():
                    if not local_state.reply_file(self.repo, change.name).exists():
                        self._draft_reply(still_open)
                    return still_open
                if not _make_ready(change):
                    return None
                _begin(change, execution)
            with _counting_failures(change, execution):
                request = self._first_request(Workspaces(change.project))
            self._hold_open(execution, request)
            return request

    def respond(self, document: Any) -> Request | None:
        """Take an outside Verifier's reply, and record its results.

        If it asked for checks instead, return the request again with their results.
        """
        change = self.change
        with self._lock():
            with change.editing():
                request, execution = self._open_request(), change.state.execution
            if not request or not execution or is_for_another(document, request):
                message = "the reply answers no request that is open here; nothing was changed"
                raise Rejected("late_reply", message)
            with _counting_failures(change, execution):
                reply = read_reply(document, request, change.project.config)
                if not reply.results:
                    workspaces = Workspaces(change.project)
                    request = self._with_requested(workspaces, execution, request, reply)
                    self._hold_open(execution, request)
                    return request
            _conclude(change, execution, request, reply)
        self._archive_again()
        return None

    def _lock(self) -> AbstractContextManager[None]:
        """Return the lock on verifying this change. A second call waits, then finds the result."""
        return locked(self.repo, f"verify-{fingerprint(self.change.name)[:16]}")

    def _open_request(self) -> Request | None:
        execution = self.change.state.execution
        return local_state.load_request(self.repo, execution) if execution else None

    def _hold_open(self, execution: Execution, request: Request) -> None:
        self._draft_reply(request)
        local_state.save_request(self.repo, execution, request)

    def _draft_reply(self, request: Request) -> None:
        draft = local_state.reply_file(self.repo, self.change.name)
        if draft.exists() and not is_blank(draft.read_bytes()):
            # Move the old reply aside, and do not reuse it: it may be for another candidate.
            earlier = draft.replace(draft.with_name(f"{draft.name}.earlier"))
            tell(f"the earlier reply is kept in {earlier}")
        write_atomically(draft, (json.dumps(blank_reply(request), indent=2) + "\n").encode())

    def _first_request(self, workspaces: Workspaces) -> Request:
        self.checking = checking = Checking(self.change.gate, options=self.options)
        runs = checking.run()
        for note in checking.notes:
            tell(f"note: {note}")
        requested = RequestedChecks(self.change, workspaces)
        if self.options.fresh:
            requested.forget()
        return build_request(self.change, runs, requested.known())

    def _converse(
        self, workspaces: Workspaces, program: Program, execution: Execution, request: Request
    ) -> None:
        change, kind = self.change, program.config.kind
        options = SessionOptions(Role.VERIFIER, Access.READ_ONLY, reply_schema=REPLY_SCHEMA)
        turns: list[Turn] = []
        try:
            with workspaces.bare(program.config) as sandbox:
                verifier = AgentSession(change, workspaces, sandbox, program, options, self.budget)
                while True:
                    turns.append(verifier.ask(request, workspaces.loop.verifier_timeout))
                    if edited := sorted(verifier.edits()):
                        raise Unusable(
                            f"the Verifier changed {some(edited)}; its result is refused"
                        )
                    if turns[-1].ending is Ending.OUT_OF_TURNS:
                        self.budget.require_some_left()
                    reply = self._read(turns[-1], request)
                    if reply.results:
                        break
                    request = self._with_requested(workspaces, execution, request, reply)
        except CannotCheck as error:
            with _editing(change, execution):
                _pause_for_verifier(change, error)
        _conclude(change, execution, request, reply, kind, Transcript(tuple(turns)))

    def _read(self, turn: Turn, request: Request) -> Reply:
        require_finished(turn, "Verifier")
        document = without_nulls(json_reply(turn))
        if is_for_another(document, request):
            raise Rejected("late_reply", "the Verifier's reply is for another execution")
        return read_reply(document, request, self.change.project.config)

    def _with_requested(
        self, workspaces: Workspaces, execution: Execution, request: Request, reply: Reply
    ) -> Request:
        _count_check_round(self.change, execution)
        try:
            runs = RequestedChecks(self.change, workspaces).run(reply.requested)
        except CannotCheck as error:
            raise Unusable(error.message) from error
        return with_results(self.change, request, runs)

    def _archive_again(self) -> None:
        """Archive again, unasked, a change that was archived before and has now passed."""
        if self.change.state.phase is Phase.ARCHIVE and self.change.in_archive:
            archive(self.change)


def _make_ready(change: Change) -> bool:
    """Bring the change to the state in which a Verifier may start, or raise a refusal.

    Return False if its earlier pass still holds.
    """
    if change.state.status is Activity.DONE and change.in_archive:
        if _pass_still_holds(change):
            return False
        change.reopen()
    state = change.state
    if state.phase is Phase.ARCHIVE and not state.closed:
        change.save()
        return False
    if state.phase is Phase.BUILD and not state.waiting:
        if objection := candidate_objection(state, change.facts):
            raise Rejected(*objection)
        if change.in_archive:
            change.apply(on.Submitted(change.facts.candidate, state.handoff))
    change.require(on.VerifierStarted, "verified")
    change.gate.require_signer(Verification.KIND)
    return True


def _pass_still_holds(change: Change) -> bool:
    if change.uncommitted_contract:
        return False
    paths = change_paths(change, change_base(change))
    for record in passes(change.facts.records):
        if record.id not in change.trusted or record.assurance is Assurance.UNPROVEN:
            continue
        if record.candidate == change.facts.candidate and paths.items() <= record.paths.items():
            return True
    return False


class ExecutionError(CometError):
    """A failed execution that the state has counted already."""


def _begin(change: Change, execution: Execution) -> None:
    """Save the start of an execution. Call it inside `Change.editing`."""
    change.brief()  # Raise now for an unreadable brief, so that it costs no attempt.
    change.answers()
    change.project.refuse_slips()
    if earlier := change.state.execution:
        local_state.drop_request(change.repo, earlier)
    change.apply(on.VerifierStarted(execution))
    change.save()
    _require_current(change, execution)


@contextmanager
def _editing(change: Change, execution: Execution) -> Iterator[None]:
    """Enter `Change.editing`, but raise `Rejected` if this is no longer the current execution."""
    with change.editing():
        _require_current(change, execution)
        yield


def _count_check_round(change: Change, execution: Execution) -> None:
    with _editing(change, execution):
        change.apply(on.ChecksRequested())
        change.save()
        if change.state.execution is None:
            local_state.drop_request(change.repo, execution)
            raise change.refusal("verified")


def count_failure(change: Change, error: Exception) -> str:
    """Save a failed execution, and return its redacted reason. Call it inside `Change.editing`."""
    reason = redact(str(error).strip(), change.project.config, MAX_REASON)
    change.apply(on.ExecutionFailed(reason))
    change.save()
    return reason


@contextmanager
def _counting_failures(change: Change, execution: Execution) -> Iterator[None]:
    try:
        yield
    except VariableNeeded:
        # Only the user can answer it, so another attempt would be wasted.
        with _editing(change, execution):
            change.apply(on.VariableLacking())
            change.save()
        raise
    except (Unusable, CannotCheck) as error:
        with _editing(change, execution):
            _end_in_failure(change, execution, count_failure(change, error))


def _unavailable_reason(change: Change, error: CannotCheck) -> str:
    reason = redact(error.message.strip(), change.project.config, MAX_REASON)
    return f"no Verifier is available: {reason}"


def _pause_for_verifier(change: Change, error: CannotCheck) -> NoReturn:
    """Save a pause for lack of a Verifier, and raise it. Call it inside `Change.editing`."""
    change.apply(on.VerifierUnavailable(_unavailable_reason(change, error)))
    change.save()
    raise change.refusal("verified")


def _conclude(
    change: Change,
    execution: Execution,
    request: Request,
    reply: Reply,
    verifier: AgentKind | None = None,
    transcript: Transcript | None = None,
) -> None:
    """Record the Verifier's results in the ledger, and save the state that follows.

    `verifier` and `transcript` are known only where comet-git started the Verifier.
    """
    checks = checks_in(request, "checks")
    with _editing(change, execution):
        record = Verification(
            id=new_id(),
            commit=request["commit"],
            created=timestamp(),
            author=change.repo.author,
            result=derive_result(reply.results, checks),
            assurance=Assurance.INDEPENDENT if verifier else Assurance.UNPROVEN,
            change=change.name,
            candidate=change.facts.candidate,
            contract=change.facts.contract,
            execution=execution.id,
            clone=change.facts.clone,
            iteration=change.state.iteration,
            attempt=change.state.attempt,
            items=reply.results,
            checks=checks,
            requested_checks=checks_in(request, "requested_checks"),
            risks=reply.risks,
            paths=change_paths(change, change_base(change)),
            verifier=verifier,
            model=transcript.turns[-1].model if transcript else None,
            usage=transcript.usage if transcript else None,
            answers=len(change.answers()) or None,
        )
        change.add_record(record)
        change.save()
    local_state.drop_request(change.repo, execution)


def _require_current(change: Change, execution: Execution) -> None:
    state = change.state
    if state.execution is None or state.execution.id != execution.id:
        change.save()
        raise Rejected("late_reply", f"this verification no longer counts: {state.last_event}")


def _end_in_failure(change: Change, execution: Execution, reason: str) -> NoReturn:
    local_state.drop_request(change.repo, execution)
    if change.state.waits_for(PauseReason.EXECUTION_FAILURES):
        raise change.refusal("verified")
    raise ExecutionError("execution_failed", reason)
