"""A hook's input, and where the default branch stands. Every push imports this."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from comet_git.git.remote import Remote
from comet_git.git.repository import Repository
from comet_git.model.errors import BadInput


class Update(NamedTuple):
    """One ref of a push. None stands for the zero id."""

    ref: str
    old: str | None
    new: str | None


class DefaultBranch(NamedTuple):
    ref: str | None
    tip: str | None


def _fields(text: str, width: int) -> list[list[str]]:
    # From the right: pre-push's first field is whatever the user typed, spaces and all.
    lines = [line.rsplit(" ", width - 1) for line in text.split("\n") if line]
    for fields in lines:
        if len(fields) != width or not all(fields):
            line = " ".join(fields)[:200]
            raise BadInput("bad_hook_input", f"not a line of this hook's input: {line!r}")
    return lines


def _object_id(text: str) -> str | None:
    if len(text) not in (40, 64) or text.strip("0123456789abcdef"):
        raise BadInput("bad_hook_input", f"the hook's input holds {text[:70]!r}, not an object id")
    return text if text.strip("0") else None


def pre_push_updates(text: str) -> list[Update]:
    lines = _fields(text, 4)
    return [Update(ref, _object_id(old), _object_id(new)) for _, new, ref, old in lines]


def pre_commit_updates(repo: Repository, env: Mapping[str, str]) -> list[Update]:
    """pre-commit keeps the input from its hooks, and names the first ref in variables instead."""
    ref = env.get("PRE_COMMIT_REMOTE_BRANCH")
    if not ref:
        return []
    local = env.get("PRE_COMMIT_TO_REF") or env.get("PRE_COMMIT_LOCAL_BRANCH") or "HEAD"
    return [Update(ref, None, repo.resolve(local))]


def pre_receive_updates(text: str) -> list[Update]:
    return [Update(ref, _object_id(old), _object_id(new)) for old, new, ref in _fields(text, 3)]


def known_default(remote: Remote, updates: Sequence[Update]) -> DefaultBranch:
    """With no fetch, which most pushes never need."""
    branch = remote.default_branch(ask=True)
    for update in updates:
        if update.ref == branch:
            return DefaultBranch(branch, update.old and remote.repo.commit_at(update.old))
    return DefaultBranch(branch, branch and remote.known_tip(branch))


def base_of(repo: Repository, ref: str, commit: str, default: DefaultBranch) -> str | None:
    """The commit whose Skills a branch is excused."""
    if ref == default.ref or default.tip is None:
        return default.tip
    return repo.merge_base(default.tip, commit)
