"""What the user asked of a run of the checks, and what to suggest once it has failed."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from comet_git.gate import Gate
from comet_git.model.commands import Command, comet, shell


class CheckOptions(Struct, frozen=True):
    fresh: bool = False
    only: tuple[str, ...] = ()
    """The names of the checks to run. With none, all run."""
    verbose: bool = False
    """Whether to print the output as it comes."""
    show: Callable[[str], None] | None = None
    """Prints a failure while other checks still run. The report then does not repeat it."""
    revisions: tuple[str, ...] = ()
    """As they were typed after `--rev`."""
    notes: bool = True
    """Whether the notes are shown. Those on variables are for the user, and not for an agent."""

    @property
    def words(self) -> list[str]:
        """Return the options that choose these checks."""
        return [word for name in self.only for word in ("--check", name)]


def same_again(gate: Gate, options: CheckOptions) -> Command:
    """Return the `verify` that runs these checks on the same files."""
    place = [word for revision in options.revisions for word in ("--rev", revision)]
    if not place:
        place = ["--worktree"] if gate.project.is_preview else list(gate.rev_option)
    return comet("verify", *place, *options.words)


def after_failure(
    gate: Gate, options: CheckOptions, failed: Sequence[str], log: Path | None
) -> Command | None:
    """Return the way to look closer at failed checks, or with none named at a failed setup.

    Each step is narrower or says more than the one before, so none is the command that failed.
    """
    is_here = gate.project.is_preview or (gate.is_head and not gate.repo.bare)
    words = ["--worktree"] if is_here else ["--rev", gate.commit[:12]]
    names = tuple(dict.fromkeys(failed)) or options.only
    words += CheckOptions(only=names).words
    is_same_place = gate.project.is_preview or not is_here
    if not is_same_place or set(names) != set(options.only):
        return comet("verify", *words)
    if not options.verbose:
        return comet("verify", *words, "-v")
    return shell(shlex.join(["cat", str(log)])) if log else comet("doctor")
