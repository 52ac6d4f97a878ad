"""The JSON Schemas of `schemas/`, and their errors in the user's terms."""

import difflib
import json
import re
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from comet_git.project.bundled import bundled

if TYPE_CHECKING:
    from jsonschema import Draft202012Validator, ValidationError

Schema = Mapping[str, Any]
KeyPath = tuple[str | int, ...]

_TYPE_NAMES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "keys with values",
}


@cache
def schema(name: str) -> Schema:
    """Return `schemas/NAME.json`, with each `$ref` replaced by what it names."""
    root = json.loads(bundled("schemas", f"{name}.json").read_bytes())

    def inline(node: Any) -> Any:
        if isinstance(node, list):
            return [inline(item) for item in node]
        if not isinstance(node, dict):
            return node
        rest = {k: inline(v) for k, v in node.items() if k not in ("$ref", "$defs", "$schema")}
        if "$ref" not in node:
            return rest
        file, _, pointer = node["$ref"].partition("#/")
        section, _, key = pointer.partition("/")
        named = schema(file.removesuffix(".json")) if file else inline(root[section][key])
        return {**named, **rest}

    return dict(inline(root))


@cache
def _validator(name: str) -> "Draft202012Validator":
    from jsonschema import Draft202012Validator, FormatChecker

    formats = FormatChecker(())
    formats.checks("regex", (re.error, OverflowError, RecursionError))(
        lambda text: not isinstance(text, str) or bool(re.compile(text))
    )
    return Draft202012Validator(schema(name), format_checker=formats)


def first_problem(document: Any, name: str) -> tuple[KeyPath, str] | None:
    """Return where `document` first breaks the schema, and what was expected there."""
    # A misspelt key also makes a required one absent; the misspelling is the useful complaint.
    error = min(
        _validator(name).iter_errors(document),
        key=lambda error: (error.validator != "additionalProperties", -len(error.absolute_path)),
        default=None,
    )
    return None if error is None else _explain(error)


def _explain(error: "ValidationError") -> tuple[KeyPath, str]:
    path: KeyPath = tuple(error.absolute_path)
    rule: Any = error.validator_value
    rules: Any = error.schema
    value: Any = error.instance
    found = json.dumps(value, ensure_ascii=False)[:60]
    match str(error.validator):
        case "additionalProperties":
            known = list(rules.get("properties", ()))
            key = next(key for key in value if key not in known)
            return (*path, key), f"unknown key; {_suggest(key, known)}"
        case "required":
            absent = next(key for key in rule if key not in value)
            return path, f"the key {absent!r} is missing or empty"
        case "type":
            names = [rule] if isinstance(rule, str) else rule
            expected = " or ".join(_TYPE_NAMES.get(name, name) for name in names)
            hint = "; put it in quotes" if "string" in names and isinstance(value, dict) else ""
            return path, f"expected {expected}, found {found}{hint}"
        case "enum":
            return path, f"found {found}; {_suggest(str(value), [str(item) for item in rule])}"
        case "format":
            return path, f"expected a regular expression, found {found}: {error.cause}"
        case "oneOf" if all(list(option) == ["required"] for option in rule):
            keys = ", ".join(option["required"][0] for option in rule)
            return path, f"expected exactly one of the keys {keys}"
        case "pattern" | "const" | "not" | "oneOf" | "anyOf" if "description" in rules:
            return path, f"found {found}. {rules['description']}"
    return path, error.message[:300]


def _suggest(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"expected one of {', '.join(known)}"
