"""The client's hook. It reads evidence and never evaluates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from comet_git.evidence.ledger import Ledger
from comet_git.evidence.losses import loss_notes
from comet_git.evidence.names import ledger_name
from comet_git.evidence.sync import sync
from comet_git.gate.append_only import moves_ledger, require_growth
from comet_git.gate.gate import Case, Gate
from comet_git.gate.push import (
    DefaultBranch,
    RefJudgement,
    Update,
    cases_for,
    input_fields,
    is_draft,
    judge_ref,
    needs_evidence,
    object_id,
)
from comet_git.git.remote import Remote
from comet_git.git.repository import Repository
from comet_git.model.errors import CannotCheck
from comet_git.project.project import Projects


class JudgedPush(NamedTuple):
    refs: Sequence[RefJudgement] = ()
    warnings: Sequence[str] = ()


def parse_updates(text: str) -> list[Update]:
    lines = input_fields(text, 4)
    return [Update(ref, object_id(old), object_id(new)) for _, new, ref, old in lines]


def pre_commit_updates(repo: Repository, env: Mapping[str, str]) -> list[Update]:
    """pre-commit keeps the input from its hooks, and names the first ref in variables instead."""
    ref = env.get("PRE_COMMIT_REMOTE_BRANCH")
    if not ref:
        return []
    local = env.get("PRE_COMMIT_TO_REF") or env.get("PRE_COMMIT_LOCAL_BRANCH") or "HEAD"
    return [Update(ref, None, repo.resolve(local))]


def pre_push(repo: Repository, remote: Remote, updates: Sequence[Update]) -> JudgedPush:
    if not updates:
        return JudgedPush()
    projects, ledger = Projects(repo), Ledger(repo)
    default = _known_default(remote, updates)
    name = ledger_name(projects, *default)
    to_ledger = [update for update in updates if moves_ledger(repo, update, name)]
    for update in to_ledger:
        require_growth(repo, update)
    updates = [update for update in updates if update not in to_ledger]

    gate, cases = Gate(projects, ledger, default.tip), cases_for(repo, updates, default, own=True)
    if not any(needs_evidence(gate, case) for case in cases.values()):
        return JudgedPush()

    # A push from here would land first, and the outer one would then find the ledger moved.
    carried = any(update.ref == name for update in to_ledger)
    warnings = []
    try:
        sync(ledger, remote, publish=repo.switch("comet.publish", True) and not carried)
    except CannotCheck as error:
        if not all(is_draft(gate, ref, case) for ref, case in cases.items()):
            raise
        warnings.append(f"warning: {error}")
    else:
        branch = remote.default_branch(ask=True)
        if (fetched := DefaultBranch(branch, branch and remote.fetched(branch))) != default:
            gate = Gate(projects, ledger, fetched.tip)
            cases = cases_for(repo, updates, fetched, own=True)
    judged = [_judge(gate, ref, case) for ref, case in cases.items()]
    return JudgedPush(judged, warnings + loss_notes(ledger))


def _judge(gate: Gate, ref: str, case: Case) -> RefJudgement:
    judged = judge_ref(gate, ref, case)
    if not judged.refused or judged.problem:
        return judged
    from comet_git.gate.status import after_committing_config

    judgement = after_committing_config(judged.judgement, gate.project(case.commit))
    return replace(judged, judgement=judgement)


def _known_default(remote: Remote, updates: Sequence[Update]) -> DefaultBranch:
    """With no fetch, which most pushes never need."""
    branch = remote.default_branch(ask=True)
    for update in updates:
        if update.ref == branch:
            return DefaultBranch(branch, update.old and remote.repo.commit_at(update.old))
    return DefaultBranch(branch, branch and remote.known_tip(branch))
