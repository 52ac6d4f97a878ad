"""One of Vally's stimuli, or a scenario of its older dialect, as a task's document. Pure."""

import posixpath
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from comet_git.project.formats import vally_graders
from comet_git.project.formats.common import (
    Document,
    Invalid,
    Unrunnable,
    inside_workspace,
    unhonoured,
)
from comet_git.project.formats.graders import Unhonoured
from comet_git.project.formats.vally_graders import seconds
from comet_git.project.skill_names import bare_name

_STIMULUS_KEYS = (
    *("name", "description", "prompt", "turns", "tags", "graders", "rubric", "constraints"),
    *("environment", "agent_environment", "grading_environment", "artifacts"),
    *("golden_patch", "golden_command"),
)
_SCENARIO_KEYS = (
    *("name", "description", "prompt", "assertions", "rubric", "timeout", "setup"),
    *("expect_tools", "reject_tools", "expect_activation", "max_tokens"),
)
_STEERING_TAGS = ("earlyTerminate", "systemPrompt", "followUp")
_OBSTACLES = {
    "attachments": "a prompt can carry no `attachments`",
    "simulation": "the tools of its `simulation` would really run",
    "git": "its workspace comes from `git`",
}
_ANY_REPLY_GRADERS = ("completed", "exit-success")


@dataclass
class Case:
    """One converted case, with its paths as typed.

    A file's `src` is relative to the eval file, and its `source` to the Skill.
    """

    name: str
    document: Document
    files: list[Document] = field(default_factory=list)
    hidden: list[Document] = field(default_factory=list)
    siblings: bool = False
    """Whether the files beside the eval file are starting files."""
    skill_paths: list[str] = field(default_factory=list)
    required: list[str] = field(default_factory=list)
    """The names of other Skills that must be invoked."""
    patch: str | None = None
    oracle: str | None = None
    warnings: list[str] = field(default_factory=list)


def from_stimulus(stimulus: Document, top: Document, names: tuple[str, ...]) -> Case:
    environment = _environment(top, stimulus)
    for key, obstacle in _OBSTACLES.items():
        if key in stimulus or key in environment:
            raise Unrunnable(obstacle)
    if any(file.get("dest_root") == "assets" for file in environment["files"]):
        raise Unrunnable("it keeps files outside the workspace, with `dest_root`")
    prompt, *follow_ups = stimulus.get("turns") or [stimulus.get("prompt", "")]
    limits, tags = (
        stimulus.get("constraints", {}),
        {**top.get("tags", {}), **stimulus.get("tags", {})},
    )
    timeout = seconds(limits.get("max_duration") or top.get("defaults", {}).get("timeout"))
    case = Case(
        stimulus["name"],
        {
            "prompt": prompt.strip(),
            "follow_ups": [turn.strip() for turn in follow_ups],
            "description": stimulus.get("description"),
            "timeout": timeout,
            "env": environment.get("env"),
        },
        files=environment["files"],
        hidden=[
            f
            for each in (top, stimulus)
            for f in each.get("grading_environment", {}).get("files", ())
        ],
        skill_paths=environment["skills"],
        warnings=[
            *unhonoured(stimulus, _STIMULUS_KEYS),
            *unhonoured(
                environment,
                ("files", "skills", "commands", "env", "commandTimeout"),
                "environment.",
            ),
            *unhonoured(limits, ("max_duration",), "constraints."),
            *unhonoured({key: tags.get(key) for key in _STEERING_TAGS}, (), "tags."),
        ],
    )
    graders = stimulus.get("graders", [])
    steps = list(map(_in_subshell, environment["commands"]))
    if any(grader["type"].startswith("diff-") for grader in graders):
        steps.append(vally_graders.RECORD_START)
    case.document["setup"] = "\n".join(steps)
    _grade(case, graders, stimulus.get("rubric", []), names)
    _add_oracle(case, stimulus)
    return case


def from_scenario(scenario: Document, names: tuple[str, ...]) -> Case:
    setup = scenario.get("setup", {})
    files = setup.get("files", [])
    steps = [
        _writing(each["path"], each.get("content", "")) for each in files if "source" not in each
    ]
    case = Case(
        scenario["name"],
        {
            "prompt": scenario.get("prompt", "").strip(),
            "description": scenario.get("description"),
            "timeout": seconds(scenario.get("timeout")),
            "setup": "\n".join([*steps, *map(_in_subshell, setup.get("commands", ()))]),
        },
        files=[{"source": f["source"], "dest": f["path"]} for f in files if "source" in f],
        siblings=setup.get("copy_test_files", False),
        warnings=[
            *unhonoured(scenario, _SCENARIO_KEYS),
            *unhonoured(setup, ("files", "commands", "copy_test_files"), "setup."),
        ],
    )
    graders = [
        *map(vally_graders.from_assertion, scenario.get("assertions", ())),
        *_implied(scenario, names),
    ]
    _grade(case, graders, scenario.get("rubric", []), names)
    return case


