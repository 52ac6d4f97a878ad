"""What the verbs of the acceptance loop share."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import click

from comet_git.cli.options import finish
from comet_git.gate.opening import Opened, open_gate
from comet_git.git.repository import Repository
from comet_git.loop.change import Change
from comet_git.loop.finding import find_change, folder_of, unfinished
from comet_git.loop.state_file import load_state
from comet_git.model.change import STATE
from comet_git.model.errors import BadInput, CometError
from comet_git.model.wording import count
from comet_git.project.documents import MAX_DOCUMENT_BYTES
from comet_git.project.project import Project
from comet_git.reports.change import change_report, next_command, standing, state_json
from comet_git.reports.report import Report, columns, say
from comet_git.reports.verification import verification_markdown

name_argument = click.argument("name", required=False)
INPUT_FILE = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)


def open_change(name: str | None, repo: Repository | None = None) -> Change:
    repo = repo or Repository()
    return Change(open_gate(repo, fetch=False), find_change(repo, name), verification_markdown)


def read_input(path: Path) -> bytes:
    with click.open_file(path, "rb") as file:
        return bytes(file.read(MAX_DOCUMENT_BYTES + 1))


def progress(text: str) -> None:
    say(text, sys.stderr)


def answer(
    change: Change, as_json: bool, work: Callable[[], Report | Sequence[str] | None]
) -> NoReturn:
    """Whatever comes of the work, the answer says where the change stands."""
    try:
        result = work()
        report = result if isinstance(result, Report) else change_report(change, result or ())
    except CometError as error:
        if not change.is_read:
            change.read()  # Where reading is what failed, that error is the whole answer.
        report = change_report(change, error=error)
    finish(report, as_json)


def with_open_changes(report: Report, opened: Opened, project: Project, *, at_head: bool) -> Report:
    """For `status`. At another revision than HEAD, a change is shown as it was written."""
    rows, listed, next = [], [], report.next
    for name in unfinished(project.snapshot):
        try:
            if at_head and not opened.gate.repo.bare:
                change = Change(opened, name, verification_markdown)
                change.read()
                state, next = change.shown, next or next_command(change)
            else:
                path = f"{folder_of(project.snapshot, name)}/{STATE}"
                state = load_state(project.snapshot.read(path), path, name)
        except BadInput as error:
            rows.append((f"change {name}", error.message))
            listed.append({"name": name, "error": {"code": error.code, "message": error.message}})
            next = next or error.next
        else:
            rows.append((f"change {name}", standing(state)))
            listed.append(state_json(state))
    lines = [*report.lines, *[f"{count(len(rows), 'open change')}:"] * bool(rows), *columns(rows)]
    return replace(report, lines=lines, data={**report.data, "changes": listed}, next=next)
