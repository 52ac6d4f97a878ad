"""Choose the lines of a failed command's output that show the failure."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

CUT = "[...]"
MOST_LINES, END_LINES = 30, 6
LINE_LENGTH = 200

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# A frame of a stack: Node's and Java's, the bare ones in node:test's TAP, and Rust's numbered ones.
_FRAME = re.compile(r"\s+(?:at \S.*[\d)](?: \{)?$|\S.* \(\S+:\d+:\d+\)$|\d+: \S*(?:::|__)\S)")
_OTHERS_CODE = re.compile(r"node_modules|node:|/rustc/|^\s+\d+: ")
_OWN_FRAMES = 2
_ANY = r"(?#no end of its own)$^"


class _Form(NamedTuple):
    """How a test runner prints a failure."""

    start: str
    end: str = _ANY
    """The first line that is no part of it, unless another failure starts before."""
    cause: str | None = None
    """The lines to keep of one that is too long. Without any, its start and its end are kept."""
    opening: str | None = None
    """A line before `start`, from which on the test's own messages come."""


_RUNNERS = (
    # pytest
    _Form(r"_+ [^_ ].* _+$", r"={3,} |-{3,} Captured ", cause=r"[>E] |\S+:\d+: "),
    # unittest
    _Form(r"(?:FAIL|ERROR): \S+ \(", r"={20,}$|Ran \d+ tests? in "),
    # Jest
    _Form(r"\s+● (?!Console$)", r"Test Suites: |(?:PASS|FAIL) "),
    # Vitest
    _Form(r" FAIL  \S|⎯+ (?:Unhandled|Uncaught) (?:Error|Rejection|Exception) ", r"⎯{5,}"),
    # TAP, as of tape and node:test
    _Form(r"\s*not ok\b(?!.*# (?i:TODO|SKIP))", r"\s*(?:\.\.\.$|ok\b)"),
    # node:test's own reporter. Newer versions give the cause only in the list at the end.
    _Form(r"✖ failing tests:$"),
    # Mocha
    _Form(r"\s+\d+ failing$", r"\s+2\) "),
    # cargo test
    _Form(r"---- .+ stdout ----$", r"failures:$"),
    # go test
    _Form(r"--- FAIL: ", r"(?:FAIL|ok)\b|=== |--- ", opening=r"=== RUN +[^/\s]+$"),
)
# For any other program, and for a runner that died.
_CRASHES = (
    _Form(r"Traceback \(most recent call last\):$"),
    _Form(r"(?:\S+ )?[\w.]*(?:Error|Exception)(?: \[\w+\])?: |panic: |thread .* panicked at "),
    _Form(r"(?i:error)(?:\[\w+\])?: |\S+[:(]\d+[:,)][\d:) -]* (?i:fatal )?(?i:error)\b"),
    _Form(r"\S+\.\w+:\d+:(?:\d+:)? (?!\w*(?i:warning|note))"),
)


def excerpt(output: str, room: int, blank: Callable[[str], str] = str) -> str:
    """Return the first failure and the end of the output, in at most `room` bytes.

    `blank` takes secrets out. It gets whole lines, since it would not recognize a part of a secret.
    """
    lines = plain_lines(output)
    if len(lines) > MOST_LINES:
        lines = _without_frames(lines)
    failure: list[str] = []
    if len(lines) > MOST_LINES or _size(lines) > room:
        failure, lines = _split(lines)
    end = _fitting(_shown(lines, blank)[::-1], room // 3 if failure else room)[::-1]
    if not failure:
        return "\n".join(end)
    start = _shown(failure, blank)
    return "\n".join([*_fitting(start, room - _size(end)), *end])


def plain_lines(output: str) -> list[str]:
    """Return the lines that are not blank, as a terminal would leave them."""
    lines = []
    for line in _ESCAPE.sub("", output).split("\n"):
        if shown := line.rstrip().rpartition("\r")[2]:
            lines.append(shown)
    return lines


def _without_frames(lines: Sequence[str]) -> list[str]:
    """Keep of each stack only the first frames in the project's own code."""
    kept, own_frames = [], 0
    for line in lines:
        if not _FRAME.match(line[:1000]):
            kept.append(line)
            own_frames = 0
        elif own_frames < _OWN_FRAMES and not _OTHERS_CODE.search(line):
            kept.append(line)
            own_frames += 1
    return kept


def _split(lines: list[str]) -> tuple[list[str], list[str]]:
    """Return the first failure, if one is recognized, and the last lines after it."""
    found = _first(lines, _RUNNERS)
    for form in _CRASHES:
        found = found or _first(lines, [form])
    if not found:
        return [], _last(lines, MOST_LINES)
    start, form = found
    # Vitest lists all the tests that failed alike, and only then their error.
    while form in _RUNNERS and start + 1 < len(lines) and re.match(form.start, lines[start + 1]):
        start += 1
    ends = re.compile(f"{form.end}|{form.start}" if form in _RUNNERS else form.end)
    stop = next((n for n in range(start + 1, len(lines)) if ends.match(lines[n])), len(lines))
    if form.opening:
        opened = [n for n in range(start) if re.match(form.opening, lines[n])]
        start = opened[-1] if opened else start
    if form.start.startswith("Traceback"):
        # Its message is the first line that is not indented.
        stop = next((n + 1 for n in range(start + 1, stop) if lines[n][0] != " "), stop)
    elif form.end == _ANY:
        stop = min(stop, start + MOST_LINES - END_LINES)
    return _shortened(lines[start:stop], form), _last(lines[stop:], END_LINES)


def _first(lines: Sequence[str], forms: Sequence[_Form]) -> tuple[int, _Form] | None:
    starts = re.compile("|".join(f"({form.start})" for form in forms))
    for number, line in enumerate(lines):
        if found := starts.match(line[:1000]):
            assert found.lastindex
            return number, forms[found.lastindex - 1]
    return None


def _last(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [CUT, *lines[-most:]]


def _shortened(failure: list[str], form: _Form) -> list[str]:
    most = MOST_LINES - END_LINES
    if len(failure) > most // 2 and form.cause:
        causes = [line for line in failure[1:] if re.match(form.cause, line)]
        failure = [failure[0], *causes] if causes else failure
    if len(failure) <= most:
        return failure
    return [*failure[: most // 2], *_last(failure[most // 2 :], most // 2)]


def _shown(lines: Sequence[str], blank: Callable[[str], str]) -> list[str]:
    shown = []
    for line in blank("\n".join(line[: 40 * LINE_LENGTH] for line in lines)).splitlines():
        shown.append(line if len(line) <= LINE_LENGTH else f"{line[:LINE_LENGTH]}...")
    return shown


def _size(lines: Sequence[str]) -> int:
    return sum(len(line.encode(errors="replace")) + 1 for line in lines)


def _fitting(lines: Sequence[str], room: int) -> list[str]:
    """Return the lines, with a cut in their middle if they need more than `room` bytes."""
    kept = list(lines)
    if _size(kept) <= room:
        return kept
    while kept and _size([*kept, CUT]) > room:
        del kept[len(kept) // 2]
    middle = (len(kept) + 1) // 2
    return [*kept[:middle], CUT, *kept[middle:]]
