"""Which SKILL.md files each agent program does not load, and how to mend them."""

import codecs
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import yaml

from comet_git.model.agent import AgentKind
from comet_git.model.agent_kinds import KINDS, Flaw
from comet_git.model.commands import Command, git_move
from comet_git.model.files import join
from comet_git.model.frontmatter import (
    MAX_DESCRIPTION,
    MAX_NAME,
    Frontmatter,
    decode,
    raw_fields,
    read_frontmatter,
    split_frontmatter,
    without_keys,
)
from comet_git.project.skills import SKILL_FILE, skill_file, skill_name
from comet_git.project.source import Source

_NUMBER_OR_BOOLEAN = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?|true|false", re.IGNORECASE)
_SWITCHES = ("user-invocable", "disable-model-invocation")
_OF_YAML = (
    *(Flaw.TAB, Flaw.COLON, Flaw.LOOSE_COLON, Flaw.BRACKET, Flaw.SYMBOL, Flaw.SYNTAX),
    *(Flaw.NESTED, Flaw.REPEATED, Flaw.COLLECTION),
)


class LoadProblem(NamedTuple):
    reason: str
    advice: str = ""
    fix: Command | str | None = None
    """What the advice leads to: a command, or a sample of what the file should hold."""

    @property
    def message(self) -> str:
        stop = "" if self.reason.endswith((".", "?")) else "."
        return f"{self.reason}{stop} {self.advice}" if self.advice else self.reason

    @property
    def line(self) -> str:
        """Return the message for a place with no room for the fix, which `doctor` shows."""
        return f"{self.reason}; see `git comet doctor`" if self.fix else self.message


def why_not_loaded(source: Source, path: str, agent: AgentKind) -> LoadProblem | None:
    spelt = skill_file(source.children(path)) or SKILL_FILE
    if spelt != SKILL_FILE and agent is not AgentKind.COMMAND:
        move = git_move(join(path, spelt), join(path, SKILL_FILE))
        return LoadProblem(f"{agent} will not load {spelt} on Linux", "Rename it:", move)
    data = source.snapshot.read(join(path, SKILL_FILE)) or b""
    return problem_in(data, skill_name(source, path), agent)


def problem_in(data: bytes, name: str, agent: AgentKind) -> LoadProblem | None:
    """Return why a program does not load a SKILL.md of this content, or None."""
    if agent is AgentKind.COMMAND:
        return None
    head, rules = read_frontmatter(data), KINDS[agent].skills
    effect = "not load" if rules.requires else "find no description in"
    opening = f"{agent} will {effect} its {SKILL_FILE}, which"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return LoadProblem(f"{opening} is in UTF-16", "Save it as UTF-8.")
    if head.present and not data.removeprefix(codecs.BOM_UTF8).startswith(b"---"):
        return LoadProblem(f"{opening} has blank space before the first ---", "Remove that.")
    if not head.description or not all(map(head.fields.get, rules.requires)):
        template = f"---\nname: {name}\ndescription: What it does, and when.\n---"
        return LoadProblem(
            f"{opening} lacks a name or description", "Start it like this:", template
        )
    for flaw, key in _flaws(data, head):
        if flaw in rules.refuses:
            return LoadProblem(f"{opening} {flaw.value.format(key=key)}")
    return None


def why_unreadable(data: bytes, ignored_keys: Collection[str], agent: AgentKind) -> str | None:
    """Return what keeps agents from reading a SKILL.md's frontmatter as YAML, or None.

    The program decides; for a `command` agent, Claude Code's rules do. No trial gets an ignored
    key, so there a flaw counts if any program refuses it.
    """
    refused = KINDS[AgentKind.CLAUDE_CODE if agent is AgentKind.COMMAND else agent].skills.refuses
    kept = without_keys(data, ignored_keys)
    in_trials = set(_flaws(kept, read_frontmatter(kept)))
    for flaw, key in _flaws(data, read_frontmatter(data)):
        if flaw in _OF_YAML and (flaw in refused or (flaw, key) not in in_trials):
            return flaw.value.format(key=key)
    if _parsed(_head(data)) is None and _parsed(_head(kept)) is not None:
        return "is not valid YAML in a key that skills.ignore_frontmatter lists. Mend that key."
    return None


