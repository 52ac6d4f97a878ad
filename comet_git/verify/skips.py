"""Count the tests that a check's output reports as skipped."""

import re

from comet_git.verify.excerpts import plain_lines

_TOTAL = re.compile(
    # pytest, Jest, Vitest, Mocha, AVA, Jasmine, RSpec, Minitest and cargo test
    r"(?:^|[,:;|=]) *(\d+) (?:tests? )?(?:skipped|skips?|pending|ignored)"
    r"(?: *$|[,;]| in | \|| +\(| specs?$)"
    # unittest, Maven, .NET, PHPUnit, node:test, tape and node-tap
    r"|(?:[,(] *skipped[=:]|^[#\u2139] skip(?:ped)?|, skip:) *(\d+)",
    re.IGNORECASE,
)
_PYTEST_PROGRESS = re.compile(r"(?:^| )([.sxXFE]+) +\[ *\d+%\]$")
# A line of `go test -v`, or a script's own words. A passed test's title may have any word.
_MENTION = re.compile(r"(?!\s*(?:ok |[✓✔#]|=== |--- PASS)).*\bskip(?:ped|ping|s)?\b", re.IGNORECASE)


def skipped_in(output: str) -> int:
    """Return the runners' totals or their marks for single tests; else the lines on a skip."""
    total = marks = mentions = 0
    for line in (line[:1000] for line in plain_lines(output)):
        if found := _TOTAL.search(line):
            total += int(found[1] or found[2])
        elif found := _PYTEST_PROGRESS.search(line):
            marks += found[1].count("s")
        elif "# SKIP" in line:
            marks += 1
        elif _MENTION.match(line):
            mentions += 1
    return max(total, marks) or mentions
