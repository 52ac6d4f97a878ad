"""A change for the terminal and for `--json`, always with its one next action.

The JSON fields, which later releases keep:

- `change`: `name`, `branch`, `folder`, `phase`, `status`, `pause` (`code`, `reason`), `iteration`,
  `attempt`, `no_progress_count`, `failed_iteration_count`, `execution_failure_count`, and
  `unresolved`: item ids and `check:ID`. `state.py` has the values of `status` and `pause.code`.
- `action`: `build`, `verify`, `archive` or `none`; or, with `needs_user`, `confirm`, `accept`,
  `resume`, `order` or `switch`.
- `acceptance`: `id` and `text` of each item. `answers`: `question`, `answer` and `by` of each.
- `spent`: `cost_usd`, `seconds`, `input_tokens`, `output_tokens`, `turns` and `turns_without_cost`;
  and the same under `builder` and `verifier`. From `run`, `run` has those six for that run alone.
- `transcripts`, if this clone has any: how many `turns`, and the command to `show` them.
- In `build`, `repair`: `unresolved` with reasons, `failures_left`, `new_approach`, `last_approach`
  and `last_event`; and a `handoff` to fill in.
- From `confirm`, `left_out`: `line` and `text` of each line that is part of no item.
- From `archive`, `specs`: `path`, `action` and `section` of each edit.
- From `verify`, `verification`: the record, beside the fields of `gate`; or the `request`.
- From `show`, `turns`: `number`, `role`, `agent`, `iteration`, `ending`, `seconds` and `cost_usd`
  of each; and the `turn` that is shown, with its `events`.
- From `status`, `changes`; and `changes_elsewhere`, for those that are open on other branches.
"""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from comet_git.change.archive import SpecEdit
from comet_git.change.builder_copy import open_loan
from comet_git.change.change import Change
from comet_git.change.commit_hook import pre_commit_hook
from comet_git.change.events import SETBACKS
from comet_git.change.handoff import blank_handoff
from comet_git.change.local_state import reply_file
from comet_git.change.lookup import open_elsewhere, state_in, unfinished
from comet_git.change.spending import Budget, Spent
from comet_git.change.state import QUESTIONS, ChangeState, PauseReason, Phase
from comet_git.change.transcripts import turn_names
from comet_git.change.transitions import NextAction, needs_new_approach, next_action, repair_brief
from comet_git.change.verifier_messages import is_request_or_reply
from comet_git.change.work import has_waiting_work
from comet_git.gate import ANSWER_VARIABLES, GateContext, UnlistedVariables, variables_for
from comet_git.git.remote import usual_remote
from comet_git.git.repository import Repository
from comet_git.model.change import BRIEF, REPORT, is_loop_path
from comet_git.model.change_records import CheckRun, Result
from comet_git.model.codec import encode
from comet_git.model.commands import Command, after_asking_for, comet, shell
from comet_git.model.errors import BadInput, CometError, Exit
from comet_git.model.verdict import RefVerdict
from comet_git.model.wording import count, some
from comet_git.output.report import Report, columns, one_line
from comet_git.output.verdicts import ref_report
from comet_git.project.project import Project
from comet_git.verify import VariableNeeded, failed_report, record_lines

_VERBS = {
    NextAction.CONFIRM: "confirm",
    NextAction.BUILD: "submit",
    NextAction.ARCHIVE: "archive",
    NextAction.ACCEPT: "accept",
    NextAction.RESUME: "resume",
    NextAction.ORDER: "resume",
}


def state_json(state: ChangeState) -> dict[str, Any]:
    return {
        "name": state.name,
        "branch": state.branch,
        "phase": state.phase,
        "status": state.status,
        "iteration": state.iteration,
        "attempt": state.attempt,
        "no_progress_count": state.no_progress_count,
        "failed_iteration_count": state.failed_iteration_count,
        "execution_failure_count": state.execution_failure_count,
        "unresolved": [item.id for item in state.unresolved],
        "pause": encode(state.pause),
    }


