"""Count the tests that a check's output reports as skipped."""

import re

from comet_git.verify.excerpts import plain_lines

_TOTAL = re.compile(
    # pytest, Jest, Vitest, Mocha, AVA, Jasmine, RSpec, Minitest and cargo test
    r"(?:^|[,:;|=]|^ *Tests ) *(\d+) (?:tests? )?(?:skipped|skips?|pending|ignored)"
    r"(?: *$|[,;]| in | \|| +\(| specs?$)"
    # unittest, Maven, .NET, PHPUnit, node:test, tape and node-tap
    r"|(?:[,(] *skipped[=:]|^[#\u2139] skip(?:ped)?|, skip:) *(\d+)",
    re.IGNORECASE,
)
# A runner's line of totals begins with that one, or has others.
_OF_TESTS = re.compile(r"(?i)^\W*(?:\d+ )?(?:skip|pending)|pass|fail|test|^OK\b")
# What counts files, suites or one class is no total of tests.
_OF_OTHERS = re.compile(r"\b(?:\d+|no) files?\b|^ *Test (?:Suites:|Files )|, Time elapsed: ")
_PYTEST_PROGRESS = re.compile(r"(?:^| )([.sxXFE]+) +\[ *\d+%\]$")
_TAP = re.compile(r"# SKIP|^\s*ok\b.*# (?i:skip)")
# A line of `go test -v`, or a script's own words. A passed test's title may have any word.
_MENTION = re.compile(r"(?i)(?!\s*(?:ok |[✓✔#]|=== |--- PASS)).*\bskip(?:ped|ping|s)?\b")


def skipped_in(output: str) -> int:
    """Return the runners' totals or their marks for single tests; else the lines on a skip."""
    total = marks = mentions = 0
    for line in (line[:1000] for line in plain_lines(output)):
        if _OF_OTHERS.search(line):
            continue
        if found := _TOTAL.search(line):
            total += int(found[1] or found[2]) if _OF_TESTS.search(line) else 0
        elif found := _PYTEST_PROGRESS.search(line):
            marks += found[1].count("s")
        elif _TAP.search(line):
            marks += 1
        elif _MENTION.match(line):
            mentions += 1
    return max(total, marks) or mentions
