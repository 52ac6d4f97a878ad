"""Command lines that we print for the user to run."""

import shlex


def comet(*arguments: str) -> str:
    return shlex.join(("git", "comet", *arguments))


def git_move(old: str, new: str) -> str:
    """Return a `git mv` command that runs from any folder, since `git mv` takes no `:/` paths."""
    return f'git -C "$(git rev-parse --show-toplevel)" mv -- {shlex.join((old, new))}'
