"""What a made-up value keeps of a variable, and which variables runs with such values point to."""

import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

_SCHEME = r"((?:jdbc:)?[a-z][a-z\d+.-]{0,30})://"
_KINDS = {
    "switch": r"((?i:true|false|yes|no|on|off)|[01])",
    "login": rf"{_SCHEME}[^/]*@.*",
    "url": rf"{_SCHEME}[^/].*",
    "socket": r"unix://.*",
    "address": r"(?:[a-z][\w.-]*|\d+(?:\.\d+){3}):\d{2,5}",
    "port": r"[1-9]\d{3,4}",
    "number": r"\d+",
    "path": r"/.*",
    # An address in any other form, as in `host=db user=me` or `me@tcp(10.0.0.5:3306)/shop`.
    "host": r"::1|.*(?:localhost|\d+(?:\.\d+){3}|[a-z]:\d{4,5}\b|(?i:host|server)=).*",
}
# Nothing but its variable tells the host `db.example` from the file `app.py`.
_OF_HOST = re.compile(r"(?i).+(?:host(?:name|s)?|servers?)")
LISTENING = ("login", "url", "socket", "address", "port")
"""The kinds whose stand-in leads to a listener."""
_REPEATS = 2


class Shape(NamedTuple):
    """All that a stand-in keeps of a value."""

    kind: str
    kept: str = ""
    """A URL's scheme, or all of a switch such as `1` or `true`."""


class Effect(NamedTuple):
    """That a run with stand-ins failed, skipped fewer tests, or connected to one."""

    suspects: Sequence[str] = ()


Attempt = Callable[[Sequence[str]], Effect | None]
"""Runs a check with stand-ins for these variables."""


class Varies(Exception):
    """The check differs from run to run, so stand-ins can show nothing."""


def shape_of(name: str, value: str) -> Shape:
    shape = Shape("text")
    for kind, form in _KINDS.items():
        if found := re.fullmatch(form, value[:1000]):
            shape = Shape(kind, *found.groups())
            break
    return Shape("host") if shape.kind in ("text", "path") and _OF_HOST.fullmatch(name) else shape


def unheard(shapes: Mapping[str, Shape], *, can_listen: bool) -> list[str]:
    """Return the addresses for which no listener can stand: a host's port, for one, is unknown."""
    kinds = ("host",) if can_listen else ("host", "login", "url", "address")
    return [name for name, shape in shapes.items() if shape.kind in kinds]


def related(names: Sequence[str], to: Mapping[str, Shape]) -> list[str]:
    """Return the names that begin like one of `to`. A service's variables do, and go together."""
    starts = []
    for name, shape in to.items():
        if "_" in name[1:]:
            starts.append(name[: name.index("_", 1) + 1])
        elif shape.kind in ("host", *LISTENING):
            starts.append(name[:2])  # As `PGHOST` and `PGUSER`.
    return [name for name in names if name in to or name.startswith(tuple(starts))]


def causes(names: Sequence[str], attempt: Attempt) -> list[str]:
    """Return the names that have an effect, alone or together. The others have none.

    An effect that does not repeat is put down to a flaky test.
    """

    def repeats(given: Sequence[str]) -> bool:
        return all(attempt(given) for _ in range(_REPEATS))

    found: list[str] = []
    while (rest := [name for name in names if name not in found]) and (effect := attempt(rest)):
        if not found and repeats(()):
            raise Varies
        # A suspect is quicker to confirm than to find by bisection.
        suspects = effect.suspects if effect.suspects and attempt(effect.suspects) else rest
        if not repeats(suspects):
            if suspects is rest:
                break
            continue
        group = _least(suspects, attempt) if suspects[1:] else suspects
        if suspects[1:] and not repeats(group):
            raise Varies
        found += group
    return found


def _least(names: Sequence[str], attempt: Attempt) -> list[str]:
    """Of names that have an effect, return some that have it too, and of which none is spare."""
    group: list[str] = []
    while names:
        starts = [[*names[:end], *group] for end in range(1, len(names))]
        last = bisect_left(starts, True, key=lambda given: attempt(given) is not None)
        names, group = names[:last], [names[last], *group]
        if attempt(group):
            return group
    raise Varies
