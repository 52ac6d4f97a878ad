"""Finding text that YAML's syntax silently drops, which would make a check weaker than it looks.

Each finding names the cause, and gives the value as it must be typed.
"""

import json
import re
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

import yaml

from comet_git.project.folded_commands import is_changed_by_folding
from comet_git.project.schemas import KeyPath, Schema

_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_TAG = re.compile(r"(?:&\S+\s+)?(?!!!(?:str|int|float|bool|null|map|seq)(?:\s|$))!")
_ANCHOR = re.compile(r"&([\w-]+)")
_COMMENT = re.compile(r"(\s*)#(.*)")
_CHARACTER_CLASS = re.compile(r"\[\^?(?:\w-\w|\\\w)+[\w.-]?\]")
_ENTRY = re.compile(r"\s*(?:- +)*([\w-]+): +(\S.*?)\s*")
_NEEDS_QUOTES = re.compile(r"""[*&!%@`>|?-].*|\[.*\].+|["'].*["'].+|[^"'{\[].*:( .*)?""")

_TEXT_RULES = frozenset(
    (
        "contains",
        "not_contains",
        "matches",
        "not_matches",
        "equals",
        "stdout_contains",
        "stderr_contains",
        "stdout_matches",
        "stdout_not_matches",
    )
)
_PATTERNS = frozenset(("pattern", "input_match", "stdout_matches", "stdout_not_matches"))
_NEVER_EMPTY = (
    _TEXT_RULES
    | _PATTERNS
    | {"prompt", "run", "judge", "substring", "value", "content"}
    | {"command", "input", "message", "write", "result"}
)
_NAMES_AND_NOTES = frozenset(
    (
        "description",
        "name",
        "id",
        "tags",
        "drafted_by",
        "inputs",
        "dimension",
        "profile",
        "image",
        "requires",
        "allowed_tools",
    )
)
_TEXT_IN_CONFIG = frozenset(("contract", "checks", "setup"))


class Slip(NamedTuple):
    line: int
    problem: str