def standing(state: ChangeState) -> str:
    if state.closed:
        return str(state.status)
    iteration = f", iteration {state.iteration}" if state.iteration else ""
    return f"{state.phase}, {state.status}{iteration}"


def _awaited_reply(change: Change) -> Path | None:
    """Return the file for the reply to an outside Verifier's open request, if there is one."""
    execution = change.state.execution
    return reply_file(change.repo, change.name) if execution and execution.external else None


def _has_builder_agent(change: Change) -> bool:
    return bool(change.state.spent and change.state.spent.builder.turns and not change.in_archive)


def _for_variables(change: Change) -> Command | None:
    """Return what the user must run, if the change waits for variables that still are lacking."""
    state = change.shown
    if not state.waits_for(PauseReason.VARIABLE_NEEDED) or next_action(state) is NextAction.SWITCH:
        return None
    variables = UnlistedVariables(change.project)
    if variables.open():
        return ANSWER_VARIABLES
    unset = variables.unset(variables_for(change.gate, change.config))
    return after_asking_for(unset, comet("verify", change.name)) if unset else None


def _next_step(change: Change) -> Command | None:
    state, action = change.shown, next_action(change.shown)
    if action is NextAction.SWITCH:
        return change.command_to_branch()
    if (reply := _awaited_reply(change)) and reply.exists():
        return comet("verify", change.name, "--response", str(reply))
    if reply or state.waits_for(PauseReason.VERIFIER_UNAVAILABLE):
        return comet("verify", change.name, "--request")
    if action in (NextAction.BUILD, NextAction.VERIFY) and _has_builder_agent(change):
        return change.command("run")
    if action is NextAction.VERIFY or (action is NextAction.BUILD and change.in_archive):
        return comet("verify", change.name)
    if state.waits_for(*QUESTIONS):
        return change.command("resume", "--answer", "-")
    return change.command(_VERBS[action]) if action in _VERBS else None


def _advice(change: Change) -> list[str]:
    state, action = change.shown, next_action(change.shown)
    if state.waits_for(PauseReason.VERIFIER_UNAVAILABLE):
        return [f"Mend that and run `{comet('verify', change.name)}`, or verify it by other means."]
    if action is NextAction.VERIFY and (reply := _awaited_reply(change)) and reply.exists():
        again = comet("verify", change.name, "--request")
        return [f"`{again}` prints the open request. Put the reply in the file below."]
    if state.waits_for(PauseReason.SPEC_CONFLICT):
        return ["Both versions are there, between conflict markers. Keep what should hold."]
    if action is NextAction.CONFIRM:
        verb = "Review" if change.items or change.uncommitted_contract else "List"
        return [f"{verb} what must hold under `## Acceptance` in {change.folder}/{BRIEF}."]
    if action is NextAction.RESUME:
        telling = change.command("resume", "--answer", "TEXT")
        if not state.waits_for(*QUESTIONS):
            return [f"To give the agents a hint: {telling}"]
        return [f"To answer: {telling}", f"To go on with no answer: {change.command('resume')}"]
    return _advice_on_building(change) if action is NextAction.BUILD else []


def _advice_on_building(change: Change) -> list[str]:
    state = change.state
    if _has_builder_agent(change):
        return [f"To finish it yourself instead, commit and run `{change.command('submit')}`."]
    left = count(max(1, change.facts.max_failures - state.failed_iteration_count), "more failure")
    if state.candidate and not state.verification:
        return ["Once every item holds and is committed, submit it again."]
    if not state.unresolved:
        lines = ["Make every item hold, and commit."]
        if change.config.builder or change.project.config.agent:
            lines.append(f"Or have an agent build it: {change.command('run')}")
        return lines
    ids = some([item.id for item in state.unresolved], 10)
    advice = f"Repair {ids}, and commit. The change pauses after {left}."
    if needs_new_approach(state):
        advice += " Take a different approach, and name it in the handoff."
    return [advice]


