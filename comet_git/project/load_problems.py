"""Which SKILL.md files each agent program passes over, and how to mend them."""

import codecs
import re
from typing import NamedTuple

from comet_git.model.agent import AgentKind
from comet_git.model.agent_kinds import KINDS
from comet_git.model.commands import git_move
from comet_git.model.files import join
from comet_git.model.frontmatter import MAX_NAME, split_frontmatter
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
    if rules.strict and (problem := _strict_problem(data, head.name)):
        return LoadProblem(f"{opening} {problem}")
    return None


def _strict_problem(data: bytes, name: str) -> str | None:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return "is not valid UTF-8. Save it as UTF-8."
    if data.startswith(codecs.BOM_UTF8):
        return "starts with a byte order mark. Save it as UTF-8 without one."
    if len(name) > MAX_NAME:
        return f"has a name of over {MAX_NAME} characters. Shorten it."
    if re.search(r"(?m)^\t", split_frontmatter(text.replace("\r\n", "\n"))[0] or ""):
        return "indents its frontmatter with a tab. Use spaces."
    return None
