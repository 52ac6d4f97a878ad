"""One function for each command on a change. Each returns the report to print."""

import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import yaml
from msgspec.structs import replace

from comet_git.change import steps
from comet_git.change.archive import archive
from comet_git.change.brief import Item
from comet_git.change.building import Unattended
from comet_git.change.change import Change
from comet_git.change.handoff import blank_handoff, read_handoff
from comet_git.change.local_state import holding_work_tree
from comet_git.change.lookup import find_change, open_here
from comet_git.change.report import (
    archive_report,
    brief_lines,
    change_report,
    confirm_report,
    run_report,
    uncommitted_note,
    verify_report,
    without_loop_files,
)
from comet_git.change.spending import Budget
from comet_git.change.state import QUESTIONS, Handoff
from comet_git.change.steps import NewChange
from comet_git.change.transcript_report import changes_with_turns, turns_report
from comet_git.change.transitions import needs_new_approach
from comet_git.change.verifier_messages import Request, require_reply_form, without_nulls
from comet_git.change.verifying import ExecutionError, Verifying
from comet_git.gate import GateContext, open_context
from comet_git.git.committing import StoppedCommit
from comet_git.git.repository import Repository
from comet_git.git.store import write_atomically
from comet_git.git.worktree import checkout_note
from comet_git.hooks.install import with_gate_warning
from comet_git.model.codec import encode
from comet_git.model.commands import Command, comet, shell
from comet_git.model.errors import BadInput, CometError, Rejected
from comet_git.model.verdict import Status
from comet_git.model.wording import short, some
from comet_git.output.report import Report, tell
from comet_git.project.documents import MAX_DOCUMENT_BYTES, check_size, read_json
from comet_git.project.worktree import uncommitted_work
from comet_git.verify import Checking, CheckOptions, failed_report, record_lines, with_notes

Review = Callable[[Sequence[Item], bool], Handoff]
"""Asks the user for a handoff, given the items and whether a new approach is needed."""
Ask = Callable[[str], str]
"""Puts a question to the user, and returns the answer, which may be empty."""

_HANDOFF_ERRORS = ("invalid_file", "handoff_incomplete", "same_approach")


def new_change(new: NewChange) -> Report:
    text = None
    if new.brief_file:
        text = _read_input(Path(new.brief_file), comet("change", "new", "-h"))
        check_size(len(text), new.brief_file)
    repo = open_repository()
    steps.create(repo, new, text)
    change = _open(new.name, repo)
    change.read()
    notes = []
    if change.context.default.ref == repo.branch():
        notes = [f"note: {change.branch} cannot be pushed until this is archived or cancelled"]
    return change_report(change, notes)


def show_next(name: str | None) -> Report:
    change = _open(name)
    change.read()
    return _answer(change, lambda: brief_lines(change))


def confirm_change(name: str | None) -> Report:
    change = _open(name)

    def work() -> Report:
        steps.confirm(change)
        return confirm_report(change)

    return _answer(change, work)


def submit_change(name: str | None, file: Path | None, review: Review) -> Report:
    """Submit HEAD with the handoff in `file`, or else with the one that `review` asks for."""
    change = _open(name)
    draft = change.repo.state_dir / "handoffs" / f"{change.name}.yaml"

    def work() -> list[str]:
        try:
            if file:
                steps.submit(change, read_handoff(_read_input(file), str(file)))
            else:
                steps.submit(change, _ask_for_handoff(change, draft, review))
        except CometError as error:
            if file and file.is_file() and error.code in _HANDOFF_ERRORS:
                error.next = change.command("submit", "--handoff", str(file))
            raise
        draft.unlink(missing_ok=True)
        return uncommitted_note(change, file)

    return _answer(change, work)