def typed_text(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def quoted(text: str) -> str:
    """Return `text` in single quotes, within which no other character is special."""
    return "'" + text.replace("'", "''") + "'"


class TypedYaml:
    """A file's text as it was typed, to compare with what YAML made of it."""

    def __init__(self, data: bytes, *, is_config: bool = False) -> None:
        self._text = typed_text(data)
        self._lines = [*_BREAK.split(self._text), ""]
        self._is_config = is_config

    def slip(self, node: yaml.Node, rules: Schema, path: KeyPath) -> Slip | None:
        """Return what was lost of a value, which `rules` describe and `path` leads to."""
        key = next((part for part in reversed(path) if isinstance(part, str)), "")
        for where, cause, meant in self._losses(node, rules, path, key):
            named = f"{key}: " if where is node and path and path[-1] == key else ""
            advice = f". Write {named}{quoted(meant)}" if meant else ""
            return Slip(where.start_mark.line + 1, cause + advice)
        return None

    def syntax_advice(self, error: yaml.MarkedYAMLError) -> str:
        """Return the quoted form of the value at which parsing stopped, if quotes would help."""
        for mark in filter(None, (error.problem_mark, error.context_mark)):
            if entry := _ENTRY.fullmatch(self._lines[min(mark.line, len(self._lines) - 1)]):
                key, value = entry.groups()
                if "escape" in str(error.problem) and value[0] == value[-1] == '"':
                    return f". Write {key}: {quoted(value[1:-1])}"
                if _NEEDS_QUOTES.fullmatch(value) and not re.fullmatch(r"[>|][-+\d]*", value):
                    return f". Write {key}: {quoted(value)}"
        return ""

    def _losses(
        self, node: yaml.Node, rules: Schema, path: KeyPath, key: str
    ) -> Iterator[tuple[yaml.Node, str, str]]:
        typed = self._between(node, node)
        if _TAG.match(typed):
            yield node, "YAML drops a '!' that starts a value, as a tag; it needs quotes", typed
        if isinstance(node, yaml.CollectionNode):
            if node.flow_style and rules:
                yield from self._in_brackets(node, rules, key, typed)
        elif isinstance(node, yaml.ScalarNode) and self._is_text(rules, path, key):
            for cause, meant in self._in_text(node, rules, key, typed):
                yield node, cause, meant

    def _is_text(self, rules: Schema, path: KeyPath, key: str) -> bool:
        """Return whether a value is free text. A name or a number cannot be cut short by YAML."""
        rules = rules.get("items", rules)
        if "string" not in rules.get("type", ()) or "enum" in rules or key in _NAMES_AND_NOTES:
            return False
        return not self._is_config or not _TEXT_IN_CONFIG.isdisjoint(path)

    def _in_text(
        self, node: yaml.ScalarNode, rules: Schema, key: str, typed: str
    ) -> Iterator[tuple[str, str]]:
        if node.style == '"' and "\b" in node.value and _is_pattern(rules, key):
            yield r"in double quotes, \b is a backspace", typed[1:-1].replace("\\\\", "\\")
        if key in ("run", "setup") and node.style != "|" and self._joins_commands(node):
            advice = f"Write {key}: | to keep them apart, or else put the command on one line"
            yield f"YAML joins these lines into one command. {advice}", ""
        if node.style:
            return
        if (anchor := _ANCHOR.match(typed)) and f"*{anchor[1]}" not in self._text:
            yield f"YAML drops {anchor[0]!r} as an anchor", typed
        is_rule = key in _TEXT_RULES
        rest = self._lines[node.end_mark.line][node.end_mark.column :].rstrip()
        comment = _COMMENT.fullmatch(rest)
        if comment and ((key in _NEVER_EMPTY and not typed) or _runs_on(typed, *comment.groups())):
            cause = (
                "YAML drops all from the '#' on, as a comment (if it is one, give it its own line)"
            )
            yield cause, (typed + rest).strip()
        if is_rule and not typed:
            yield f"{key} has no value, so it would check nothing", ""
        if is_rule and typed in ("null", "~") and "array" in rules.get("type", ()):
            yield f"YAML reads {typed} as no value, so it would check nothing", typed

    def _joins_commands(self, node: yaml.ScalarNode) -> bool:
        # A block ends at the start of the line that follows it.
        last = node.end_mark.line - (node.style == ">" and not node.end_mark.column)
        typed = self._lines[node.start_mark.line : last + 1]
        return is_changed_by_folding(node.value, typed, may_be_wrapped=node.style != ">")

    def _in_brackets(
        self, node: yaml.CollectionNode, rules: Schema, key: str, typed: str
    ) -> Iterator[tuple[yaml.Node, str, str]]:
        is_mapping = isinstance(node, yaml.MappingNode)
        is_item = is_mapping and "object" not in rules.get("type", ())
        text_only = (rules.get("items", rules) if is_item else rules).get("type") == "string"
        if text_only or (_is_pattern(rules, key) and _CHARACTER_CLASS.fullmatch(typed)):
            yield node, f"YAML reads the brackets as {'keys' if is_mapping else 'a list'}", typed
        if is_mapping:
            yield from self._cut_by_commas(node.value, rules)
        elif key in _TEXT_RULES:
            for one, other in pairwise(node.value):
                if (
                    re.search(r"\d,\d{3}\b", both := self._between(one, other))
                    and both[0].isalnum()
                ):
                    yield one, "in [ ], a comma ends the value", both

    def _cut_by_commas(
        self, pairs: list[tuple[yaml.Node, yaml.Node]], rules: Schema
    ) -> Iterator[tuple[yaml.Node, str, str]]:
        def is_bare(pair: tuple[yaml.Node, yaml.Node]) -> bool:
            end = pair[0].end_mark
            after = self._lines[end.line][end.column :].lstrip()
            is_unknown = (
                rules.get("additionalProperties") is False
                and str(pair[0].value) not in rules["properties"]
            )
            is_empty = isinstance(pair[1], yaml.ScalarNode) and not (pair[1].value or pair[1].style)
            return is_empty and (is_unknown or not after.startswith(":"))

        for place, (name, _) in enumerate(pairs):
            if not is_bare(pairs[place]):
                continue
            if place == 0 or re.match(r"\w+:\S", str(name.value)):
                yield name, f"{name.value!r} has no value; a key needs ': ' after it", ""
                continue
            owner, value = pairs[place - 1]
            last = list(takewhile(is_bare, pairs[place:]))[-1][1]
            whole = quoted(self._between(value, last))
            cause = f"in {{ }}, a comma ends the value, so {name.value!r} would be dropped"
            yield name, f"{cause}. Write {owner.value}: {whole}", ""

    def _between(self, first: yaml.Node, last: yaml.Node) -> str:
        """Return what was typed from one node to another. Of a block, only its first line."""
        start, end = first.start_mark, last.end_mark
        if isinstance(last, yaml.CollectionNode) and not last.flow_style:
            return self._lines[start.line][start.column :]
        lines = self._lines[start.line : end.line + 1]
        lines[-1] = lines[-1][: end.column]
        lines[0] = lines[0][start.column :]
        return " ".join(line.strip() for line in lines)


def _is_pattern(rules: Schema, key: str) -> bool:
    return key in _PATTERNS or rules.get("items", rules).get("format") == "regex"


def _runs_on(value: str, gap: str, comment: str) -> bool:
    """Return whether a comment reads as the rest of the value.

    It does in `issue #12` and `step # 3`, and where it closes a quote or bracket left open.
    """
    if len(gap) <= 1 and re.match(r"\S| \d", comment):
        return True
    opened = (q for q in "\"'`" if value.count(q) % 2 and re.search(rf"(^|[\s=(]){q}", value))
    brackets = (b for a, b in ("()", "[]") if value.count(a) > value.count(b))
    return any(mark in comment for mark in (*opened, *brackets))
