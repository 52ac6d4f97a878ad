"""`hooks run stop`: whether a coding agent may end its turn. It speaks Claude Code's protocol.

`hooks run prompt` marks the start of that turn.
"""

import contextlib
import json
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from comet_git.change.agent_turns import AgentTurn
from comet_git.change.change import Change
from comet_git.change.lookup import open_here
from comet_git.change.report import brief_lines, change_report
from comet_git.change.transitions import NextAction, next_action
from comet_git.gate import open_context
from comet_git.git.repository import Repository
from comet_git.model.commands import comet
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput, CometError, Paused
from comet_git.output.report import Report, error_report, printable
from comet_git.verify import (
    CHECKOUT_SETTING,
    CheckOptions,
    VariableNeeded,
    flaky_lines,
    verify_worktree,
)

MOST_IN_A_ROW = 3
_ASK_USER = "If only the user can settle this, end your turn with the question for them."


class _Objection(NamedTuple):
    report: Report
    holds_agent: bool
    """If not, only the user is told."""
    heading: str = "the work is not verified"


def run_prompt_hook() -> None:
    """Note the files that a turn starts from. Whatever this printed would go to the model."""
    event = _event()
    if repo := _repository(event):
        AgentTurn(repo, event).begin()


def run_stop_hook() -> None:
    event = _event()
    if (repo := _repository(event)) is None:
        return
    turn = AgentTurn(repo, event)
    if not turn.changed_files:
        turn.end()
        return
    if event.get("permission_mode") == "plan":
        return  # The agent cannot repair now, so these edits count for its next turn.
    objection = _objection(repo, turn)
    if objection is None:
        turn.end()
        return
    report, message = objection.report, str(event.get("last_assistant_message"))
    # A question counts only once the agent has heard the objection: many turns end in one anyway.
    asks = turn.times_blocked and message.rstrip("*_ \n").endswith("?")
    if objection.holds_agent and turn.times_blocked < MOST_IN_A_ROW and not asks:
        turn.block()
        lines = ["The work is not done.", *report.lines, _ASK_USER]
        lines.append(f"next: {report.next or comet('verify', '--worktree')}")
        print(json.dumps({"decision": "block", "reason": printable("\n".join(lines))}))
        return
    turn.end()
    lines = [f"comet: the agent stopped, and {objection.heading}.", *report.lines[:4]]
    if report.next and not objection.holds_agent:
        lines.append(f"next: {report.next}")
    print(json.dumps({"systemMessage": printable("\n".join(lines))}))


def _event() -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if isinstance(event := json.loads(sys.stdin.buffer.read()), dict):
            return event
    raise BadInput("usage", "this hook takes the agent's JSON event on standard input")


def _repository(event: dict[str, Any]) -> Repository | None:
    """Return the repository with a config: at the agent's folder, or else the project's.

    The agent may have gone into a linked work tree, or out of the project. One that works in a
    checkout of ours gets none.
    """
    for folder in filter(None, (event.get("cwd") or ".", os.environ.get("CLAUDE_PROJECT_DIR"))):
        with contextlib.suppress(CometError):
            repo = Repository(Path(folder).absolute())
            if (repo.root / CONFIG_PATH).exists():
                return None if repo.setting(CHECKOUT_SETTING) else repo
    return None


def _objection(repo: Repository, turn: AgentTurn) -> _Objection | None:
    holds_agent = turn.changed_code
    try:
        context, head = open_context(repo, fetch=False), repo.commit_at("HEAD")
        if head and (name := open_here(repo)):
            change = Change(context, name)
            change.read()
            if change.shown.pause:
                holds_agent = False  # A pause is there to stop the agent, whatever fails.
            elif next_action(change.shown) in (NextAction.BUILD, NextAction.VERIFY):
                heading = f"comet: the change {name} is not verified"
                return _Objection(change_report(change, [heading, *brief_lines(change)]), True)
        report = verify_worktree(context, CheckOptions(notes=False))
    except (Paused, VariableNeeded) as error:
        return _Objection(error_report(error), False)
    except CometError as error:
        return _Objection(error_report(error), True)
    if report.error:
        return _Objection(report, holds_agent)
    if lines := flaky_lines(report):
        return _Objection(Report(lines), False, "a check is flaky")
    return None
