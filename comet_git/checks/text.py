"""Matching an author's expectations against an agent's text."""

import json

import regex

from comet_git.model.check import TextMatch

PATTERN_SECONDS = 10


class Unjudgeable(Exception):
    """The agent's work defeated a check that had started, which counts against the work."""


def search(pattern: str, text: str) -> "regex.Match[str] | None":
    """`^` and `$` match at each line. Unlike `re`, this gives up on runaway backtracking."""
    try:
        return regex.search(pattern, text, regex.MULTILINE, timeout=PATTERN_SECONDS)
    except (TimeoutError, MemoryError) as error:
        raise Unjudgeable(
            f"/{pattern}/ found no answer in {PATTERN_SECONDS} s; simplify its nested repeats"
        ) from error


def quote(text: str, limit: int = 160) -> str:
    """One line, with control characters escaped."""
    return json.dumps(text[:limit], ensure_ascii=False) + ("..." if len(text) > limit else "")


def _line_at(text: str, offset: int) -> str:
    start = max(text.rfind("\n", 0, offset) + 1, offset - 60)
    number = text.count("\n", 0, offset) + 1
    line = text[start : start + 200].partition("\n")[0]
    return f"line {number} is {quote(line)}"


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n")


def lacking(match: TextMatch, text: str) -> str | None:
    """The first thing that `text` should have and does not."""
    text = _unix(text)
    found = f"found {quote(text)}" if text.strip() else "found no text"
    for wanted in match.contains:
        if _unix(wanted) not in text:
            return f"expected {quote(wanted)}; {found}"
    for pattern in match.matches:
        if not search(pattern, text):
            return f"expected a match for /{pattern}/; {found}"
    if match.equals is not None and _unix(match.equals).strip() != text.strip():
        return f"expected exactly {quote(match.equals.strip())}; {found}"
    return None


def forbidden(match: TextMatch, text: str) -> str | None:
    """The first thing that `text` has and should not."""
    text = _unix(text)
    for unwanted in match.not_contains:
        if (offset := text.find(_unix(unwanted))) >= 0:
            return f"expected no {quote(unwanted)}; {_line_at(text, offset)}"
    for pattern in match.not_matches:
        if hit := search(pattern, text):
            return f"expected no match for /{pattern}/; {_line_at(text, hit.start())}"
    return None


def clauses(match: TextMatch) -> list[str]:
    """What `match` asks for, in words; empty if it asks nothing."""
    return [
        *(f"contains {quote(text, 60)}" for text in match.contains),
        *(f"lacks {quote(text, 60)}" for text in match.not_contains),
        *(f"matches /{pattern}/" for pattern in match.matches),
        *(f"does not match /{pattern}/" for pattern in match.not_matches),
        *([] if match.equals is None else [f"equals {quote(match.equals.strip(), 60)}"]),
    ]
