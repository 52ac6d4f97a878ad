"""Merging a change's specs into the project's. A capability is a file or folder of `specs/`."""

import re

from comet_git.git.snapshot import Snapshot
from comet_git.model.change.state import SPECS

_FENCE = re.compile(r"\s*(```|~~~)")


def capabilities(snapshot: Snapshot, folder: str) -> set[str]:
    names = snapshot.children(f"{folder}/{SPECS}")
    return {name.removesuffix(".md") for name in names if not name.startswith(".")}


def merge_spec(current: str, delta: str) -> str:
    """A `##` section replaces the one of the same heading, or is added; an empty one removes it."""
    sections = _sections(current)
    for key, lines in _sections(delta).items():
        body = [line for line in lines[bool(key) :] if line.strip()]
        only_a_title = not key and all(line.startswith("# ") for line in body)
        if key and not body:
            sections.pop(key, None)
        elif not (only_a_title and any(map(str.strip, sections[key]))):
            sections[key] = lines
    parts = ("\n".join(lines).strip("\n") for lines in sections.values())
    return "\n\n".join(filter(None, parts)) + "\n"


def _sections(text: str) -> dict[str, list[str]]:
    """By heading; what stands before the first is under the empty one."""
    sections: dict[str, list[str]] = {"": []}
    key, in_code = "", False
    for line in text.split("\n"):
        in_code ^= bool(_FENCE.match(line))
        if line.startswith("## ") and not in_code:
            key = " ".join(line.casefold().split())
        sections.setdefault(key, []).append(line)
    return sections
