"""Command lines that we print for the user to run."""

import shlex
from collections.abc import Iterable


class Command:
    """What to run next: one of our verbs, a shell line, or several of those in turn.

    Code asks for the `verb`, and never reads the text that `str` gives. This is a plain class
    because the hook's fast path imports it, and a tuple would reach JSON as a list.
    """

    __slots__ = ("args", "line", "steps", "verb")

    def __init__(
        self,
        verb: str | None,
        args: tuple[str, ...] = (),
        *,
        line: str = "",
        steps: "tuple[Command, ...]" = (),
    ) -> None:
        self.verb = verb
        """None for a shell line, and for a chain."""
        self.args = args
        self.line = line
        self.steps = steps

    @property
    def first(self) -> "Command":
        """Return the first step of a chain, or else the command itself."""
        return self.steps[0] if self.steps else self

    def __str__(self) -> str:
        if self.verb is not None:
            return shlex.join(("git", "comet", self.verb, *self.args))
        return self.line or " && ".join(map(str, self.steps))

    def __repr__(self) -> str:
        return f"<Command {self}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Command) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[object, ...]:
        return self.verb, self.args, self.line, self.steps


class FileCommand(Command):
    """A shell line that only stages or renames files, so that `doctor --fix` may run it."""

    __slots__ = ()


def comet(verb: str, *args: str) -> Command:
    return Command(verb, args)


def shell(line: str) -> Command:
    """Return a line for the shell, which the caller has quoted."""
    return Command(None, line=line)


def chain(*commands: Command | None) -> Command:
    """Return a command that runs these in turn, until one fails. None is skipped."""
    steps: list[Command] = []
    for command in commands:
        if command:
            steps += command.steps or (command,)
    return steps[0] if len(steps) == 1 else Command(None, steps=tuple(steps))


def after_asking_for(names: Iterable[str], command: Command) -> Command:
    """Return a command that reads each unset variable, unseen, and then runs `command`."""
    read = "exec 2>&-; trap 'stty echo' 0; trap exit 2; stty -echo; read -r v; printf %s \"$v\""
    ask = """{{ test -n "${0}" || {{ printf '{0}=' && {0}=$({1}) && export {0} && echo; }}; }}"""
    return chain(*(shell(ask.format(name, read)) for name in sorted(names)), command)


def git_add_ignored(*paths: str) -> Command:
    return FileCommand(None, line=shlex.join(("git", "add", "-f", "--", *paths)))


def git_move(old: str, new: str) -> Command:
    """Return a `git mv` command that runs from any folder, since `git mv` takes no `:/` paths."""
    line = f'git -C "$(git rev-parse --show-toplevel)" mv -- {shlex.join((old, new))}'
    return FileCommand(None, line=line)
