"""Set one key of a YAML file, leaving the user's comments and layout as they are.

Only that key's lines are rewritten. A round trip through a library would reformat the others.
"""

import contextlib
import copy
import re
import textwrap
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import yaml

from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput
from comet_git.project.documents import read_yaml
from comet_git.project.source import decode_text

_BOM = "\ufeff"
_LINE = re.compile("(?s).*?(?:\r\n|[\n\r\x85\u2028\u2029])")
"""A line, with any of the breaks that YAML counts."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


class _Composer(yaml.composer.Composer):
    """Gives an alias its own place in the text. PyYAML would give it its anchor's."""

    def __init__(self, text: str) -> None:
        super().__init__()
        loader = yaml.CSafeLoader(text)
        self.check_event, self.get_event = loader.check_event, loader.get_event
        self.peek_event, self.resolve = loader.peek_event, loader.resolve
        self.descend_resolver = loader.descend_resolver
        self.ascend_resolver = loader.ascend_resolver

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event = self.peek_event()
        node = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            node = copy.copy(node)
            node.start_mark, node.end_mark = event.start_mark, event.end_mark
            if isinstance(node, yaml.CollectionNode):
                node.flow_style = True  # It has no lines of its own to edit.
        return node


def dumped(value: Any, *, flow: bool = False) -> str:
    """Return YAML as a person would type it."""
    return yaml.dump(
        value,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        width=10_000,
        default_flow_style=flow,
    )


def _block(value: Any, indent: int) -> str:
    return textwrap.indent(dumped(value), " " * indent)


def _with(old: Any, path: Sequence[str], value: Any) -> Any:
    if not path:
        return value
    keys = old if isinstance(old, dict) else {}
    return {**keys, path[0]: _with(keys.get(path[0]), path[1:], value)}


def _last_line(node: yaml.Node) -> int:
    # A block collection's own end mark lies past the comments that follow it.
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return _last_line(last[1] if isinstance(node, yaml.MappingNode) else last)
    return int(node.end_mark.line - (node.end_mark.column == 0))


def _value_of(node: yaml.Node) -> Any:
    return yaml.constructor.SafeConstructor().construct_document(node)


def _comments(text: str, first: int, last: int, indent: int, gone: Collection[int] = ()) -> str:
    """Return the comments on some lines of `text`, but for those `gone`, each on its own line."""
    lines = [*_LINE.findall(text), ""]
    if not any("#" in line for line in lines[first : last + 1]):
        return ""
    # What follows a line's last token can only be a comment.
    rests = list(lines)
    for token in yaml.scan(text, yaml.CSafeLoader):
        start, end = token.start_mark, token.end_mark
        assert start and end
        if start.index != end.index:
            for number in range(start.line, end.line):
                rests[number] = ""
            rests[end.line] = lines[end.line][end.column :]
    comments = ""
    for number, rest in enumerate(rests[first : last + 1], first):
        if rest.strip().startswith("#") and number not in gone:
            comments += f"{' ' * indent}{rest.strip()}\n"
    return comments


def _lines_taken_off(lines: Sequence[str], node: yaml.Node, value: Any) -> list[int]:
    """Return the lines of a block list's items that `value` lacks, with the comments just above."""
    if not (isinstance(node, yaml.SequenceNode) and isinstance(value, list)) or node.flow_style:
        return []
    gone: list[int] = []
    top = 0
    for item in node.value:
        if _value_of(item) not in value:
            first = item.start_mark.line
            while first > top and lines[first - 1].lstrip().startswith("#"):
                first -= 1
            gone += range(first, _last_line(item) + 1)
        top = _last_line(item) + 1
    return gone


