"""`init --env`: list variables for the checks; with `-` or `--ci-env`, ask which."""

import re
import sys
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from comet_git.gate import (
    ANSWER_VARIABLES,
    DECLINED,
    LISTED,
    NAME,
    RUNNER_DEFAULTS,
    UNUSED,
    Answer,
    OpenQuestion,
    UnlistedVariables,
    Variables,
)
from comet_git.git.repository import Repository
from comet_git.model.commands import Command, comet
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput
from comet_git.model.wording import some
from comet_git.output.report import one_line, tell
from comet_git.project.project import Projects
from comet_git.project.worktree import worktree_project
from comet_git.setup.config_file import current_config, write_settings
from comet_git.verify import variable_lines

ASK = "-"
_NONE = "none"
_ON_DEFAULTS = f"{RUNNER_DEFAULTS} is the service's own. To give one of those, add --env NAME."


def list_variables(repo: Repository, given: Sequence[str], of_job: Sequence[str]) -> list[str]:
    """Add these names to `loop.env`. With `-` among them, ask which others belong there.

    `of_job` has the values of `--ci-env`. Return the lines that say what was done.
    """
    names = [name for name in given if name != ASK]
    lines = _answer_for_job(repo, of_job, names) if of_job else []
    found = UnlistedVariables(worktree_project(Projects(repo))).open() if ASK in given else {}
    if variables := {name: place for name, place in found.items() if name not in names}:
        names += _ask_which_are_needed(variables)
    lines += _add_to_config(repo, env=names)
    if ASK in given:
        lines += _keep_answer(repo, variables, names)
    return lines


def _answer_for_job(repo: Repository, groups: Sequence[str], listed: Sequence[str]) -> list[str]:
    """Ask about a CI job's variables, and write the answer into the config."""
    loop, variables = worktree_project(Projects(repo)).config.loop, dict[str, str]()
    for names, _, place in (group.partition(":") for group in groups):
        variables |= dict.fromkeys(names.replace(",", " ").split(), one_line(place, 200))
    if not all(map(NAME.fullmatch, variables)):
        raise BadInput("usage", "--ci-env takes names, as the job prints them", comet("init", "-h"))
    unlisted = {
        n: at for n, at in variables.items() if at == LISTED or n not in (*loop.env, *listed)
    }
    if not (question := Answer().with_committed([loop]).leaves_open(unlisted)):
        return []
    again = comet("init", *(f"--env={name}" for name in listed), *(f"--ci-env={g}" for g in groups))
    needed = _ask_which_are_needed(question, "in the CI job", again)
    named, others = _not_needed(question, needed)
    lines = _add_to_config(repo, env=needed, ci_without=named, ci_unused=others)
    if lacking := [name for name in needed if question[name] == LISTED]:
        lines.append(f"Give the job {some(lacking, 10)}, in its CI file or the service's settings.")
    return lines


def _add_to_config(repo: Repository, **lists: Sequence[str]) -> list[str]:
    """Add names to these lists of `loop`. Return a line on each."""
    loop = (current_config(repo) or {}).get("loop", {})
    added = {key: names for key, names in lists.items() if names}
    whole = {key: list(dict.fromkeys([*loop.get(key, ()), *added[key]])) for key in added}
    write_settings(repo, {("loop", key): names for key, names in whole.items()})
    return [
        f"The setup and the checks get {some(names, 10)} from the shell that runs them."
        if key == "env"
        else f"In CI, the checks do without {some(names)}: see loop.{key}."
        for key, names in added.items()
    ]


def answer_without_config(repo: Repository) -> list[str]:
    """Take the answer in a bare clone, or on a branch that has no config to list a variable in."""
    variables = OpenQuestion(repo).read()
    needed = _ask_which_are_needed(variables) if variables else []
    lines = _keep_answer(repo, variables, needed)
    if needed:
        lines.append(f"Add {some(needed, 10)} to loop.env, on a branch that has {CONFIG_PATH}.")
    return lines


def _ask_which_are_needed(
    variables: Variables, whose: str = "of yours", again: Command = ANSWER_VARIABLES
) -> list[str]:
    """Read the names from standard input. There is no default, since either could do harm."""
    tell(f"The checks do not get these variables {whose}. A test that lacks one may skip itself.")
    tell("\n".join(variable_lines(variables)))
    if RUNNER_DEFAULTS in variables:
        tell(_ON_DEFAULTS)
    problem = f"no answer was given; without a terminal, pipe it in: echo NAME | {again}"
    tell(f"Which do they need? Type the names, or `{_NONE}`:")
    while line := sys.stdin.buffer.readline(1 << 20):
        names = re.findall(r"[^\s,$]+", line.decode("utf-8-sig", "replace"))
        if [name.lower() for name in names] == [_NONE]:
            return []
        if not (objection := _objection(names, variables)):
            return names
        problem = f"that answer was not taken: {objection}"
        if sys.stdin.isatty():
            tell(problem)
    raise BadInput("no_answer", problem, again)


def _objection(names: Sequence[str], variables: Variables) -> str | None:
    """Return why these names cannot be listed, with what to do, or None if they can."""
    unknown = [name for name in names if name not in variables]
    if unknown or not names:
        # An unknown word may be a value, so it is not printed.
        like = [name for word in unknown for name in get_close_matches(word.upper(), variables, 1)]
        advice = f"Did you mean {some(like)}?" if like else f"Give names, or `{_NONE}` alone."
        if not names:
            return f"it is empty. {advice}"
        return f"word {names.index(unknown[0]) + 1} is no name from the list. {advice}"
    if RUNNER_DEFAULTS in names:
        return _ON_DEFAULTS
    if odd := [name for name in names if not name.isidentifier()]:
        advice = f"Leave it out here, and begin the check's command with `env {odd[0]}=VALUE`."
        return f"a shell cannot pass on {odd[0]}. {advice}"
    return None


def _not_needed(variables: Variables, needed: Collection[str]) -> tuple[list[str], list[str]]:
    """Return those that the project names, and the others."""
    names = sorted(set(variables).difference(needed))
    return [n for n in names if variables[n]], [n for n in names if not variables[n]]


def _keep_answer(repo: Repository, variables: Variables, needed: Collection[str]) -> list[str]:
    """Note in this clone's Git config that the others are not needed. Return lines on that."""
    lines = []
    for setting, names in zip((DECLINED, UNUSED), _not_needed(variables, needed), strict=True):
        if names:
            repo.add_setting(setting, " ".join(names))
            lines.append(
                f"The checks do without {some(names)}: see `git config --get-all {setting}`."
            )
    OpenQuestion(repo).close()
    return lines
