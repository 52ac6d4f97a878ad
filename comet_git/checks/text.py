"""Matching an author's expectations against an agent's text."""

import difflib
import json

import regex

from comet_git.model.check import TextMatch

PATTERN_SECONDS = 10
QUOTED = 160
"""Characters of a text that a message quotes."""
MOST_LINES_COMPARED = 2000
_COMPARISON = regex.compile(
    r'([^";]*?: )?expected ((?:"(?:[^"\\]|\\.)*+"|.)+?); found (.+)', regex.DOTALL
)


class Unjudgeable(Exception):
    """A check started, but the agent's work kept it from finishing. The check fails."""


def search(pattern: str, text: str) -> "regex.Match[str] | None":
    """Return a pattern's first match, with `^` and `$` matching at each line.

    Unlike `re`, this gives up on runaway backtracking.
    """
    try:
        return regex.search(pattern, text, regex.MULTILINE, timeout=PATTERN_SECONDS)
    except (TimeoutError, MemoryError) as error:
        raise Unjudgeable(
            f"/{pattern}/ found no answer in {PATTERN_SECONDS} s; simplify its nested repeats"
        ) from error


def quote(text: str, limit: int = QUOTED) -> str:
    """Return the start of a text in quotes, on one line, with control characters escaped."""
    return json.dumps(text[:limit], ensure_ascii=False) + ("..." if len(text) > limit else "")


def _line_at(text: str, offset: int) -> str:
    start = max(text.rfind("\n", 0, offset) + 1, offset - 60)
    number = text.count("\n", 0, offset) + 1
    line = text[start : start + 200].partition("\n")[0]
    return f"found {quote(line)} at line {number}"


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n")


def _instead_of(wanted: str, text: str) -> str:
    """Quote a short text whole, and of a long one the line that is most like `wanted`."""
    if not text.strip():
        return "no text"
    if len(text) > QUOTED:
        lines = text.split("\n", MOST_LINES_COMPARED)[:MOST_LINES_COMPARED]
        sought = wanted.strip().partition("\n")[0][:QUOTED].lower()
        starts = [line[:QUOTED].lower() for line in lines]
        holding = [start for start in starts if sought and sought in start]
        if close := holding or difflib.get_close_matches(sought, starts, n=1):
            place = starts.index(close[0])
            return f"none; the nearest is line {place + 1}, {quote(lines[place])}"
    return quote(text)


def _difference(wanted: str, text: str) -> str:
    """Describe how two texts differ. Quote long ones from just before the first difference."""
    expected, found = wanted.strip(), text.strip()
    pairs = enumerate(zip(expected, found, strict=False))
    same = next((n for n, (a, b) in pairs if a != b), min(len(expected), len(found)))
    if same < QUOTED // 2 or max(len(expected), len(found)) <= QUOTED:
        return f"expected exactly {quote(expected)}; found {quote(text) if found else 'no text'}"
    start = max(expected.rfind("\n", 0, same) + 1, same - 40)
    line = text.count("\n", 0, len(text) - len(text.lstrip()) + start) + 1
    ours, theirs = (quote(e[start:]) if e[start:] else "the end" for e in (expected, found))
    return f"expected {ours} at line {line}; found {theirs}"


def lacking(match: TextMatch, text: str) -> str | None:
    """Describe the first thing that `text` should have and does not."""
    text = _unix(text)
    for wanted in match.contains:
        if _unix(wanted) not in text:
            return f"expected {quote(wanted)}; found {_instead_of(wanted, text)}"
    for pattern in match.matches:
        if not search(pattern, text):
            return f"expected a match for /{pattern}/; found {_instead_of(pattern, text)}"
    if match.equals is not None and _unix(match.equals).strip() != text.strip():
        return _difference(_unix(match.equals), text)
    return None


def expected_and_found(detail: str) -> tuple[str, str] | None:
    """Split a detail that reads "PLACE: expected ...; found ...", to set the two side by side."""
    if parts := _COMPARISON.fullmatch(detail):
        place = f" in {parts[1].removesuffix(': ')}" if parts[1] else ""
        return parts[2] + place, parts[3]
    return None


def forbidden(match: TextMatch, text: str) -> str | None:
    """Describe the first thing that `text` has and should not."""
    text = _unix(text)
    for unwanted in match.not_contains:
        if (offset := text.find(_unix(unwanted))) >= 0:
            return f"expected no {quote(unwanted)}; {_line_at(text, offset)}"
    for pattern in match.not_matches:
        if hit := search(pattern, text):
            return f"expected no match for /{pattern}/; {_line_at(text, hit.start())}"
    return None


def clauses(match: TextMatch) -> list[str]:
    """Return what `match` asks for, in words; empty if it asks nothing."""
    return [
        *(f"contains {quote(text, 60)}" for text in match.contains),
        *(f"lacks {quote(text, 60)}" for text in match.not_contains),
        *(f"matches /{pattern}/" for pattern in match.matches),
        *(f"does not match /{pattern}/" for pattern in match.not_matches),
        *([] if match.equals is None else [f"equals {quote(match.equals.strip(), 60)}"]),
    ]
