"""Find the Skill that an argument on the command line names."""

import contextlib
import os
import posixpath
import re
from collections.abc import Mapping, Sequence

from comet_git.git.repository import Repository
from comet_git.model.commands import comet
from comet_git.model.config import GuideConfig
from comet_git.model.errors import BadInput
from comet_git.model.files import ROOT, covers
from comet_git.project.skills import skill_name
from comet_git.project.source import Source


def resolve_argument(
    typed: str,
    repo: Repository,
    source: Source,
    skills: Sequence[str],
    guides: Mapping[str, GuideConfig],
) -> str:
    """Return the one of `skills` that `typed` names. Raise `BadInput` for none, or several.

    It may be a path, a unique folder name, or a guide's name or file.
    """
    given = posixpath.normpath(re.sub(r"(?i)(^|/)skill\.md$", "", typed) or ROOT)
    if typed in guides:
        return typed
    if posixpath.isabs(given):
        given = os.path.relpath(os.path.realpath(given), repo.root / repo.prefix)
    for path in (repo.prefix + given, given):
        with contextlib.suppress(BadInput):
            if (real := source.snapshot.follow(path)) in skills:
                return real
    named = [path for path in skills if skill_name(source, path) == given]
    named = named or [name for name, g in guides.items() if covers(given, g.files)]
    if len(named) == 1:
        return named[0]
    if named:
        message = f"{typed!r} could be {' or '.join(named)}; give the path"
        raise BadInput("ambiguous_skill", message, comet("status"))
    hint = did_you_mean(given, skills) or "; is its SKILL.md committed?"
    if submodule := source.submodule_at(given):
        hint = f": {submodule} is a submodule, whose Skills are gated in its own repository"
    raise BadInput("unknown_skill", f"no Skill {typed!r} at this commit{hint}", comet("status"))


def did_you_mean(given: str, skills: Sequence[str]) -> str:
    """Return the end of a message that suggests the closest Skill, or "" if none is close."""
    import difflib

    by_name = {posixpath.basename(path): path for path in skills}
    known = {**by_name, **{path: path for path in skills}}
    close = difflib.get_close_matches(given, known, n=1)
    return f"; did you mean {known[close[0]]!r}?" if close else ""
