"""Finding a shell command that YAML changed by folding its lines into one.

Only the author knows whether a line goes on from the one before, so this goes by how it starts.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

WRAP_COLUMN = 80
"""YAML libraries wrap a long value here, at any space."""

_COMMAND = re.compile(
    r"""test\ (!\ |-[a-zA-Z]\ \S|["'$`]|\S+\ ([!=]?=|-[a-z]{2})\ )
    | (\[\[?|cat|cd|cmp|cp|diff|echo|exit|export|grep|mkdir|mv|rm|set|source|touch
      |bash|sh|python[\d.]*|node|ruby|bundle|php|composer|java|mvn|gradle|dotnet|cargo|go|cmake
      |git|docker|pip3?|uvx?|poetry|hatch|npm|npx|pnpm|bun|deno|shellcheck)\s
    | (\S*bin/)?(make|just|ctest|yarn|pytest|tox|nox|ruff|mypy|pyright|flake8|pylint|black
      |eslint|prettier|tsc|jest|vitest|false)(\s|$)
    | [!.]\ [\w./\[]
    | \./(\S+\.sh\b|gradlew|mvnw|configure|(bin|scripts?)/\S)""",
    re.VERBOSE,
)
_TAKES_A_COMMAND = re.compile(
    r"""( (^|[\n&|;({!])\s*+(\w++=\S*+\s*+)*+
    | (^|\s)(-[mc]|--|--with|-exec|if|elif|then|else|while|until|do)
    | (^|\s)(command|env|exec|nice|sudo|time|timeout\ \S+|xargs|npx|uvx|(ba)?sh|python[\d.]*
      |xvfb-run|(conda|mamba)\ run\ -[np]\ \S+|(uv|poetry|hatch|pdm|pipx|npm|pnpm|yarn)\ run
      )(\ -\S+|\ \w+=\S*)*
    | (docker|podman|kubectl)\ (compose\ )?(run|exec)\ [^\n&|;]* )$""",
    re.VERBOSE,
)
_TAKES_NAMES = re.compile(r"(^|\s)(pip3? install|shellcheck|chmod \S+)( -\S+)*$")
_HAS_SUBCOMMANDS = re.compile(
    r"(^|\s)(bazel|bun|cargo|deno|dotnet|git|go|helm|kubectl|make|mvn|npm|pnpm|yarn)( -\S+)*$"
)
_SUBCOMMAND = re.compile(r"(test|diff|grep) ")
_RUNS_NOTHING = re.compile(r"(^|[\n;&]\s*)(cd \S+|export( \w+=\S*)+|set( [-+]\w+| pipefail)+)$")
_OPERAND = re.compile(r"[-+&|;)}<>]|\d>|$")
_ASSIGNMENTS = re.compile(r"""^(\w+=('[^']*'|"[^"]*"|\$\([^)]*\)|[^\s;&|])*+\s*)+""")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(\\.|[^"\\])*"|(?P<comment>(?<!\S)#.*\n?)""")


def is_changed_by_folding(value: str, typed: Sequence[str], *, may_be_wrapped: bool) -> bool:
    """Return whether `value` lacks a line break that the command needs.

    `typed` are its lines in the file. `may_be_wrapped` is for the styles that YAML libraries write.
    """
    in_list = False
    for before, line in pairwise(each for each in typed if each.strip()):
        last, (first, *more) = before.split()[-1].lstrip("'\""), line.split()
        in_list = bool(_TAKES_NAMES.search(before)) or (in_list and not more)
        if in_list or (may_be_wrapped and len(f"{before} {first}") > WRAP_COLUMN):
            continue
        line = line.strip()
        head, folded, _ = value.partition(last + " " + line.rstrip("'\""))
        if folded and _needs_break(head + last, line):
            return True
    return False


def _needs_break(command: str, line: str) -> bool:
    """Return whether `line` loses its meaning when it is joined to `command` by a space."""
    bare = _QUOTED.sub(lambda found: "\n" if found["comment"] else "_", command)
    if re.search("['\"]", bare):
        return False
    if bare.endswith("\n"):
        return not line.startswith("#")
    if bare.endswith("\\"):
        return True
    line = _ASSIGNMENTS.sub("", line)
    if _RUNS_NOTHING.search(bare):
        return not _OPERAND.match(line)
    if not _COMMAND.match(line) or _TAKES_A_COMMAND.search(bare):
        return False
    return not (_HAS_SUBCOMMANDS.search(bare) and _SUBCOMMAND.match(line))
