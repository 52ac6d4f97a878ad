"""Distractors: the other Skills that are installed with a Skill in its trigger tasks."""

import contextlib
import re
from typing import NamedTuple

from comet_git.model.config import CONFIG_PATH, SkillsConfig
from comet_git.model.errors import BadInput
from comet_git.model.files import ROOT, Entry, covers, join
from comet_git.model.fingerprint import fingerprint
from comet_git.model.skill import Skill
from comet_git.project.skills import (
    SKILL_FILE,
    expand_setting,
    frontmatter_of,
    override_for,
    parent_of,
    skill_name,
)
from comet_git.project.source import Source

MAX_SIBLINGS = 10


class Distractor(NamedTuple):
    """One distractor. Only its SKILL.md is installed, and only its frontmatter fingerprinted."""

    name: str
    origin: str
    entry: Entry
    digest: str
    words: frozenset[str]


def load_distractors(source: Source, config: SkillsConfig, skill: Skill) -> list[Distractor]:
    """Return the distractors that the config lists, or else the most similar siblings."""
    listed = override_for(config, skill.path).distractors
    if listed is not None:
        found = [
            each for pattern in listed for each in _listed(source, config, skill.path, pattern)
        ]
        return [each for each in found if each.name not in skill.installed]
    if skill.path == ROOT:
        return []
    folder = parent_of(skill.path)
    siblings = source.once(("siblings", folder), lambda source: _siblings(source, config, folder))
    own = _words(skill.name, frontmatter_of(source, skill.path).description)

    def unlikeness(rival: Distractor) -> tuple[float, str]:
        shared = len(own & rival.words)
        return -shared / (len(own) + len(rival.words) - shared or 1), rival.name

    rivals = (each for each in siblings if each.name not in skill.installed)
    return sorted(rivals, key=unlikeness)[:MAX_SIBLINGS]


def _listed(source: Source, config: SkillsConfig, owner: str, pattern: str) -> list[Distractor]:
    paths = expand_setting(source, owner, "distractors", pattern)
    if found := [each for path in paths if (each := _read(source, config, path))]:
        return found
    raise BadInput(
        "unknown_skill", f"{CONFIG_PATH}: {pattern!r} in the distractors of {owner} is no Skill"
    )


def _siblings(source: Source, config: SkillsConfig, folder: str) -> list[Distractor]:
    found = []
    for path in (join(folder, name) for name in source.children(folder)):
        # A neighbour's broken link is its own problem, and is reported there.
        with contextlib.suppress(BadInput):
            rival = None if covers(path, config.exclude) else _read(source, config, path)
            if rival and not frontmatter_of(source, path).explicit_only:
                found.append(rival)
    return found


def _read(source: Source, config: SkillsConfig, path: str) -> Distractor | None:
    entry = source.file(join(path, SKILL_FILE))
    if entry is None:
        return None
    name, frontmatter = skill_name(source, path), frontmatter_of(source, path)
    # With no description, an agent is shown the start of the body instead.
    shown = {k: v for k, v in frontmatter.fields.items() if k not in config.ignore_frontmatter}
    digest = fingerprint(shown) if frontmatter.description else entry.id
    origin = source.snapshot.follow(join(path, SKILL_FILE))
    return Distractor(name, origin, entry, digest, _words(name, frontmatter.description))


def _words(name: str, description: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w{4,}", f"{name} {description}".lower()))
