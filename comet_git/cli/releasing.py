"""The gate, in the form that `audit`, `publish` and `evidence export` take it."""

from comet_git.gate.changes import landed_changes
from comet_git.gate.gate import Gate
from comet_git.gate.opening import open_gate
from comet_git.gate.tags import release_tag, released_by
from comet_git.git.repository import Repository
from comet_git.release.rules import Rules


def open_rules(repo: Repository, *, fetch: bool) -> Rules:
    branch, tip = open_gate(repo, fetch=fetch).default
    if repo.bare and tip is None:
        branch, tip = repo.branch(), repo.commit_at("HEAD")
    return Rules(Gate, landed_changes, release_tag, released_by, branch, tip)
