"""The lines of first parents that an audit walks."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from comet_git.git.repository import Repository
from comet_git.model.commands import comet
from comet_git.model.errors import BadInput

Line = Sequence[tuple[str, str | None]]
"""Commits with their first parents, oldest first."""

LONGEST_PUSH = 30
"""How many commits, or edits, an audit tries as one push."""


class Range(NamedTuple):
    head: str
    excluded: tuple[str, ...]
    """The commits left out of the range, as `^COMMIT` arguments for `rev-list`."""


def parse_range(repo: Repository, typed: str) -> Range:
    if "..." in typed:
        message = f"{typed!r} is not one line of history; give REV or OLD..NEW"
        raise BadInput("bad_range", message, comet("audit", typed.replace("...", "..")))
    old, dots, new = typed.rpartition("..")
    return Range(repo.resolve(new or "HEAD"), (f"^{repo.resolve(old or 'HEAD')}",) if dots else ())


def _listed(repo: Repository, *arguments: str) -> Line:
    listing = repo.git("rev-list", "--parents", "--reverse", *arguments, "--")
    lines = (line.split(" ") for line in listing.splitlines())
    return [(ids[0], ids[1] if len(ids) > 1 else None) for ids in lines]


def line_to(repo: Repository, head: str, *limits: str) -> Line:
    return _listed(repo, "--first-parent", head, *limits)


def lead_in(repo: Repository, base: str, tips: Collection[str]) -> Line:
    """Return the commits up to `base` that may have been pushed together with those after it."""
    line = line_to(repo, base, f"--max-count={LONGEST_PUSH}")
    return line[max((n + 1 for n, (commit, _) in enumerate(line) if commit in tips), default=0) :]


def merged_lines(
    repo: Repository, within: Range, line: Line, shipped: Collection[str]
) -> Iterator[Line]:
    """Yield the first-parent lines, newest first, to pushed or tagged commits behind merges."""
    walked = {commit for commit, _ in line}
    if walked.issuperset(shipped):
        return
    parents = dict(_listed(repo, "--topo-order", within.head, *within.excluded))
    for end in (commit for commit in reversed(parents) if commit in shipped):
        side: list[tuple[str, str | None]] = []
        commit: str | None = end
        while commit is not None and commit in parents and commit not in walked:
            walked.add(commit)
            side.append((commit, parents[commit]))
            commit = parents[commit]
        if side:
            yield side[::-1]
