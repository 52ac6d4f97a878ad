"""The graders of `claude plugin eval`, as checks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from comet_git.model.errors import BadInput
from comet_git.project.formats.common import Document, Owner, unhonoured

_KNOWN = (
    *("type", "name", "weight", "arm", "pattern", "flags", "match", "target", "criteria", "focus"),
    *("tool", "input_match", "min", "max", "before", "after", "path", "exists"),
)
_JS_SYNTAX = re.compile(r"\\k<(\w+)>|\\.|\(\?<(?![=!])|\[\^\]|\[(?:\\.|[^\]\\])*\]|\$", re.DOTALL)


class Unhonoured(Exception):
    """A grader that no check can stand for."""


@dataclass
class Grading:
    checks: list[Document] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    forbids_skill: bool = False
    only_invocation: bool = True
    """Whether every grader asks only if the Skill was invoked."""


def convert(graders: Sequence[Document], path: str, owner: Owner) -> Grading:
    grading = Grading()
    for number, grader in enumerate(graders, 1):
        label = f"grader {grader.get('name', number)!r}"
        grading.warnings.extend(f"{label}: {each}" for each in unhonoured(grader, _KNOWN))
        if _is_skill_call(grader) and ("input_match" not in grader or names_skill(grader, owner)):
            if grader.get("max") == 0:
                grading.forbids_skill = True
                continue
            if grader.get("min", 1) == 1 and "max" not in grader:
                continue
        grading.only_invocation = False
        try:
            grading.checks.append(_check(grader))
        except KeyError as key:
            raise BadInput("invalid_file", f"{path}: {label} has no {key}") from key
        except Unhonoured as reason:
            grading.warnings.append(f"{label} is not honoured: {reason}")
    return grading


def names_skill(grader: Document, owner: Owner) -> bool:
    if not _is_skill_call(grader) or "input_match" not in grader:
        return False
    try:
        pattern = re.compile(python_pattern(grader["input_match"]))
    except Unhonoured:
        return False
    names = (*owner.names, *(f"{owner.plugin or name}:{name}" for name in owner.names))
    return any(pattern.search(f'{{"skill":"{name}"}}') for name in names)


def _is_skill_call(grader: Document) -> bool:
    return grader.get("type") == "tool_used" and grader.get("tool") == "Skill"


def _check(grader: Document) -> Document:
    kind = grader["type"]
    if kind not in _CONVERTERS:
        raise Unhonoured(f"there is no check like `{kind}`")
    # As in `claude plugin eval`, a grader that control could never pass is shown but not scored.
    with_only = grader.get("arm", "with-only" if _is_skill_call(grader) else "both") == "with-only"
    return {**_CONVERTERS[kind](grader), "id": grader.get("name"), "advisory": with_only or None}


def python_pattern(pattern: str, flags: str = "") -> str:
    """Translate a JavaScript pattern to Python's syntax."""

    def translate(found: re.Match[str]) -> str:
        if found[1]:
            return f"(?P={found[1]})"
        end = "$" if "m" in flags else r"\Z"
        return {"(?<": "(?P<", "[^]": r"[\s\S]", "$": end}.get(found[0], found[0])

    body = _JS_SYNTAX.sub(translate, pattern)
    on = "".join(flag for flag in "ims" if flag in flags)
    off = "" if "m" in flags or "^" not in body else "-m"
    translated = f"(?{on}{off}:{body})" if on or off else body
    try:
        re.compile(translated)
    except (re.error, OverflowError, RecursionError) as error:
        raise Unhonoured(f"Python cannot read its pattern ({error})") from error
    return translated


def _text_check(grader: Document) -> Document:
    pattern = python_pattern(grader["pattern"], grader.get("flags", ""))
    match = grader.get("match", "contains")
    if match.startswith("count:"):
        count = int(match.removeprefix("count:"))
        times = rf"\A(?>[\s\S]*?(?:{pattern}))"
        rules = {"matches": [f"{times}{{{count}}}"], "not_matches": [f"{times}{{{count + 1}}}"]}
    else:
        rules = {"matches" if match == "contains" else "not_matches": [pattern]}
    target = grader.get("target", "last_message")
    if isinstance(target, dict):
        return {"file": target["path"], **rules}
    if target not in ("last_message", "trace"):
        raise Unhonoured(f"no check reads the target `{target}`")
    return {"output": rules, "of": target}


def _step(call: Any) -> Document:
    if isinstance(call, str):
        return {"tool": call}
    return {"tool": call["tool"], "input": python_pattern(call.get("input_match", ""))}


def _count_check(grader: Document) -> Document:
    if grader.get("max") == 0:
        return {"never": _step(grader)}
    return {"used": _step(grader), "min": grader.get("min"), "max": grader.get("max")}


def _prose_check(grader: Document) -> Document:
    focus = grader.get("focus", "last_message")
    if focus == "mock_calls":
        raise Unhonoured("MCP mocks are not served")
    subjects = {"last_message": "", "trace": "In the steps taken: ", "files": "In the files made: "}
    subject = f"In {focus['path']}: " if isinstance(focus, dict) else subjects[focus]
    return {"judge": subject + grader["criteria"].strip()}


_CONVERTERS: dict[str, Callable[[Document], Document]] = {
    "regex": _text_check,
    "tool_used": _count_check,
    "tool_order": lambda grader: {"order": [_step(grader["before"]), _step(grader["after"])]},
    "file_exists": lambda grader: {"file": grader["path"], "exists": grader.get("exists")},
    "llm": _prose_check,
}