def _extended(lines: list[str], node: yaml.Node, value: Any, newline: str) -> bool:
    """Edit a list in place, if `value` is that list with further items; in a block, or fewer."""
    if not (isinstance(node, yaml.SequenceNode) and node.value and isinstance(value, list)):
        return False
    if node.value[0].start_mark.index < node.start_mark.index:
        return False  # It is an alias, whose items are its anchor's.
    known = _value_of(node)
    if not node.flow_style and value and all(isinstance(item, str) for item in known):
        known = [item for item in known if item in value]
    further = value[len(known) :]
    if value[: len(known)] != known:
        return False
    for number in _lines_taken_off(lines, node, value):
        lines[number] = ""
    if further and node.flow_style:
        end = node.value[-1].end_mark
        line, items = lines[end.line], dumped(further, flow=True).strip()[1:-1]
        lines[end.line] = f"{line[: end.column]}, {items}{line[end.column :]}"
    elif further:
        lines[_last_line(node)] += _block(further, node.start_mark.column).replace("\n", newline)
    return True


class CannotEdit(Exception):
    """Raised where an edit would change more than it is meant to."""

    def __str__(self) -> str:
        return "it cannot be edited in place, as where it has anchors or aliases"


def edit_config(
    data: bytes, settings: Iterable[tuple[Sequence[str], Any]], *, extend_lists: bool = False
) -> bytes:
    """Return the config with these keys set, and no other value changed."""
    decode_text(data, CONFIG_PATH)
    text, wanted = data.decode(), read_yaml(data, CONFIG_PATH, "config")
    try:
        for keys, value in settings:
            if extend_lists and isinstance(value, list):
                old = wanted
                for key in keys:
                    old = (old or {}).get(key)
                value = [*(old or ()), *(item for item in value if item not in (old or ()))]
            text, wanted = set_key(text, keys, value), _with(wanted, keys, value)
        is_exact = read_yaml(text.encode(), CONFIG_PATH, "config") == wanted
    except (BadInput, yaml.YAMLError):
        is_exact = False
    if not is_exact:
        raise CannotEdit
    return text.encode()


def set_key_alone(text: str, path: Sequence[str], value: Any) -> str:
    """Return `set_key`'s text. Raise `CannotEdit` if another value would change with that one."""
    wanted = dumped(_with(yaml.load(text, yaml.CSafeLoader), path, value))
    edited = set_key(text, path, value)
    with contextlib.suppress(yaml.YAMLError):
        if yaml.load(edited, yaml.CSafeLoader) == yaml.load(wanted, yaml.CSafeLoader):
            return edited
    raise CannotEdit


def set_key(text: str, path: Sequence[str], value: Any) -> str:
    """Return valid YAML `text` with the key at `path` set to `value`.

    A value that is rewritten becomes a block, with its comments above it.
    """
    if text.startswith(_BOM):
        return _BOM + set_key(text[1:], path, value)
    newline = "\r\n" if "\r\n" in text else "\n"
    if text and not text.endswith("\n"):
        text += newline
    lines = _LINE.findall(text)
    node = _Composer(text).get_single_node()
    if node is None:
        return text + _block(_with(None, path, value), 0).replace("\n", newline)
    if not isinstance(node, yaml.MappingNode) or node.flow_style:
        whole = _with(_value_of(node), path, value)
        return (_comments(text, 0, len(lines) - 1, 0) + _block(whole, 0)).replace("\n", newline)
    for depth, key in enumerate(path):
        indent, rest = node.value[0][0].start_mark.column, path[depth + 1 :]
        found = next(((name, inner) for name, inner in node.value if name.value == key), None)
        if found is None:
            new = _block({key: _with(None, rest, value)}, indent)
            lines[_last_line(node)] += new.replace("\n", newline)
            break
        name, node = found
        if rest and isinstance(node, yaml.MappingNode) and not node.flow_style:
            continue
        if rest or not _extended(lines, node, value, newline):
            first, last = name.start_mark.line, max(name.start_mark.line, _last_line(node))
            new = _block({key: _with(_value_of(node), rest, value)}, indent)
            comments = _comments(text, first, last, indent, _lines_taken_off(lines, node, value))
            lines[first : last + 1] = [(comments + new).replace("\n", newline)]
        break
    return "".join(lines)
