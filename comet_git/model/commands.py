"""Command lines that we print for the user to run."""

import shlex


def comet(*arguments: str) -> str:
    return shlex.join(("git", "comet", *arguments))
