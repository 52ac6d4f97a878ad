"""One execution of a Verifier, from its saved start to its record."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NoReturn

from comet_git.agents.base import Access, Briefing
from comet_git.agents.replies import json_reply
from comet_git.agents.start import start
from comet_git.git.locks import locked
from comet_git.loop import local
from comet_git.loop.agents import program_for, put, require_finished
from comet_git.loop.archive import archive
from comet_git.loop.change import Change
from comet_git.loop.checking import Progress, project_checks, requested_checks
from comet_git.loop.export import Exports, present
from comet_git.loop.request import (
    REPLY_SCHEMA,
    Reply,
    Unusable,
    build_request,
    change_base,
    change_paths,
    checks_in,
    is_for_another,
    read_reply,
    without_nulls,
)
from comet_git.loop.secrets import scrubbed
from comet_git.model import change_events as on
from comet_git.model.agent import Role
from comet_git.model.cell import Program
from comet_git.model.change import ARCHIVE, Activity, Execution, Phase, Why
from comet_git.model.change_records import Assurance, Verification, derive_result, passes
from comet_git.model.codec import encode
from comet_git.model.errors import CannotCheck, Rejected
from comet_git.model.events import Transcript, Turn
from comet_git.model.files import is_within
from comet_git.model.fingerprint import fingerprint
from comet_git.model.stamps import new_id, timestamp
from comet_git.model.wording import some
from comet_git.policy.loop_next import candidate_objection

Request = dict[str, Any]


class Verifying:
    def __init__(self, change: Change, progress: Progress, *, fresh: bool = False) -> None:
        self.change = change
        self.repo = change.repo
        self.progress = progress
        self.fresh = fresh

    def with_own_verifier(self) -> None:
        change, execution = self.change, Execution(new_id())
        with self._alone(), local.running(self.repo, execution):
            with change.editing():
                if not self._is_due():
                    return
                try:
                    own = change.config.verifier
                    program = program_for(Exports(change.project), own, "loop.verifier")
                except CannotCheck as error:
                    self._unavailable(error)
                self._start(execution)
            exports = Exports(change.project)
            with self._counting_failures(execution):
                self._converse(exports, program, execution, self._first_request(exports))
        self._settle()

    def request(self) -> Request | None:
        """For a Verifier that the runtime does not start. None if there is nothing to verify."""
        change, execution = self.change, Execution(new_id(), external=True)
        with self._alone(), local.running(self.repo, execution):
            with change.editing():
                if still_open := self._open_request():
                    return still_open
                if not self._is_due():
                    return None
                self._start(execution)
            with self._counting_failures(execution):
                request = self._first_request(Exports(change.project))
            local.keep_request(self.repo, execution, request)
            return request

    def respond(self, document: Any) -> Request | None:
        """Returns the request again, with more results, where the reply asked for checks."""
        change = self.change
        with self._alone():
            with change.editing():
                request, execution = self._open_request(), change.state.execution
            if not request or not execution or is_for_another(document, request):
                message = "the reply answers no request that is open here; nothing was changed"
                raise Rejected("late_reply", message)
            exports = Exports(change.project)
            with self._counting_failures(execution):
                reply = read_reply(document, request, change.project.config)
                if not reply.results:
                    request = self._with_requested(exports, execution, request, reply)
                    local.keep_request(self.repo, execution, request)
                    return request
            self._conclude(execution, request, reply, None, Transcript())
        self._settle()
        return None

    def _alone(self) -> AbstractContextManager[None]:
        """A second call waits for the first, and then finds its result."""
        return locked(self.repo, f"verify-{fingerprint(self.change.name)[:16]}")

    def _open_request(self) -> Request | None:
        execution = self.change.state.execution
        return local.kept_request(self.repo, execution) if execution else None

    def _is_due(self) -> bool:
        change = self.change
        if change.state.status is Activity.DONE and is_within(change.folder, ARCHIVE):
            if self._still_stands():
                return False
            change.reopen()
        state = change.state
        if is_within(change.folder, ARCHIVE) and (state.phase, state.waiting) == (
            Phase.BUILD,
            False,
        ):
            if objection := candidate_objection(state, change.facts):
                raise Rejected(*objection)
            change.apply(on.Submitted(change.facts.candidate, state.handoff))
        elif state.phase is Phase.ARCHIVE and not state.closed:
            change.save()
            return False
        elif state.phase is Phase.BUILD and (objection := candidate_objection(state, change.facts)):
            raise change.refusal("") if state.waiting else Rejected(*objection)
        change.require(on.VerifierStarted, "verified")
        change.gate.require_signer(change.project, Verification.KIND)
        return True

    def _still_stands(self) -> bool:
        change = self.change
        trusted = {each.record.id for each in change.examined if each.trusted}
        paths = change_paths(change, change_base(change))
        return not change.typed and any(
            record.id in trusted
            and record.candidate == change.facts.candidate
            and record.assurance is not Assurance.UNPROVEN
            and paths.items() <= record.paths.items()
            for record in passes(change.facts.records)
        )

    def _start(self, execution: Execution) -> None:
        self.change.brief()
        if earlier := self.change.state.execution:
            local.drop_request(self.repo, earlier)
        self.change.apply(on.VerifierStarted(execution))
        self.change.save()
        self._require_current(execution)

    def _first_request(self, exports: Exports) -> Request:
        return build_request(self.change, project_checks(exports, self.progress, fresh=self.fresh))

    def _converse(
        self, exports: Exports, program: Program, execution: Execution, request: Request
    ) -> None:
        briefing = Briefing(Role.VERIFIER, Access.READ_ONLY, reply_schema=REPLY_SCHEMA)
        turns: list[Turn] = []
        try:
            with exports.bare(program.config) as sandbox:
                conversation = start(program, briefing, sandbox, exports.blobs)
                before = present(sandbox.workspace)
                while True:
                    self.progress(f"asking the Verifier ({program.config.kind})")
                    turns.append(put(conversation, program, request, exports.loop.verifier_timeout))
                    if edited := sorted(exports.edits(sandbox.workspace, before)):
                        raise Unusable(
                            f"the Verifier changed {some(edited)}; its result is refused"
                        )
                    require_finished(turns[-1], "Verifier")
                    reply = self._read(turns[-1], request)
                    if reply.results:
                        break
                    request = self._with_requested(exports, execution, request, reply)
        except ExecutionError:
            raise
        except CannotCheck as error:
            with self.change.editing():
                self._require_current(execution, error)
                self._unavailable(error)
        self._conclude(execution, request, reply, program, Transcript(tuple(turns)))

    def _read(self, turn: Turn, request: Request) -> Reply:
        document = without_nulls(json_reply(turn))
        if is_for_another(document, request):
            raise Rejected("late_reply", "the Verifier's reply is for another execution")
        return read_reply(document, request, self.change.project.config)

    def _with_requested(
        self, exports: Exports, execution: Execution, request: Request, reply: Reply
    ) -> Request:
        change = self.change
        with change.editing():
            self._require_current(execution)
            change.apply(on.ChecksRequested())
            change.save()
            if change.state.execution is None:
                self._failed(execution, "the Verifier asked for a third round of checks")
        try:
            runs = requested_checks(exports, reply.requested, self.progress)
        except CannotCheck as error:
            raise Unusable(error.message) from error
        return {**request, "requested_checks": [*request["requested_checks"], *encode(runs)]}

    def _conclude(
        self,
        execution: Execution,
        request: Mapping[str, Any],
        reply: Reply,
        program: Program | None,
        transcript: Transcript,
    ) -> None:
        change, checks = self.change, checks_in(request, "checks")
        with change.editing():
            self._require_current(execution)
            record = Verification(
                id=new_id(),
                commit=request["commit"],
                created=timestamp(),
                author=self.repo.author,
                result=derive_result(reply.results, checks),
                assurance=Assurance.INDEPENDENT if program else Assurance.UNPROVEN,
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
                verifier=program.config.kind if program else None,
                model=transcript.turns[-1].model if program else None,
                usage=transcript.usage if program else None,
            )
            change.gate.ledger.append([record])
            change.reload()
            change.save()
        local.drop_request(self.repo, execution)

    def _settle(self) -> None:
        """A change that was archived before needs no second word to be so again."""
        change = self.change
        if change.state.phase is Phase.ARCHIVE and is_within(change.folder, ARCHIVE):
            archive(change)

    def _require_current(self, execution: Execution, cause: Exception | None = None) -> None:
        state = self.change.state
        if state.execution is None or state.execution.id != execution.id:
            self.change.save()
            why = state.history[-1].partition(" ")[2]
            raise Rejected("late_reply", f"this verification no longer counts: {why}") from cause

    def _unavailable(self, error: CannotCheck) -> NoReturn:
        change = self.change
        reason = scrubbed(error.message, change.project.config, 500)
        change.apply(on.VerifierUnavailable(f"no Verifier is available: {reason}"))
        change.save()
        raise change.refusal("verified")

    @contextmanager
    def _counting_failures(self, execution: Execution) -> Iterator[None]:
        try:
            yield
        except ExecutionError:
            raise
        except (Unusable, CannotCheck) as error:
            change = self.change
            with change.editing():
                self._require_current(execution, error)
                reason = scrubbed(str(error), change.project.config, 500)
                change.apply(on.ExecutionFailed(reason))
                change.save()
                self._failed(execution, reason)

    def _failed(self, execution: Execution, reason: str) -> NoReturn:
        local.drop_request(self.repo, execution)
        if self.change.state.waits_for(Why.EXECUTION_FAILURES):
            raise self.change.refusal("verified")
        raise ExecutionError("execution_failed", reason)


class ExecutionError(CannotCheck):
    """Counted in the state already."""