def why_not_callable(head: Frontmatter, name: str, agent: AgentKind) -> str | None:
    """Return why a program refuses to have this Skill called by name, or None."""
    if head.user_invocable or not KINDS[agent].skills.honours_user_invocable:
        return None
    opening = f"{name} sets `user-invocable: false`, so {agent} refuses a call by name"
    if head.explicit_only:
        return f"{opening}, and `disable-model-invocation` bars the model too: remove one of them"
    return f"{opening}: give the task `invoke: auto` instead of `explicit`"


def _head(data: bytes) -> str:
    return split_frontmatter(decode(data))[0] or ""


def _flaws(data: bytes, head: Frontmatter) -> Iterator[tuple[Flaw, str]]:
    """Yield each flaw, with its key where it has one."""
    # A comment at the start of a line does not end the value that it stands in.
    text = re.sub(r"(?m)^#.*", "", _head(data))
    whole_file = {
        Flaw.ENCODING: data.decode(errors="replace").encode() != data,
        Flaw.BYTE_ORDER_MARK: data.startswith(codecs.BOM_UTF8),
        Flaw.LONG_NAME: len(head.name) > MAX_NAME,
        Flaw.LONG_DESCRIPTION: len(head.description) > MAX_DESCRIPTION,
        Flaw.TAB: "\n\t" in text,
    }
    yield from ((flaw, "") for flaw, found in whole_file.items() if found)
    # Alone, a value that refers to another key's anchor would seem broken.
    is_valid, seen = _has_its_keys(text, head), set()
    for key, raw in raw_fields(text):
        if key in seen:
            yield Flaw.REPEATED, key
        seen.add(key)
        if isinstance(entry := _parsed(f"key:{raw}"), yaml.MappingNode):
            flaw = _type_flaw(key, entry.value[0][1])
        else:
            flaw = None if is_valid else _syntax_flaw(raw)
        if flaw:
            yield flaw, key


def _has_its_keys(text: str, head: Frontmatter) -> bool:
    """Return whether it is YAML, in which no open quote swallows the name or the description."""
    whole = _parsed(text)
    if not isinstance(whole, yaml.MappingNode):
        return False
    keys = [key.value for key, _ in whole.value]
    return all(key in keys for key in ("name", "description") if key in head.fields)


def _parsed(text: str) -> yaml.Node | None:
    try:
        # PyYAML alone refuses a tab between words.
        node: yaml.Node | None = yaml.compose(text.replace("\t", "  "), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return None
    return node


def _syntax_flaw(raw: str) -> Flaw:
    """Classify a value that is not valid YAML, as the programs do that repair some of them."""
    first_line, _, rest = map(str.strip, raw.partition("\n"))
    if not first_line:
        return Flaw.NESTED
    if first_line[0] in "[{@`":
        return Flaw.BRACKET
    if first_line[0] in "*%,|>":
        return Flaw.SYMBOL
    if first_line[0] in "\"'" or ": " not in f"{first_line} ":
        return Flaw.SYNTAX
    return Flaw.COLON if ": " in first_line and not rest else Flaw.LOOSE_COLON


def _type_flaw(key: str, value: yaml.Node) -> Flaw | None:
    is_scalar = isinstance(value, yaml.ScalarNode)
    plain = value.value if isinstance(value, yaml.ScalarNode) and not value.style else ""
    is_text = is_scalar and not _NUMBER_OR_BOOLEAN.fullmatch(plain)
    if key in ("name", "description") and not is_text:
        return Flaw.NUMBER if is_scalar else Flaw.COLLECTION
    if key == "argument-hint" and not is_text:
        return Flaw.HINT
    if key in _SWITCHES and plain.lower() not in ("true", "false"):
        return Flaw.SWITCH
    return None
