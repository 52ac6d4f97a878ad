"""Which SKILL.md files each agent program does not load, and how to mend them."""

import codecs
from typing import NamedTuple

from comet_git.model.agent import AgentKind
from comet_git.model.agent_kinds import KINDS
from comet_git.model.agent_spec import Flaw
from comet_git.model.commands import git_move
from comet_git.model.files import join
from comet_git.model.frontmatter import (
    MAX_DESCRIPTION,
    MAX_NAME,
    Frontmatter,
    decode,
    split_frontmatter,
)
from comet_git.project.skills import SKILL_FILE, frontmatter_of, skill_file, skill_name
from comet_git.project.source import Source


class LoadProblem(NamedTuple):
    reason: str
    fix: str | None = None


def why_not_loaded(source: Source, path: str, agent: AgentKind) -> LoadProblem | None:
    if agent is AgentKind.COMMAND:
        return None
    spelt = skill_file(source.children(path)) or SKILL_FILE
    if spelt != SKILL_FILE:
        move = git_move(join(path, spelt), join(path, SKILL_FILE))
        return LoadProblem(f"{agent} will not load {spelt} on Linux. Rename it:", move)
    data = source.snapshot.read(join(path, SKILL_FILE)) or b""
    head = frontmatter_of(source, path)
    rules = KINDS[agent].skills
    effect = "not load" if rules.requires else "find no description in"
    opening = f"{agent} will {effect} its {SKILL_FILE}, which"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return LoadProblem(f"{opening} is in UTF-16. Save it as UTF-8.")
    if head.present and not data.removeprefix(codecs.BOM_UTF8).startswith(b"---"):
        return LoadProblem(f"{opening} has blank space before the first ---. Remove that.")
    if not head.description or not all(map(head.fields.get, rules.requires)):
        template = (
            f"---\nname: {skill_name(source, path)}\ndescription: What it does, and when.\n---"
        )
        return LoadProblem(f"{opening} lacks a name or description. Start it like this:", template)
    flaws = _flaws(data, head)
    return next((LoadProblem(f"{opening} {f.value}") for f in rules.refuses if flaws[f]), None)


def _flaws(data: bytes, head: Frontmatter) -> dict[Flaw, bool]:
    return {
        Flaw.ENCODING: data.decode(errors="replace").encode() != data,
        Flaw.BYTE_ORDER_MARK: data.startswith(codecs.BOM_UTF8),
        Flaw.LONG_NAME: len(head.name) > MAX_NAME,
        Flaw.LONG_DESCRIPTION: len(head.description) > MAX_DESCRIPTION,
        Flaw.TAB: "\n\t" in (split_frontmatter(decode(data))[0] or ""),
        Flaw.COLON: bool(head.unquoted),
    }
