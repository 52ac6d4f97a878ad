"""A tool call as every format wants it: a name, and an object of arguments."""

import json
from typing import Any

from comet_git.model.events import Event, EventKind

_ARGUMENT = {
    EventKind.SKILL: "name",
    EventKind.COMMAND: "command",
    EventKind.WRITE: "path",
    EventKind.QUESTION: "question",
}


def tool_name(event: Event) -> str:
    return event.tool or event.kind.value


def arguments(event: Event) -> dict[str, Any]:
    """Return a tool call's arguments as an object.

    They are the program's own where those are an object that strict JSON can carry.
    """
    try:
        text = json.dumps(json.loads(event.input), ensure_ascii=False, allow_nan=False)
        given = json.loads(text.encode(errors="replace"))
    except (ValueError, RecursionError):
        given = event.input
    if given and isinstance(given, dict):
        return given
    named = {_ARGUMENT[event.kind]: event.text} if event.kind in _ARGUMENT else {}
    return {**named, "input": given} if given else named