def _ask_for_handoff(change: Change, draft: Path, review: Review) -> Handoff:
    with change.editing():
        steps.require_submittable(change)
    items = change.brief().items
    if sys.stdin.isatty():
        return review(items, needs_new_approach(change.state))
    if not draft.exists():
        write_atomically(draft, yaml.safe_dump(blank_handoff(items), sort_keys=False).encode())
    message = f"there is no terminal to ask at; review your work in {draft}"
    raise BadInput("no_handoff", message, change.command("submit", "--handoff", str(draft)))


def run_change(name: str | None, *, max_cost: float | None, with_hook: bool) -> Report:
    change, budget = _open(name), Budget(max_cost)
    options = ["--max-cost", f"{max_cost:g}"] if max_cost else []
    again = change.command("run", *options, *([] if with_hook else ["--no-verify"]))
    report = _answer(change, Unattended(change, budget, again, with_hook=with_hook).run)
    return run_report(report, budget, again)


def show_turns(name: str | None, number: int | None) -> Report:
    """Show the turns of the named change, or the open one, or else the last that had any."""
    repo = open_repository()
    change = _open(name or open_here(repo) or next(iter(changes_with_turns(repo)), None), repo)
    change.read()
    return turns_report(change, number)


def verify_change(
    context: GateContext,
    name: str | None,
    said: Sequence[str],
    *,
    request: bool,
    response: Path | None,
    options: CheckOptions,
) -> Report:
    """Verify a change. A request for an outside Verifier is returned as the data's `request`.

    `said` are the notes on uncommitted files.
    """
    change = Change(context, find_change(context.repo, name))
    verifying = Verifying(change, options)

    def work() -> Report:
        asked = report = None
        if response:
            asked = _respond(verifying, response)
        elif request:
            asked = verifying.request()
        else:
            report = _verify_or_only_check(verifying)
        if asked:
            report = change_report(change)
            return replace(report, data={**report.data, "request": asked})
        if not (report or response or verifying.checking):
            report = _check_again(context, verifying)
        report = report or verify_report(change, context.judge_push_of_head())
        return with_gate_warning(with_notes(report, (), said), change.repo)

    return _answer(change, work)


def _respond(verifying: Verifying, file: Path) -> Request | None:
    name = verifying.change.name
    try:
        # A malformed file costs no attempt: the request stays open.
        document = without_nulls(read_json(_read_input(file), str(file)))
        require_reply_form(document, str(file))
        return verifying.respond(document)
    except ExecutionError as error:
        error.next = comet("verify", name, "--request")
        raise
    except BadInput as error:
        if error.code == "invalid_file" and file.is_file():
            error.next = comet("verify", name, "--response", str(file))
        raise


def _verify_or_only_check(verifying: Verifying) -> Report | None:
    """Run the Verifier. For a change not yet submitted, run the checks and return their report."""
    change = verifying.change
    try:
        verifying.with_own_verifier()
    except Rejected as error:
        if error.code != "wrong_phase" or change.state.closed:
            raise
        checking = Checking(change.gate, options=verifying.options)
        record = checking.of_commit()
        lines = record_lines(change.repo, record) if record else ()
        return with_notes(change_report(change, lines, error), checking.notes)
    return None


def _check_again(context: GateContext, verifying: Verifying) -> Report:
    """Report on a change whose Verifier's pass still holds. That of a check may not."""
    change = verifying.change
    checking = Checking(
        change.gate, options=verifying.options, known=[Status.PASSED], only_elsewhere=True
    )
    if (record := checking.of_commit()) and record.is_failure:
        report = change_report(change, record_lines(change.repo, record))
        data = {**report.data, "verification": encode(record)}
        report = failed_report(replace(report, data=data, next=checking.next_after(record)), record)
    else:
        report = verify_report(
            change, context.judge_push_of_head(), record.checks if record else ()
        )
    return with_notes(report, checking.notes)


def accept_change(name: str | None) -> Report:
    change = _open(name)
    return _answer(change, lambda: steps.accept(change))


