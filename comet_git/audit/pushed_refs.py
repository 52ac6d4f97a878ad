"""The commits that the gate had to allow: releases, other tags, and the tips of pushed branches."""

from collections import defaultdict
from typing import NamedTuple

from comet_git.gate.tags import TAGS
from comet_git.git.remote import HEADS, usual_remote
from comet_git.git.repository import Repository
from comet_git.model.files import matches
from comet_git.model.policy import Policy


class Tip(NamedTuple):
    name: str
    """As people say it: `origin/main`."""
    default: bool


def tags_by_commit(repo: Repository, policy: Policy) -> dict[str, list[str]]:
    listing = repo.git("for-each-ref", "--format=%(refname)", TAGS)
    found = defaultdict(list)
    for ref in listing.split("\n") if listing else ():
        if not matches(ref, policy.draft_refs) and (commit := repo.commit_at(ref)):
            found[commit].append(ref.removeprefix(TAGS))
    return found


def tips_by_commit(
    repo: Repository, policy: Policy, default_branch: str | None, default_tip: str | None
) -> dict[str, Tip]:
    """Where the remote's branches are, and where this clone's reflogs have seen them."""
    remote = usual_remote(repo)
    prefix, label = HEADS, ""
    if remote and not repo.bare:
        prefix, label = f"refs/remotes/{remote.name}/", f"{remote.name}/"
    elif not repo.bare:
        return {}
    listing = repo.git("for-each-ref", "--format=%(objectname) %(refname)", prefix)
    logged = repo.attempt(
        "log", "-g", "--no-show-signature", "--format=%H %gD", f"--glob={prefix}*"
    )
    lines = [*listing.split("\n"), *(logged.stdout.split("\n") if listing else ())]
    if default_branch and default_tip:
        lines.insert(0, f"{default_tip} {prefix}{default_branch.removeprefix(HEADS)}")
    found: dict[str, Tip] = {}
    for line in filter(None, lines):
        commit, _, ref = line.partition(" ")
        name = ref.partition("@{")[0].removeprefix(prefix)
        if name in ("HEAD", policy.ledger_branch) or matches(HEADS + name, policy.draft_refs):
            continue
        default = HEADS + name == default_branch
        if commit not in found or default:
            found[commit] = Tip(label + name, default)
    return found
