import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from comet_git.cli.changes import (
    INPUT_FILE,
    answer,
    name_argument,
    open_repository,
    progress,
    read_input,
)
from comet_git.cli.options import finish, json_option, offline_option
from comet_git.gate.context import judge_push_of_head, open_context
from comet_git.loop.change import Change
from comet_git.loop.checking import check_commit
from comet_git.loop.executions import ExecutionError
from comet_git.loop.lookup import find_change, open_here, snapshot_at
from comet_git.loop.reply import without_nulls
from comet_git.loop.verifying import Verifying
from comet_git.model.commands import comet
from comet_git.model.errors import BadInput, Rejected
from comet_git.project.documents import read_json, validate
from comet_git.reports.change import change_report, checks_report, record_lines, verify_report
from comet_git.reports.gate_off import with_gate_warning
from comet_git.reports.report import Report, emit
from comet_git.reports.verification import verification_markdown


@click.command()
@name_argument
@click.option("--request", is_flag=True, help="Print the request, for a Verifier of your own.")
@click.option("--response", type=INPUT_FILE, help="Take that Verifier's reply.")
@click.option("--fresh", is_flag=True, help="Reuse no check's result.")
@offline_option
@json_option
def command(
    name: str | None,
    request: bool,
    response: Path | None,
    fresh: bool,
    offline: bool,
    as_json: bool,
) -> None:
    """Run the checks and, for a change, the Verifier; then say what a push of HEAD would meet.

    NAME is the branch's open change by default, and may be an archived one.
    """
    if request and response:
        raise click.UsageError("give --request or --response, not both")
    repo = open_repository()
    head = repo.resolve("HEAD")
    context = open_context(repo, fetch=not offline)
    if not (name or request or response or open_here(repo, snapshot_at(repo, head))):
        record = check_commit(context.at(head), progress, fresh=fresh)
        report = checks_report(repo, record, judge_push_of_head(context))
        finish(with_gate_warning(report, repo), as_json)
    change = Change(context, find_change(repo, name), verification_markdown)
    verifying = Verifying(change, progress, fresh=fresh)

    def work() -> Report:
        asked = None
        if response:
            try:
                asked = verifying.respond(_reply(response))
            except ExecutionError as error:
                error.next = comet("verify", change.name, "--request")
                raise
            except BadInput as error:
                if error.code == "invalid_file" and response.is_file():
                    error.next = comet("verify", change.name, "--response", str(response))
                raise
        elif request:
            asked = verifying.request()
        elif unready := _verify(verifying, fresh):
            return with_gate_warning(unready, repo)
        if asked:
            return _hand_over(change, asked, as_json)
        return with_gate_warning(verify_report(change, judge_push_of_head(context)), repo)

    answer(change, as_json, work)


def _verify(verifying: Verifying, fresh: bool) -> Report | None:
    """Before a change is submitted, its Builder still gets the checks' results."""
    change = verifying.change
    try:
        verifying.with_own_verifier()
    except Rejected as error:
        if error.code != "wrong_phase" or change.state.closed:
            raise
        record = check_commit(change.gate, progress, fresh=fresh)
        return change_report(change, record_lines(change.repo, record) if record else (), error)
    return None


def _reply(file: Path) -> Any:
    """A slip in the file's form costs nothing: the request stays open."""
    document = without_nulls(read_json(read_input(file), str(file)))
    validate(document, str(file), "verifier-reply")
    if not {"results", "request_checks"} & document.keys():
        raise BadInput("invalid_file", f"{file}: it has neither results nor request_checks")
    if document.get("results") and document.get("request_checks"):
        raise BadInput("invalid_file", f"{file}: it has both results and request_checks; keep one")
    return document


def _hand_over(change: Change, request: dict[str, Any], as_json: bool) -> Report:
    report = change_report(change)
    report = replace(report, data={**report.data, "request": request})
    if as_json:
        return report
    # Standard output holds the request alone, so that it can be piped.
    print(json.dumps(request, indent=2), flush=True)
    emit(report, stream=sys.stderr)
    return Report()