def resume_change(
    name: str | None, *, here: bool, rebuild: bool, answer: str | None, ask: Ask
) -> Report:
    repo = open_repository()
    if rebuild and (operation := steps.rebuild(repo, find_change(repo, name))):
        said = f"The state is restored and staged; the {operation} is yours to finish."
        return Report([said], {"change": None}, shell(f"git {operation} --continue"))
    change = _open(name, repo)
    if rebuild and not here:
        change.read()
        return change_report(change, ["The state is restored from its last sound version."])
    if answer == "-" and sys.stdin.isatty():
        change.read()
        answer = ask(change.shown.pause.reason if change.shown.pause else "")
    elif answer == "-":
        answer = _read_input(Path(answer)).decode(errors="replace")
    elif answer is None and not here and sys.stdin.isatty() and sys.stderr.isatty():
        change.read()
        if change.shown.pause and change.shown.waits_for(*QUESTIONS):
            answer = ask(change.shown.pause.reason).strip() or None
    return _answer(change, lambda: steps.resume(change, here=here, answer=answer))


def archive_change(name: str | None) -> Report:
    return _close(name, "archived", lambda change: archive_report(change, archive(change)))


def cancel_change(name: str | None) -> Report:
    return _close(name, "cancelled", steps.cancel)


def _close(name: str | None, event: str, step: Callable[[Change], Report | None]) -> Report:
    """Run a step that closes a change.

    If a killed run had already closed it, report on that change, though it is no longer open.
    """
    repo = Repository()
    closed = _closed_by(finish_stopped(repo), event)
    change = _open(name or closed, repo)
    if change.name == closed:
        return _answer(change, change.read)
    return _answer(change, lambda: step(change))


def left_out_notes(repo: Repository) -> list[str]:
    """Return the note that `verify` gives if there are uncommitted files."""
    head = repo.resolve("HEAD")
    left = without_loop_files(repo, uncommitted_work(repo))
    if not left:
        return []
    return [
        f"this judges HEAD, {short(head)}; add --worktree to check the files as they are. "
        f"Not committed, so left out: {some(left)}"
    ]


def _open(name: str | None, repo: Repository | None = None) -> Change:
    repo = repo or open_repository()
    return Change(open_context(repo, fetch=False), find_change(repo, name))


def _answer(change: Change, work: Callable[[], Report | Sequence[str] | None]) -> Report:
    """Run `work`, and return the change's state with its result or its error."""
    try:
        result = work()
        return result if isinstance(result, Report) else change_report(change, result or ())
    except CometError as error:
        if not change.is_read:
            # If reading is what failed, this raises, and that error is the only output.
            change.read()
        return change_report(change, error=error)


def _read_input(path: Path, next: Command | None = None) -> bytes:
    """Return the content of a file, or of standard input for `-`."""
    if str(path) == "-":
        return sys.stdin.buffer.read(MAX_DOCUMENT_BYTES + 1)
    if not path.exists():
        raise BadInput("usage", f"{path} does not exist", next)
    with path.open("rb") as file:
        return file.read(MAX_DOCUMENT_BYTES + 1)


def open_repository() -> Repository:
    repo = Repository()
    finish_stopped(repo)
    return repo


def finish_stopped(repo: Repository) -> StoppedCommit | None:
    """Finish the commit of a command that was killed, and tell the user of it."""
    if not checkout_note(repo).exists():
        return None
    with holding_work_tree(repo) as stopped:
        if stopped:
            made = f'a command was stopped after it committed "{stopped.subject}"'
            if stopped.taken_back:
                tell(f"note: {made}, and a later commit took that back")
            else:
                tell(f"note: {made}; the index and work tree now have that commit")
        return stopped


def _closed_by(stopped: StoppedCommit | None, event: str) -> str | None:
    """Return the name of the change for which a killed command had committed this event."""
    if not stopped or stopped.taken_back:
        return None
    found = re.fullmatch(rf"Change (.+): {event}", stopped.subject)
    return found[1] if found else None
