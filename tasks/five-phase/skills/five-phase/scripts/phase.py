#!/usr/bin/env python3
"""Moves the open change to its next phase, if the last one has left its result on disk."""

import argparse
import re
import sys
from pathlib import Path

CHANGES = Path("changes")
ARCHIVE = CHANGES / "archive"
LOG = "phases.log"

# Phase: the phases that lead to it, the file that it needs, and a line that this file must have.
GATES = {
    "design": (("open",), "proposal.md", "## Acceptance"),
    "build": (("design", "verify"), "design.md", "## Recommendation"),
    "verify": (("build",), "proposal.md", "## Acceptance"),
    "archive": (("verify",), "verification.md", "Result: pass"),
}


def open_change():
    return next((log.parent for log in sorted(CHANGES.glob(f"*/{LOG}"))), None)


def phase_of(change):
    return (change / LOG).read_text(encoding="utf-8").splitlines()[-1].partition(":")[0]


def begin(name):
    if change := open_change():
        sys.exit(f"{change} is still open; finish it first.")
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]*", name) or name == ARCHIVE.name:
        sys.exit("Name the change with lower-case letters, digits and hyphens.")
    if (ARCHIVE / name).exists():
        sys.exit(f"{ARCHIVE / name} exists; choose another name.")
    (CHANGES / name).mkdir(parents=True, exist_ok=True)
    (CHANGES / name / LOG).write_text("open\n", encoding="utf-8")


def enter(phase, note):
    change = open_change() or sys.exit("No change is open.")
    sources, name, line = GATES[phase]
    if phase_of(change) not in sources:
        sys.exit(f"{phase} follows {' or '.join(sources)}, but {change} is in {phase_of(change)}.")
    needed = change / name
    if not needed.is_file() or line not in needed.read_text(encoding="utf-8").splitlines():
        sys.exit(f"{phase} needs {needed} with the line '{line}'.")
    if phase == "build":
        # A report on earlier code must not let later code be archived.
        (change / "verification.md").unlink(missing_ok=True)
    with (change / LOG).open("a", encoding="utf-8") as log:
        print(f"{phase}: {' '.join(note.split())}" if note else phase, file=log)
    if phase == "archive":
        ARCHIVE.mkdir(exist_ok=True)
        change.rename(ARCHIVE / change.name)


def status():
    change = open_change()
    if change is None:
        return "No change is open."
    files = ", ".join(sorted(path.name for path in change.iterdir()))
    return f"{change} is in the {phase_of(change)} phase, and holds {files}."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    phases = parser.add_subparsers(dest="phase", required=True)
    phases.add_parser("open").add_argument("name")
    phases.add_parser("build").add_argument("--decision", required=True)
    for name in ("status", "design", "verify", "archive"):
        phases.add_parser(name)
    options = parser.parse_args()
    if options.phase == "open":
        begin(options.name)
    elif options.phase != "status":
        enter(options.phase, getattr(options, "decision", ""))
    print(status())


if __name__ == "__main__":
    main()
