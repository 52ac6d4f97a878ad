"""Tell a SKILL.md that `gh skill` has installed from one that someone has edited.

As of gh 2.102, it adds keys under `metadata` that say where the Skill came from, and writes the
frontmatter anew: sorted, quoted in its own way, and with no comments. It drops the empty lines
before the body, and ends that with a newline.
"""

import os
import re
from datetime import UTC, datetime
from typing import Any

import yaml

_FENCED = re.compile(r"[\r\n]*---\r?\n(.*?)^---(?:[\r\n]+|\Z)(.*)", re.DOTALL | re.MULTILINE)
_WORD = r"[\w./@+~-]{1,255}"
# Some agents read the whole file, so a value must have no room for a sentence.
_TRACKING = {
    "github-repo": rf"https://{_WORD}",
    "github-ref": _WORD,
    "github-pinned": _WORD,
    "github-tree-sha": r"[0-9a-f]{40}|[0-9a-f]{64}",
    "github-path": _WORD,
    "local-path": _WORD,
}
_REMOVED = ("github-owner", "github-sha")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_MAY_HOLD_TEXT = (yaml.AnchorToken, yaml.TagToken, yaml.DirectiveToken, yaml.DocumentStartToken)


def tracking_keys(installed: bytes, released: bytes, skill_path: str) -> dict[str, str] | None:
    """Return the keys that `gh skill` added, or None if the two files differ in anything else."""
    try:
        head, body = _split(installed.decode())
        released_head, released_body = _split(released.decode())
        if body not in (released_body, released_body + "\n") or not _holds_only_values(head):
            return None
        fields, released_fields = _fields(head), _fields(released_head)
    except (ValueError, yaml.YAMLError, RecursionError):
        return None
    metadata, released_metadata = fields["metadata"], released_fields["metadata"]
    added = {key: metadata.pop(key) for key in _TRACKING if key in metadata}
    for key in (*_TRACKING, *_REMOVED):
        released_metadata.pop(key, None)
    if not added or fields != released_fields:
        return None
    for key, value in added.items():
        if not isinstance(value, str):
            return None
        is_folder = key == "local-path" and os.path.isdir(value)
        if not (re.fullmatch(_TRACKING[key], value) or value == skill_path or is_folder):
            return None
    return added


def _split(text: str) -> tuple[str, str]:
    found = _FENCED.fullmatch(text)
    return (found[1], found[2]) if found else ("", text.lstrip("\r\n"))


def _holds_only_values(head: str) -> bool:
    """Return whether YAML has no comment, or other text that a parser drops and a model reads."""
    end = 0
    for token in yaml.scan(head, yaml.SafeLoader):
        assert token.start_mark and token.end_mark
        start = token.start_mark.index
        if head[end:start].strip() or isinstance(token, _MAY_HOLD_TEXT):
            return False
        is_block = isinstance(token, yaml.ScalarToken) and token.style in ("|", ">")
        if is_block and "#" in head[start:].partition("\n")[0]:
            return False
        end = max(end, token.end_mark.index)
    return True


def _fields(head: str) -> dict[Any, Any]:
    """Return a frontmatter's values, with a mapping under `metadata`. Raise ValueError if none."""
    node = yaml.compose(head, yaml.SafeLoader)
    fields = _value(node) if node else {}
    if not isinstance(fields, dict):
        raise ValueError("the frontmatter is no mapping")
    if fields.get("metadata") is None:
        fields["metadata"] = {}
    if not isinstance(fields["metadata"], dict):
        raise ValueError("its metadata is no mapping")
    return fields


def _value(node: yaml.Node) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return tuple(map(_value, node.value))
    if isinstance(node, yaml.ScalarNode):
        return node.value.rstrip("\n") if node.style else _plain(node.value)
    mapping = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode) or key.value in mapping:
            raise ValueError("a key is repeated, or is no text")
        mapping[key.value] = _value(value)
    return mapping


def _plain(text: str) -> Any:
    """Return an unquoted value as YAML 1.2 reads it. PyYAML would take `no` for false."""
    if text in ("", "~", "null", "Null", "NULL"):
        return None
    if text in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return text.lower() == "true"
    if _NUMBER.fullmatch(text):
        return repr(float(text)).encode()  # As a float, 1 would equal true.
    if re.match(r"\d{4}-\d\d-\d\d", text):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return text
        return moment.replace(tzinfo=moment.tzinfo or UTC)
    return text
