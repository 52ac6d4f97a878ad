"""Matching a tool call by the names that any agent program gives such a tool and its arguments."""

import json
import re

from comet_git.model.events import Event, EventKind

_SHELL = ("bash", "Bash", "shell", "powershell", "run_shell_command", "command_execution")
_CREATE = ("create", "Write", "write", "write_file")
_EDIT = (
    "edit",
    "Edit",
    "MultiEdit",
    "NotebookEdit",
    "replace",
    "str_replace",
    "str_replace_editor",
)
_BY_KIND = {
    EventKind.COMMAND: _SHELL,
    EventKind.SKILL: ("skill", "Skill", "activate_skill"),
    EventKind.QUESTION: ("ask_user", "AskUserQuestion", "question"),
}
_ALIKE = (
    _CREATE,
    _EDIT,
    ("view", "Read", "read", "read_file", "read_many_files"),
    ("grep", "Grep", "rg", "grep_search", "search_file_content"),
    ("glob", "Glob"),
    ("web_fetch", "WebFetch", "webfetch"),
    ("web_search", "WebSearch", "websearch", "google_web_search"),
    ("task", "Task", "Agent", "spawn_agent", "invoke_agent"),
    ("update_todo", "TodoWrite", "todowrite", "write_todos", "todo_list"),
)
_PATHS = ("path", "file_path", "filePath", "absolute_path", "notebook_path", "dir_path")
_MCP_TOOL = re.compile(r"mcp__(.+?)__(.+)")


def tool_names(event: Event) -> tuple[str, ...]:
    """Return the program's own name for the tool, and those of its like in other programs."""
    own = event.tool
    if own is None:
        return ()
    if mcp := _MCP_TOOL.fullmatch(own):
        return own, f"{mcp[1]}-{mcp[2]}"
    if event.kind is EventKind.WRITE:
        # A patch, or a `command` agent's write, may have made the file or changed it.
        if own == "apply_patch" or (own == "write" and not event.input):
            return own, *_CREATE, *_EDIT
        return own, "apply_patch", *(_CREATE if own in _CREATE else _EDIT)
    alike = _BY_KIND.get(event.kind) or next((names for names in _ALIKE if own in names), ())
    return own, *alike


def argument(event: Event, name: str) -> str | None:
    """Return a call's argument of that name or meaning, if it is text."""
    subject = {"command": EventKind.COMMAND, "skill": EventKind.SKILL}.get(name)
    if event.kind is (EventKind.WRITE if name in _PATHS else subject):
        return event.text
    try:
        given = json.loads(event.input)
    except (ValueError, RecursionError):
        return None
    keys = (name, *_PATHS) if name in _PATHS else (name,)
    values = map(given.get, keys) if isinstance(given, dict) else ()
    return next((value for value in values if isinstance(value, str)), None)
