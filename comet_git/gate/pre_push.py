"""The client's hook. It reads evidence and never evaluates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from comet_git.evidence.ledger import Ledger
from comet_git.evidence.losses import loss_notes
from comet_git.evidence.names import ledger_name
from comet_git.evidence.sync import sync
from comet_git.gate.append_only import moves_ledger, require_growth
from comet_git.gate.gate import Gate, Scope
from comet_git.gate.push import RefVerdict, cases_for, is_draft, judge_ref, needs_evidence
from comet_git.gate.updates import DefaultBranch, Update
from comet_git.git.remote import Remote
from comet_git.git.repository import Repository
from comet_git.model.errors import CannotCheck
from comet_git.project.project import Projects


class JudgedPush(NamedTuple):
    refs: Sequence[RefVerdict] = ()
    warnings: Sequence[str] = ()


def pre_push(
    repo: Repository, remote: Remote, updates: Sequence[Update], default: DefaultBranch
) -> JudgedPush:
    projects, ledger = Projects(repo), Ledger(repo)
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
    return JudgedPush(judged, warnings + [f"warning: {note}" for note in loss_notes(ledger)])


def _judge(gate: Gate, ref: str, case: Scope) -> RefVerdict:
    judged = judge_ref(gate, ref, case)
    if not judged.refused or judged.problem:
        return judged
    from comet_git.gate.status import after_committing_config

    judgement = after_committing_config(judged.judgement, gate.project(case.commit))
    return replace(judged, judgement=judgement)
