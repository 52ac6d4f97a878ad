"""`init --env -`: ask which of the user's variables the checks need, and keep the answer."""

import re
import sys
from collections.abc import Collection
from difflib import get_close_matches

from comet_git.gate import (
    ANSWER_VARIABLES,
    DECLINED,
    UNUSED,
    OpenQuestion,
    Variables,
)
from comet_git.git.repository import Repository
from comet_git.model.errors import BadInput
from comet_git.model.wording import some
from comet_git.output.report import tell
from comet_git.verify import variable_lines

ASK = "-"
_NONE = "none"


def ask_which_are_needed(variables: Variables) -> list[str]:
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
        wrong = f"word {names.index(unknown[0]) + 1} is not in the list" if names else "it is empty"
        problem = f"that answer was not taken: {wrong}. "
        problem += f"Did you mean {some(like)}?" if like else f"Give names from it, or `{_NONE}`."
        if sys.stdin.isatty():
            tell(problem)
    raise BadInput("no_answer", problem, ANSWER_VARIABLES)


def keep_answer(repo: Repository, variables: Variables, needed: Collection[str]) -> list[str]:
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
