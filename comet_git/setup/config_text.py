"""Setting one key of a YAML file, with the user's comments and layout left as they are."""

import textwrap
from collections.abc import Sequence
from typing import Any

import yaml


def _dump(key: str, value: Any, indent: int) -> list[str]:
    text = yaml.safe_dump({key: value}, sort_keys=False, allow_unicode=True, width=1000)
    return textwrap.indent(text, " " * indent).splitlines(keepends=True)


def _nested(path: Sequence[str], value: Any) -> Any:
    return {path[0]: _nested(path[1:], value)} if path else value


def _last_line(node: yaml.Node) -> int:
    # A block collection's own end mark lies past the comments that follow it.
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return _last_line(last[1] if isinstance(node, yaml.MappingNode) else last)
    return int(node.end_mark.line - (node.end_mark.column == 0))


def set_key(text: str, path: Sequence[str], value: Any) -> str:
    """`text` is a valid config. A section in `{flow: style}` is rewritten as a block."""
    lines = (text if text.endswith("\n") or not text else text + "\n").splitlines(keepends=True)
    node = yaml.compose(text, yaml.SafeLoader)
    if node is None:
        return "".join(lines + _dump(path[0], _nested(path[1:], value), 0))
    if isinstance(node, yaml.CollectionNode) and node.flow_style:
        block = yaml.safe_dump(yaml.safe_load(text), sort_keys=False, allow_unicode=True)
        return set_key(block if node.value else "", path, value)
    for depth, key in enumerate(path):
        indent, rest = node.value[0][0].start_mark.column, path[depth + 1 :]
        found = next(((name, inner) for name, inner in node.value if name.value == key), None)
        if found is None:
            end = _last_line(node) + 1
            lines[end:end] = _dump(key, _nested(rest, value), indent)
            break
        name, node = found
        if not rest or not isinstance(node, yaml.MappingNode) or node.flow_style:
            is_mapping = isinstance(node, yaml.MappingNode)
            siblings = yaml.safe_load(yaml.serialize(node)) if is_mapping else {}
            whole = {**siblings, **_nested(rest, value)} if rest else value
            lines[name.start_mark.line : _last_line(node) + 1] = _dump(key, whole, indent)
            break
    return "".join(lines)
