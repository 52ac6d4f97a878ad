#!/usr/bin/env python3
"""A hook on file writes: code changes only in the build phase. Exit 2 blocks the write."""

import json
import os
import re
import sys
from pathlib import Path

sys.dont_write_bytecode = True

from phase import CHANGES, LOG, open_change, phase_of  # noqa: E402


def targets(tool_input):
    """A file tool names one path; Codex sends a patch, which may name several."""
    if path := tool_input.get("file_path") or tool_input.get("notebook_path"):
        return [path]
    header = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$"
    return re.findall(header, str(tool_input.get("command", "")))


def objection(path):
    if not path.is_relative_to(Path.cwd()):
        return None
    if path.is_relative_to(CHANGES.resolve()):
        return f"Only phase.py writes {LOG}." if path.name == LOG else None
    change = open_change()
    if change is None or phase_of(change) != "build":
        return f"{path.name} may change only in the build phase; run phase.py status."
    return None


def main():
    call = json.load(sys.stdin)
    os.chdir(os.environ.get("CLAUDE_PROJECT_DIR") or call.get("cwd") or ".")
    for target in targets(call.get("tool_input", {})):
        if reason := objection(Path(target).resolve()):
            print(reason, file=sys.stderr)
            sys.exit(2)


if __name__ == "__main__":
    main()
