"""A gate for a command typed in a clone, under the policy that a push would meet."""

from dataclasses import replace
from typing import NamedTuple

from comet_git.evidence.ledger import Ledger
from comet_git.evidence.losses import loss_notes
from comet_git.evidence.sync import sync
from comet_git.gate.gate import Gate, Scope
from comet_git.gate.push import RefVerdict, cases_for, judge_ref
from comet_git.gate.tags import TAGS
from comet_git.gate.updates import DefaultBranch, Update
from comet_git.git.objects import Objects
from comet_git.git.remote import HEADS, usual_remote
from comet_git.git.repository import Repository
from comet_git.model.verdict import CommitVerdict
from comet_git.project.project import Projects


class GateContext(NamedTuple):
    gate: Gate
    default: DefaultBranch


def open_gate(repo: Repository, *, fetch: bool, objects: Objects | None = None) -> GateContext:
    """`fetch` first brings the ledger and the default branch up to date, if there is a remote."""
    ledger, remote = Ledger(repo, objects=objects), usual_remote(repo)
    branch = tip = None
    if remote:
        if fetch:
            sync(ledger, remote, publish=False)
        branch = remote.default_branch(ask=fetch)
        if branch:
            tip = remote.fetched(branch) if fetch else remote.known_tip(branch)
    return GateContext(Gate(Projects(repo, objects), ledger, tip), DefaultBranch(branch, tip))


def judge_push_of_head(opened: GateContext) -> RefVerdict:
    """What `git push` would meet now. A detached HEAD is taken for a new branch."""
    repo = opened.gate.repo
    ref = repo.branch() or f"{HEADS}HEAD"
    update = Update(ref, None, repo.resolve("HEAD"))
    return judge_ref(opened.gate, ref, cases_for(repo, [update], opened.default, own=True)[ref])


def judge_revision(
    repo: Repository, revision: str, base: str | None, *, fetch: bool
) -> CommitVerdict:
    """With a base, as a merge into it: the base supplies the policy, and the merge base excuses."""
    commit = repo.resolve(revision)
    gate = open_gate(repo, fetch=fetch).gate
    judgement = _judge(gate, revision, commit, base)
    return replace(judgement, warnings=tuple(loss_notes(gate.ledger)))


def _judge(gate: Gate, revision: str, commit: str, base: str | None) -> CommitVerdict:
    repo = gate.repo
    if base is None:
        name = repo.attempt("rev-parse", "--symbolic-full-name", revision).stdout.strip()
        return gate.judge(Scope(commit, lands=True, tag=name if name.startswith(TAGS) else None))
    target = repo.resolve(base)
    fork = repo.merge_base(target, commit)
    notes = () if fork else (f"no Skill is excused: no merge base with {base} (a shallow clone?)",)
    return Gate(gate.projects, gate.ledger, target).judge(Scope(commit, fork, True, notes=notes))
