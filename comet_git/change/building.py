"""`change run`: a Builder agent works on a copy, and the Verifier judges what it made.

The Builder's request is the JSON of `_request`, and its reply a handoff (schemas/handoff.json).
Under `--max-cost` no turn starts once that much is spent, or after a turn whose cost is unknown. An
agent that reports its cost as it goes is also stopped within a turn, a step past the limit.
"""

import os
from collections.abc import Mapping
from typing import Any

from comet_git.agents.base import SessionOptions
from comet_git.agents.replies import TEXT, Unusable, json_reply, list_of, strict_object
from comet_git.agents.start import require_cost
from comet_git.change import events as on
from comet_git.change.agents import (
    STEP_WIDTH,
    AgentSession,
    program_for,
    require_finished,
    tell_if_heard,
)
from comet_git.change.builder_copy import Loan, lend, open_loan, take_back
from comet_git.change.change import Change
from comet_git.change.handoff import handoff_from, with_open_items_as_question
from comet_git.change.ignored_files import restore_ignored
from comet_git.change.landing import land
from comet_git.change.local_state import only_run
from comet_git.change.spending import Budget
from comet_git.change.state import Handoff
from comet_git.change.steps import submit
from comet_git.change.transitions import NextAction, allows, next_action, repair_brief
from comet_git.change.verifier_messages import specs_of, without_nulls
from comet_git.change.verifying import ExecutionError, Verifying, count_failure
from comet_git.change.work import combined, contents, waiting_work, write_into
from comet_git.git.locks import catching_signals, interrupt
from comet_git.model.agent import Role
from comet_git.model.codec import encode
from comet_git.model.commands import Command, shell
from comet_git.model.errors import BadInput, CannotCheck, Interrupted, Paused, Rejected
from comet_git.model.events import Ending, Turn
from comet_git.model.files import CONFIG_FOLDER
from comet_git.model.records import new_id
from comet_git.model.wording import some
from comet_git.output.report import one_line, tell
from comet_git.project.documents import validate
from comet_git.sandbox.user_shell import search_path
from comet_git.verify import Workspaces, require_variables

INSTRUCTIONS = f"""\
You are the Builder. Edit the files in your working folder until every acceptance item of the \
brief holds and the checks pass. `answers` are the user's own words, given after the brief: follow \
them. Start with what `repair` lists as unresolved, and break nothing that held. Where `repair` \
says new_approach, take another approach than the last. `last_error`, if it is not null, says why \
the last turn could not be used. The files hold what earlier turns did, also one that was stopped. \
Leave {CONFIG_FOLDER}/ alone. You may commit as you go: your commits and their messages are kept, \
and whatever else you edit is committed for you. An independent Verifier then judges every item.

Review your own work, and end with one JSON object: {{summary, approach, items: [{{id, done, \
evidence}}], question}}, with every item. Say done only of what you saw hold. Leave question \
empty, unless you need a decision that only the user can make. Then do what you can, and ask \
there: the work pauses until the user answers. So it does for an item that you give as not done."""

REPLY_SCHEMA = strict_object(
    summary=TEXT,
    approach=TEXT,
    items=list_of(strict_object(id=TEXT, evidence=TEXT, done={"type": "boolean"})),
    question=TEXT,
)

_UNFINISHED = "The Builder's turn ended with no handoff, so this may be unfinished."
_HOOK_REFUSED = "the pre-commit hook refused the Builder's work, which waits uncommitted: "


