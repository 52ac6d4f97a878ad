"""A brief's acceptance items: the list under `## Acceptance`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from comet_git.model.change.state import Item
from comet_git.model.errors import BadInput
from comet_git.model.values import immutable

MAX_ITEMS = 200
CONFLICT = re.compile(r"^(<{7}|>{7}) ", re.MULTILINE)

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]*(.*)")
_ACCEPTANCE = re.compile(
    r"[\W\d_]*acceptance(\s+(criteria|items|tests))?([\W_]*|\s*[(:].*|\s+[-\u2013\u2014]\s.*)",
    re.IGNORECASE,
)
_FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})")
_RULE = re.compile(r"\s*([-*_])(\s*\1){2,}\s*")
_BULLET = re.compile(
    r"(\s*)(?:[-*+\u2022\u2013\u2014]|\d{1,4}[.)])(?:\s+|$)(?:\[[ xX]\](?:\s+|$))?"
)
_ID = re.compile(r"[*_`]*[Aa](\d{1,6})[*_`]*(?:\s*[:\uff1a]|[.)](?!\d)|\s+[-\u2013\u2014]\s)[*_]*")
_STRAY = re.compile(r"\s*(\S{0,9}[^\w\s]\s*)?" + _ID.pattern)
_COMMENT = re.compile(r"(`[^`\n]*`)|<!--.*?(?:-->|\Z)", re.DOTALL)


@dataclass
class _Listed:
    line: int
    column: int
    """Where its text starts, and so where an id goes."""
    number: int | None
    words: list[str] = field(default_factory=list)


@immutable
class Brief:
    text: str
    """With an id on every item."""
    items: tuple[Item, ...]
    highest: int


def template(name: str, items: Sequence[str]) -> str:
    listed = "".join(f"- {' '.join(item.split())}\n" for item in items)
    return (
        f"# {name}\n\n<!-- What is wanted, why, and what is out of scope. -->\n\n## Acceptance\n\n"
        + (listed or "<!-- One line for each thing that can be seen to hold: - A1: ... -->\n")
    )


def read_brief(text: str, source: str, highest: int = 0) -> Brief:
    """Items without an id get the numbers after `highest` and after those in use."""
    if CONFLICT.search(text):
        raise BadInput("invalid_brief", f"{source} has unresolved merge conflicts", "git status")
    listed = [each for each in _list(text, source) if each.words or each.number is not None]
    if not listed:
        problem = "no acceptance items; list them under `## Acceptance`, as `- A1: ...`"
        raise BadInput("invalid_brief", f"{source}: {problem}")
    if len(listed) > MAX_ITEMS:
        raise BadInput("invalid_brief", f"{source}: more than {MAX_ITEMS} items; split the change")
    highest = max(highest, *(each.number or 0 for each in listed))
    lines, seen, items = text.split("\n"), dict[int, int](), []
    for each in listed:
        if each.number is None:
            each.number = highest = highest + 1
            line = lines[each.line]
            lines[each.line] = f"{line[: each.column].rstrip()} A{highest}: {line[each.column :]}"
        first = seen.setdefault(each.number, each.line)
        if first != each.line or not each.words:
            problem = f"is already on line {first + 1}" if each.words else "has no text"
            raise BadInput("invalid_brief", f"{source}:{each.line + 1}: A{each.number} {problem}")
        items.append(Item(f"A{each.number}", " ".join(each.words)))
    return Brief("\n".join(lines), tuple(items), highest)


def _section(text: str) -> Iterator[tuple[int, str, bool]]:
    """The number and text of each line under the heading, and whether it is in a code block."""
    visible = _COMMENT.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
    level, fence = 0, ""
    for number, line in enumerate(visible.split("\n")):
        marker, code = _FENCE.match(line), bool(fence)
        if marker and marker[1].startswith(fence):
            fence, code = "" if fence else marker[1], True
        if not code and (heading := _HEADING.fullmatch(line)):
            if _ACCEPTANCE.fullmatch(heading[2]):
                level = min(level or 6, len(heading[1]))
            elif len(heading[1]) <= level and line[heading.end(1) :][:1].isspace():
                level = 0
        if level:
            yield number, line, code


def _list(text: str, source: str) -> list[_Listed]:
    listed: list[_Listed] = []
    indent: int | None = None  # Of the item that is still open.
    after_gap = False
    for number, line, code in _section(text):
        bullet = None if code or _RULE.fullmatch(line) else _BULLET.match(line)
        named = _ID.match(line, bullet.end()) if bullet else None
        depth = len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())
        if bullet and (named or indent is None or depth < indent + 2):
            indent, words = depth, line[(named or bullet).end() :].split()
            listed.append(_Listed(number, bullet.end(), int(named[1]) if named else None, words))
        elif not code and not bullet and _STRAY.match(line) and (after_gap or not depth):
            raise BadInput("invalid_brief", f"{source}:{number + 1}: start an item with `- `")
        elif not line.strip():
            pass
        elif not code and (_HEADING.fullmatch(line) or (after_gap and depth <= (indent or 0))):
            indent = None
        elif indent is not None:
            listed[-1].words += line.split()
        after_gap = not line.strip()
    return listed
