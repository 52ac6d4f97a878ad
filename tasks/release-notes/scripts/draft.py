"""Sorts Conventional Commit subjects into release notes."""

import re
import subprocess
import sys
from pathlib import Path

SUBJECT = re.compile(r"(?P<kind>[a-z]+)(\((?P<scope>[^)]+)\))?(?P<breaking>!)?: *(?P<text>.+)")
HEADINGS = {"feat": "Added", "fix": "Fixed", "perf": "Fixed"}
UNSEEN = {"build", "chore", "ci", "docs", "refactor", "style", "test"}


def git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], capture_output=True, text=True).stdout.strip()


def subjects() -> list[str]:
    if Path("commits.txt").exists():
        return Path("commits.txt").read_text("utf-8-sig").splitlines()
    tag = git("describe", "--tags", "--abbrev=0")
    return git("log", "--reverse", "--format=%s", f"{tag}..HEAD" if tag else "HEAD").splitlines()


def sections() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {"Breaking": [], "Added": [], "Fixed": [], "Other": []}
    for subject in dict.fromkeys(filter(None, map(str.strip, subjects()))):
        parts = SUBJECT.fullmatch(subject)
        if parts is None:
            if not subject.startswith("Merge "):
                found["Other"].append(subject)
        elif parts["breaking"] or parts["kind"] not in UNSEEN:
            heading = "Breaking" if parts["breaking"] else HEADINGS.get(parts["kind"], "Other")
            text = parts["text"][0].upper() + parts["text"][1:]
            found[heading].append(f"**{parts['scope']}:** {text}" if parts["scope"] else text)
    return found


def main() -> None:
    found = sections()
    if "--counts" in sys.argv:
        breaking, added, fixed, _ = map(len, found.values())
        print(f"{breaking} breaking, {added} added, {fixed} fixed")
        return
    print("# Release notes")
    for heading, lines in found.items():
        if lines:
            print(f"\n## {heading}\n", *(f"- {line}" for line in lines), sep="\n")


if __name__ == "__main__":
    main()
