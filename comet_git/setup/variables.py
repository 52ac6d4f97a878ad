"""`init --env -`: ask which of the user's variables the checks need, and keep the answer."""

import re
import sys
from collections.abc import Collection

from comet_git.gate import (
    ANSWER_VARIABLES,
    DECLINED,
    UNUSED,
    OpenQuestion,
    UnlistedVariables,
    Variables,
)
from comet_git.git.repository import Repository
from comet_git.model.errors import BadInput
from comet_git.model.wording import some
from comet_git.output.report import tell
from comet_git.project.project import Project
from comet_git.verify import variable_lines

ASK = "-"
_NONE = "none"


def open_variables(project: Project) -> Variables:
    """Return those without an answer: of this shell, and of any that a refusal came from."""
    variables, loop = UnlistedVariables(project), project.config.loop
    commands = " ".join(check.run or "" for check in loop.checks)
    found = OpenQuestion(project.projects.repo).including(variables.lacking(loop.env, commands))
    return variables.unanswered({n: place for n, place in found.items() if n not in loop.env})


def ask_which_are_needed(variables: Variables) -> list[str]:
    """Read the names from standard input. There is no default, since either could do harm."""
    tell("The checks do not get these variables of yours. A test that lacks one may skip itself.")
    tell("\n".join(variable_lines(variables)))
    while True:
        tell(f"Which do they need? Type the names, or `{_NONE}`:")
        if not (line := sys.stdin.buffer.readline(1 << 20)):
            message = (
                "no answer was given. Run this in a terminal, or pipe the answer in: "
                f"echo NAME | {ANSWER_VARIABLES}"
            )
            raise BadInput("no_answer", message, ANSWER_VARIABLES)
        names = re.findall(r"[^\s,]+", line.decode("utf-8-sig", "replace"))
        if [name.lower() for name in names] == [_NONE]:
            return []
        # A word that is no name of these may be a value, so it is not printed.
        if names and all(name in variables for name in names):
            return names
        tell("Give only names from this list, spelt as they are there.")


def keep_answer(repo: Repository, variables: Variables, needed: Collection[str]) -> list[str]:
    """Note in this clone's Git config that the others are not needed. Return lines on that."""
    others = sorted(set(variables).difference(needed))
    named = [name for name in others if variables[name]]
    lines = []
    for setting, names in ((DECLINED, named), (UNUSED, [n for n in others if n not in named])):
        if names:
            repo.git("config", "--add", setting, " ".join(names))
            lines.append(f"The checks do without {some(names)}: see `git config {setting}`.")
    OpenQuestion(repo).close()
    return lines