def _implied(scenario: Document, names: tuple[str, ...]) -> Iterator[Document]:
    for key, wanted in (("expect_tools", "required"), ("reject_tools", "disallowed")):
        if tools := scenario.get(key):
            yield {"type": "tool-calls", "config": {wanted: [f"^{tool}$" for tool in tools]}}
    if "max_tokens" in scenario:
        yield {"type": "token-budget", "config": {"max": scenario["max_tokens"]}}
    if scenario.get("expect_activation") is False:
        yield {"type": "skill-invocation", "config": {"disallowed": [names[0]]}}


def _environment(*levels: Document) -> Document:
    merged: Document = {"files": [], "skills": [], "commands": [], "env": {}}
    for level in levels:
        given = level.get("agent_environment") or level.get("environment", {})
        if isinstance(given, str):
            raise Unrunnable(f"its environment {given!r} is defined in .vally.yaml")
        for key, value in given.items():
            if key in ("files", "skills", "commands"):
                merged[key] += [each for each in value if each not in merged[key]]
            else:
                merged[key] = merged[key] | value if key == "env" else value
    return merged


def _in_subshell(command: str) -> str:
    """Wrap a command in a shell of its own that starts in the workspace, as Vally does."""
    return f"sh -c {shlex.quote(command)}"


def _writing(path: str, content: str) -> str:
    path = inside_workspace(path)
    folder = shlex.quote(posixpath.dirname(path) or ".")
    return f"mkdir -p -- {folder}\nprintf %s {shlex.quote(content)} > {shlex.quote(path)}"


def _add_oracle(case: Case, stimulus: Document) -> None:
    patch, steps = stimulus.get("golden_patch", {}), []
    if "inline" in patch:
        steps.append(
            f"printf '%s\\n' {shlex.quote(patch['inline'].removesuffix(chr(10)))} | git apply"
        )
    elif "path" in patch:
        case.patch = patch["path"]
        steps.append('git apply "$COMET_SOLUTION_DIR/golden.patch"')
    if "golden_command" in stimulus:
        steps.append(_in_subshell(stimulus["golden_command"]))
    case.oracle = " && ".join(steps) or None


def _grade(case: Case, graders: list[Document], rubric: list[str], names: tuple[str, ...]) -> None:
    """Add the checks, and what the graders say about invocation."""
    hidden = [inside_workspace(file["dest"]) for file in case.hidden]
    outcome: list[Document] = []
    speaks: list[Document] = []
    skills: list[Document] = []
    dropped = False
    for number, grader in enumerate(graders, 1):
        kind = grader["type"]
        label = f"grader {grader.get('name', number)!r}"
        try:
            checks = vally_graders.checks_of(grader, hidden, case.warnings)
        except KeyError as key:
            raise Invalid(f"{label} ({kind}) has no {key}") from key
        except Unhonoured as reason:
            case.warnings.append(f"a `{kind}` grader is not honoured: {reason}")
            dropped = True
            continue
        if kind == "program":
            case.warnings.append("a `program` grader gets no EVALUATE_GRADER_INPUT")
        dropped |= not checks
        (
            skills
            if kind == "skill-invocation"
            else speaks
            if kind in _ANY_REPLY_GRADERS
            else outcome
        ).extend(checks)
    outcome += [{"judge": line} for line in rubric]
    others, about_own = _invocation(case, skills, names)
    undecided = all("judge" in check for check in outcome) and (outcome or dropped)
    if undecided and "invoke" not in case.document:
        # That the agent said something, or left a Skill alone, must not stand in for the outcome.
        speaks, others = (
            [{**check, "advisory": True} for check in each] for each in (speaks, others)
        )
    case.document["checks"] = [*outcome, *speaks, *others]
    case.document["trigger"] = (about_own and not outcome and not dropped) or None


def _invocation(
    case: Case, checks: list[Document], names: tuple[str, ...]
) -> tuple[list[Document], bool]:
    """Return the checks that remain to be made, and whether any is about the Skill itself."""
    remaining, wanted, banned = [], False, False
    for check in checks:
        name = (check.get("used") or check["never"])["skill"]
        is_own = bare_name(name) in names
        if is_own and "used" in check:
            wanted = True
        elif is_own and "turn" not in check:
            banned = True
        elif "used" in check:
            case.required.append(name)
        if "turn" in check or not (is_own or "used" in check):
            remaining.append(check)
    if wanted and banned:
        raise Invalid(f"{names[0]} is both required and disallowed")
    if case.required and not (wanted or banned):
        case.warnings.append(f"{names[0]} must be invoked too, unless `disallowed` lists it")
    if banned:
        case.document["invoke"] = "never"
    return remaining, wanted or banned