class Unattended:
    """One `change run`."""

    def __init__(self, change: Change, budget: Budget, again: Command, *, with_hook: bool) -> None:
        self._again = again
        self.change, self.budget, self.with_hook = change, budget, with_hook
        self._refusal: str | None = None
        """Why the hook refuses the work that waits, if some does."""

    def run(self) -> None:
        """Build and verify in turn, until the change is ready to archive or needs the user.

        The counters in the change's state bound the loop.
        """
        change = self.change
        change.read()
        with only_run(change.repo, change.state), catching_signals(interrupt):
            try:
                change.read()
                if not change.on_wrong_branch:
                    self._keep_stopped_turn()
                self._loop()
            except KeyboardInterrupt:
                change.read()
                raise Interrupted("interrupted", "interrupted") from None

    def _loop(self) -> None:
        change = self.change
        while True:
            action = next_action(change.shown)
            if action is NextAction.CONFIRM and not change.shown.waiting:
                raise Paused("unconfirmed", "the brief is yours to confirm")
            if action not in (NextAction.BUILD, NextAction.VERIFY):
                return
            self._require_budget()
            # An answer may edit the config, which would send finished work back to the Builder.
            require_variables(change.gate, self._again)
            if action is NextAction.BUILD:
                self._build()
            else:
                self._verify()
            tell(f"{change.name}: {change.state.last_event}")
            if action is NextAction.VERIFY and change.state.verification:
                for item in change.state.unresolved:
                    tell(f"  {item.id} {item.result} | {one_line(item.reason, STEP_WIDTH)}")
            with change.editing():
                change.save()

    def _require_budget(self) -> None:
        self.budget.require_some_left()
        loop, usual = self.change.config, self.change.project.config.agent
        for own in (loop.builder, loop.verifier):
            if self.budget.limit and (config := own or usual):
                require_cost(config, "Leave the limit out")

    def _verify(self) -> None:
        try:
            Verifying(self.change, budget=self.budget).with_own_verifier()
        except ExecutionError:
            pass  # The state has counted it.
        except Rejected as error:
            if error.code != "late_reply":
                raise

    def _build(self) -> None:
        change = self.change
        try:
            turn = self._builders_turn()
        except (KeyboardInterrupt, CannotCheck):
            if open_loan(change):
                self._keep_stopped_turn()
            raise
        if turn.ending is Ending.OUT_OF_TURNS and self.budget.left == 0:
            self._keep_stopped_turn()
            return
        try:
            handoff = _handoff_in(turn)
        except (Unusable, CannotCheck) as error:
            self._keep(_UNFINISHED)
            if isinstance(error, CannotCheck):
                raise
            self._count_failure(error)
            return
        self._keep(handoff.summary)
        if self._refusal and not handoff.question:
            self._count_failure(Unusable(_HOOK_REFUSED + self._refusal))
            return
        try:
            submit(change, handoff)
        except Rejected as error:
            self._count_failure(error)

    def _builders_turn(self) -> Turn:
        change = self.change
        change.project.refuse_slips()
        change.repo.require_identity()
        workspaces = Workspaces(change.project, tell)
        program = program_for(workspaces, change.config.builder, "loop.builder")
        program_for(workspaces, change.config.verifier, "loop.verifier")
        if edited := [path for path in change.dirty if path in workspaces.files]:
            message = f"commit or stash {some(edited)} first: the Builder starts from HEAD"
            raise BadInput("uncommitted_edits", message, shell("git status"))
        request = _request(change, self._refusal)
        with workspaces.set_up(program.config) as ready:
            sandbox, env = ready.sandbox, _path(ready.env) if workspaces.local_tools else {}
            options = SessionOptions(Role.BUILDER, reply_schema=REPLY_SCHEMA, env=env)
            builder = AgentSession(change, workspaces, sandbox, program, options, self.budget)
            root, commit = sandbox.workspace, change.project.commit
            if refused := waiting_work(change):
                write_into(root, contents(change.repo, combined(refused.pieces)))
            furnished = tuple(builder.furnished)
            restore_ignored(change, root)
            lend(change, Loan(str(root), commit, program.config.kind, furnished, new_id()))
            return builder.ask(request, change.config.builder_timeout)

    def _keep(self, summary: str) -> None:
        """Bring all that a Builder has made to the branch, as far as the hook allows."""
        if loan := open_loan(self.change):
            take_back(self.change, loan, summary)
        self._refusal = land(self.change, with_hook=self.with_hook)
        if self._refusal:
            tell_if_heard(one_line(_HOOK_REFUSED + self._refusal, 1000))

    def _keep_stopped_turn(self) -> None:
        """Keep the work of a turn that was stopped, in this run or an earlier one, at no cost."""
        change = self.change
        if was_stopped := open_loan(change):
            tell_if_heard("keeping the work of the Builder's unfinished turn")
        self._keep(_UNFINISHED)
        if was_stopped and allows(change.state, on.BuilderStopped):
            with change.editing():
                change.require(on.BuilderStopped, "built")
                change.apply(on.BuilderStopped())
                change.save()

    def _count_failure(self, error: Exception) -> None:
        with self.change.editing():
            self.change.require(on.ExecutionFailed, "built")
            count_failure(self.change, error)


def _path(of_checks: Mapping[str, str]) -> dict[str, str]:
    """Return a local Builder's `PATH`: that of the checks, so that it can run them on its copy.

    The user's own follows, since the agent's program may lie in a folder that checks do not get.
    """
    folders = [*of_checks["PATH"].split(os.pathsep), *search_path().split(os.pathsep)]
    return {"PATH": os.pathsep.join(dict.fromkeys(folders))}


def _request(change: Change, refusal: str | None) -> dict[str, Any]:
    brief = change.brief()
    return {
        "instructions": INSTRUCTIONS,
        "change": change.name,
        "iteration": change.state.iteration,
        "acceptance": encode(brief.items),
        "brief": brief.text,
        "specs": specs_of(change),
        "answers": encode(change.answers()),
        "checks": [check.run for check in change.config.checks if check.run],
        "repair": repair_brief(change.state, change.facts.max_failures),
        "last_error": _HOOK_REFUSED + refusal if refusal else on.last_error(change.state),
    }


def _handoff_in(turn: Turn) -> Handoff:
    require_finished(turn, "Builder")
    document = without_nulls(json_reply(turn))
    try:
        validate(document, "the Builder's last message is no handoff", "handoff")
    except BadInput as error:
        raise Unusable(error.message) from error
    return with_open_items_as_question(handoff_from(document))
