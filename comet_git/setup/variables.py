"""`init --env`: list variables for the checks; with `-`, ask which, and keep the answer."""

import re
import sys
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from comet_git.gate import (
    ANSWER_VARIABLES,
    DECLINED,
    UNUSED,
    OpenQuestion,
    UnlistedVariables,
    Variables,
)
from comet_git.git.repository import Repository
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput
from comet_git.model.wording import some
from comet_git.output.report import tell
from comet_git.project.project import Projects
from comet_git.project.worktree import worktree_project
from comet_git.setup.config_file import current_config, write_settings
from comet_git.verify import variable_lines

ASK = "-"
_NONE = "none"


def list_variables(repo: Repository, given: Sequence[str]) -> list[str]:
    """Add these names to `loop.env`. With `-` among them, ask which others belong there.

    Return the lines that say what was done.
    """
    lines: list[str] = []
    names = [name for name in given if name != ASK]
    found = UnlistedVariables(worktree_project(Projects(repo))).open() if ASK in given else {}
    if variables := {name: place for name, place in found.items() if name not in names}:
        names += _ask_which_are_needed(variables)
    if names:
        listed = (current_config(repo) or {}).get("loop", {}).get("env", [])
        write_settings(repo, {("loop", "env"): list(dict.fromkeys([*listed, *names]))})
        lines.append(f"The setup and the checks get {some(names, 10)} from your shell.")
    if ASK in given:
        lines += _keep_answer(repo, variables, names)
    return lines


def answer_without_config(repo: Repository) -> list[str]:
    """Take the answer in a bare clone, or on a branch that has no config to list a variable in."""
    variables = OpenQuestion(repo).read()
    needed = _ask_which_are_needed(variables) if variables else []
    lines = _keep_answer(repo, variables, needed)
    if needed:
        lines.append(f"Add {some(needed, 10)} to loop.env, on a branch that has {CONFIG_PATH}.")
    return lines


def _ask_which_are_needed(variables: Variables) -> list[str]:
    """Read the names from standard input. There is no default, since either could do harm."""
    tell("The checks do not get these variables of yours. A test that lacks one may skip itself.")
    tell("\n".join(variable_lines(variables)))
    problem = f"no answer was given; without a terminal, pipe it in: echo NAME | {ANSWER_VARIABLES}"
    tell(f"Which do they need? Type the names, or `{_NONE}`:")
    while line := sys.stdin.buffer.readline(1 << 20):
        names = re.findall(r"[^\s,$]+", line.decode("utf-8-sig", "replace"))
        if [name.lower() for name in names] == [_NONE]:
            return []
        unknown = [name for name in names if name not in variables]
        if names and not unknown:
            return names
        # An unknown word may be a value, so it is not printed.
        like = [name for word in unknown for name in get_close_matches(word.upper(), variables, 1)]
        wrong = "it is empty"
        if unknown:
            wrong = f"word {names.index(unknown[0]) + 1} is no name from the list"
        advice = f"Did you mean {some(like)}?" if like else f"Give names, or `{_NONE}` alone."
        problem = f"that answer was not taken: {wrong}. {advice}"
        if sys.stdin.isatty():
            tell(problem)
    raise BadInput("no_answer", problem, ANSWER_VARIABLES)


def _keep_answer(repo: Repository, variables: Variables, needed: Collection[str]) -> list[str]:
    """Note in this clone's Git config that the others are not needed. Return lines on that."""
    others = sorted(set(variables).difference(needed))
    named = [name for name in others if variables[name]]
    lines = []
    for setting, names in ((DECLINED, named), (UNUSED, [n for n in others if n not in named])):
        if names:
            repo.add_setting(setting, " ".join(names))
            lines.append(
                f"The checks do without {some(names)}: see `git config --get-all {setting}`."
            )
    OpenQuestion(repo).close()
    return lines