def _agent_lines(change: Change, turns: int, is_away: bool) -> list[str]:
    """Return what the agents have cost, and the way to what they did and left."""
    lines = []
    if spent := change.state.spent:
        lines.append("spent: " + "; ".join(f"{who} {used}" for who, used in spent.by_role))
    if turns:
        lines.append(f"transcripts: {change.command('show')}")
    if loan := open_loan(change):
        lines.append(f"A Builder's turn is running, or was killed, in {loan.workspace}.")
        keeps = "sets aside" if change.state.closed else "commits"
        lines.append(f"`{change.command('run')}` {keeps} what a killed one left.")
    elif has_waiting_work(change) and (is_away or not pre_commit_hook(change.repo)):
        lines.append(f"The Builder's work is kept, and `{change.command('run')}` commits it.")
    elif has_waiting_work(change):
        lines.append("Some of the Builder's work waits for the next run and your pre-commit hook.")
        lines.append(f"`{change.command('run', '--no-verify')}` commits it without the hook.")
    return lines


def _indented(text: str) -> str:
    """Return text that may be an agent's, with no line that could pass for one of ours."""
    return "\n  | ".join(text.splitlines())


def change_report(
    change: Change, lines: Sequence[str] = (), error: CometError | None = None
) -> Report:
    state, action = change.shown, next_action(change.shown)
    asking = _for_variables(change)
    needs_variables = isinstance(error, VariableNeeded) or bool(asking)
    data: dict[str, Any] = {
        "change": {**state_json(state), "folder": change.folder},
        "action": action,
        "needs_user": action.needs_user or needs_variables,
        "acceptance": encode(items := change.items),
        "answers": encode(change.shown_answers),
        "spent": (state.spent or Spent()).json(),
    }
    if turns := len(turn_names(change.repo, state)):
        data["transcripts"] = {"turns": turns, "show": change.command("show")}
    if action is NextAction.BUILD:
        data["repair"] = repair_brief(state, change.facts.max_failures)
        data["handoff"] = blank_handoff(items)
    said = [*lines, f"{change.name}: {standing(state)}"]
    command, exit = asking or _next_step(change), Exit.OK
    problem: tuple[str, str] | None = None
    if state.pause:
        said[-1] += f": {_indented(state.pause.reason)}"
        exit, problem = Exit.PAUSED, (state.pause.code, state.pause.reason)
    if error:
        if (error.code, error.message) != problem:
            said.insert(0, f"comet: {_indented(error.message)}")
        command, exit, problem = error.next or command, error.exit, (error.code, error.message)
    if state.last_event in SETBACKS:
        said.append(f"why: {state.last_event}")
    is_away = problem is not None and problem[0] == PauseReason.WRONG_BRANCH
    said += [*_agent_lines(change, turns, is_away), *([] if is_away else _advice(change))]
    return Report(said, data, command, exit, problem)


def run_report(report: Report, budget: Budget, again: Command) -> Report:
    """Return the report of `change run`. Where the way on is to run it `again`, its limit stays."""
    lines = [f"this run: {budget.used}"] if budget.used.turns else []
    data = {**report.data, "run": budget.used.json()}
    goes_on = report.next and report.next.verb == "change" and report.next.args == again.args[:2]
    next = again if goes_on else report.next
    return replace(report, lines=[*lines, *report.lines], data=data, next=next)


def answer_lines(change: Change) -> list[str]:
    return [f"  {line}" for answer in change.shown_answers for line in answer.lines]


def uncommitted_note(change: Change, handoff: Path | None = None) -> list[str]:
    root, handoff = change.repo.root, handoff and handoff.resolve()
    left = [p for p in without_loop_files(change.repo, change.dirty) if root / p != handoff]
    return [f"note: not committed, so left out: {some(left)}"] if left else []


def brief_lines(change: Change) -> list[str]:
    """Return the lines for a Builder: the unresolved items, or else every item."""
    state, texts = change.state, {item.id: item.text for item in change.items}
    if state.phase is not Phase.BUILD or state.closed:
        return []
    lines = []
    for item in state.unresolved:
        lines += [f"  {item.id}  {item.result}  {texts.get(item.id, '')}".rstrip()]
        lines += [f"    {line}" for line in item.reason.splitlines()]
    return [*(lines or columns(list(texts.items()))), *answer_lines(change)]


