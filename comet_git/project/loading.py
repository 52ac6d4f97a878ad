"""Which SKILL.md files each agent program passes over, and how to mend them."""

import shlex
from typing import NamedTuple

from comet_git.model.agent import AgentKind
from comet_git.model.files import join
from comet_git.project.skills import SKILL_FILE, frontmatter_of, skill_file, skill_name
from comet_git.project.source import Source


class Unloaded(NamedTuple):
    reason: str
    fix: str


def why_not_loaded(source: Source, path: str, agent: AgentKind) -> Unloaded | None:
    if agent is AgentKind.COMMAND:
        return None
    spelt = skill_file(source.children(path)) or SKILL_FILE
    if spelt != SKILL_FILE:
        move = ["git", "mv", "--", join(path, spelt), join(path, SKILL_FILE)]
        return Unloaded(f"{agent} will not load {spelt} on Linux. Rename it:", shlex.join(move))
    head = frontmatter_of(source, path)
    if agent is not AgentKind.CLAUDE_CODE and not (head.name and head.description):
        return Unloaded(
            f"{agent} will not load a {SKILL_FILE} with no name or description. Start it with:",
            f"---\nname: {skill_name(source, path)}\ndescription: What it does, and when.\n---",
        )
    return None
