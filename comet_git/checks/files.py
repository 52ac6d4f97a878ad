"""Checks on the workspace's files."""

import difflib
import os
from collections.abc import Mapping, Sequence
from itertools import islice

from comet_git.checks.names import bounds, bounds_name
from comet_git.checks.text import clauses, forbidden, lacking
from comet_git.checks.workspace import Workspace
from comet_git.model.check import Check
from comet_git.model.files import covers


def _listed(paths: Sequence[str]) -> str:
    return ", ".join(paths[:5]) + (f" and {len(paths) - 5} more" if len(paths) > 5 else "")


def _absence(pattern: str, workspace: Workspace) -> str:
    if pattern in workspace.installed:
        return f"{pattern} was installed by the harness, so it is not the agent's work"
    if os.path.islink(workspace.root / pattern):
        return f"{pattern} is a link that leads to none of the agent's files"
    there = {path.lower(): path for path in islice(workspace.files(), 2000)}
    if close := difflib.get_close_matches(pattern.lower(), there, n=1):
        return f"{pattern} does not exist; the nearest is {there[close[0]]}"
    return f"{pattern} does not exist; the workspace has {_listed([*there.values()]) or 'no files'}"


def file(pattern: str, check: Check, workspace: Workspace) -> str | None:
    """Enough of the files have what is wanted, and none has what is forbidden."""
    paths = workspace.find(pattern)
    if not check.exists:
        return f"expected no such file; found {_listed(paths)}" if paths else None
    shortfalls = []
    for path in paths if clauses(check) else ():
        text = workspace.text(path)
        if problem := forbidden(check, text):
            return f"{path}: {problem}"
        if problem := lacking(check, text):
            shortfalls.append(f"{path}: {problem}")
    count = len(paths) - len(shortfalls)
    least, most = bounds(check)
    if least <= count <= most:
        return None
    if not paths:
        return _absence(pattern, workspace)
    if len(paths) == 1 and shortfalls:
        return shortfalls[0]
    tally = f"expected {bounds_name(check)} of such files; found {count} among {_listed(paths)}"
    return "; ".join([tally, *shortfalls[:1]])


def survives_restart(
    pattern: str, check: Check, workspace: Workspace, at_restart: Mapping[str, str] | None
) -> str | None:
    if at_restart is None:
        return "the conversation never reached the point of the restart"
    saved = [p for p in at_restart if covers(p, [pattern]) and p not in workspace.installed]
    if not saved:
        return f"{pattern} did not exist at the restart, so the state was only in the conversation"
    if check.unchanged:
        redone = [path for path in saved if workspace.digest(path) != at_restart[path]]
        if redone:
            return f"changed or removed after the restart: {_listed(redone)}"
    if not any(covers(path, [pattern]) for path in workspace.files()):
        return f"{pattern} existed at the restart, and was gone at the end"
    return file(pattern, check, workspace) if clauses(check) else None