def confirm_report(change: Change) -> Report:
    """Show the items as they were read, and each line that was not taken for one."""
    brief = change.brief()
    lines = columns([(item.id, item.text) for item in brief.items])
    lines += [f"note: line {n} is no item: {one_line(text, 80)}" for n, text in brief.left_out]
    report = change_report(change, [*lines, *answer_lines(change)])
    left_out = [{"line": number, "text": text} for number, text in brief.left_out]
    return replace(report, data={**report.data, "left_out": left_out})


def archive_report(change: Change, edits: Sequence[SpecEdit]) -> Report:
    report = change_report(change, columns([(e.path, e.action, e.section or "") for e in edits]))
    data = {**report.data, "specs": [edit._asdict() for edit in edits]}
    return replace(report, data=data, next=report.next or _push_command(change))


def _push_command(change: Change) -> Command | None:
    remote = usual_remote(change.repo)
    if not (remote and change.branch):
        return None
    return shell(shlex.join(["git", "push", remote.name, "HEAD"]))


def verify_report(change: Change, push: RefVerdict, since: Sequence[CheckRun] = ()) -> Report:
    """Return the report of `verify` for a change: its own outcome, then the verdict on a push.

    That the change is not archived yet is no failure. Results of checks `since` the Verifier's
    replace those that it saw.
    """
    record, verdict = change.record, ref_report(push, "a push")
    assert record
    record = replace(record, checks=tuple({r.id: r for r in (*record.checks, *since)}.values()))
    report = change_report(
        change, [*record_lines(change.repo, record), f"report: {change.folder}/{REPORT}"]
    )
    data = {**verdict.data, **report.data, "verification": encode(record)}
    report = replace(report, data=data)
    if report.error:
        return report
    if record.result is Result.FAILED:
        return failed_report(report, record)
    findings = tuple(found for found in push.judgement.findings if found.name != change.name)
    lines = [*report.lines, *verdict.lines]
    otherwise_allowed = not push.problem and replace(push.judgement, findings=findings).allowed
    if otherwise_allowed and not change.state.closed:
        return replace(report, lines=lines)
    return replace(verdict, lines=lines, data=data, next=verdict.next or report.next)


def without_loop_files(repo: Repository, paths: Iterable[str]) -> list[str]:
    """Return the paths that are neither a change's own files nor a saved request or reply."""
    return [p for p in paths if not (is_loop_path(p) or is_request_or_reply(repo.root / p))]


def with_open_changes(
    report: Report, context: GateContext, project: Project, *, at_head: bool
) -> Report:
    """Return the report of `status` with the open changes added.

    At another revision than HEAD, a change is shown as its state file has it.
    """
    rows, listed, next = [], [], report.next
    for name in unfinished(project.snapshot):
        try:
            if at_head and not context.repo.bare:
                change = Change(context, name)
                change.read()
                state, next = change.shown, next or _for_variables(change) or _next_step(change)
            else:
                state = state_in(project.snapshot, name)
        except BadInput as error:
            rows.append((f"change {name}", error.message))
            listed.append({"name": name, "error": {"code": error.code, "message": error.message}})
            next = next or error.next
        else:
            rows.append((f"change {name}", standing(state)))
            listed.append(state_json(state))
    lines = list(report.lines)
    if rows:
        lines += [f"{count(len(rows), 'open change')}:", *columns(rows)]
    data = {**report.data, "changes": listed}
    if at_head and (others := _open_on_other_branches(context.repo, unfinished(project.snapshot))):
        rows = [(f"change {s.name}", f"on {s.branch}: {standing(s)}") for s in others]
        lines += [f"{count(len(rows), 'change')} open on other branches:", *columns(rows)]
        data["changes_elsewhere"] = [state_json(state) for state in others]
    return replace(report, lines=lines, data=data, next=next)


def _open_on_other_branches(repo: Repository, here: Sequence[str]) -> list[ChangeState]:
    others = (other for other in open_elsewhere(repo) if other.name not in here)
    return [state_in(other.snapshot, other.name) for other in others]
