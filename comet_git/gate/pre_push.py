"""The client's hook. It reads evidence and never evaluates."""

from collections.abc import Sequence

from comet_git.evidence.ledger import LEDGER_REF, Ledger
from comet_git.evidence.sync import sync
from comet_git.gate.gate import Gate
from comet_git.gate.push import (
    DefaultBranch,
    RefJudgement,
    Update,
    cases_for,
    judge_ref,
    needs_evidence,
    object_id,
)
from comet_git.git.remote import Remote
from comet_git.git.repository import Repository
from comet_git.model.errors import BadInput
from comet_git.project.project import Projects


def parse_updates(text: str) -> list[Update]:
    updates = []
    for line in filter(None, text.split("\n")):
        # From the right: the local ref is whatever the user typed, spaces and all.
        fields = line.rsplit(" ", 3)
        if len(fields) != 4:
            raise BadInput("bad_hook_input", f"not a line of pre-push input: {line[:200]!r}")
        updates.append(Update(fields[2], object_id(fields[3]), object_id(fields[1])))
    return updates


def pre_push(repo: Repository, remote: Remote, updates: Sequence[Update]) -> list[RefJudgement]:
    if not cases_for(repo, updates, DefaultBranch(None, None), own=True):
        return []
    projects, ledger = Projects(repo), Ledger(repo)
    branch = remote.default_branch(ask=True)
    pushed = next((update for update in updates if update.ref == branch), None)
    tip = (
        pushed.old and repo.commit_at(pushed.old) if pushed else branch and remote.known_tip(branch)
    )
    gate = Gate(projects, ledger, tip)
    cases = cases_for(repo, updates, DefaultBranch(branch, tip), own=True)
    if not any(needs_evidence(gate, case) for case in cases.values()):
        return []

    carries_ledger = any(update.ref == LEDGER_REF for update in updates)
    publish = repo.switch("comet.publish", True) and not carries_ledger
    sync(ledger, remote, *filter(None, [branch]), publish=publish)
    if branch and (fetched := repo.commit_at(remote.tracking(branch))) != tip:
        gate = Gate(projects, ledger, fetched)
        cases = cases_for(repo, updates, DefaultBranch(branch, fetched), own=True)
    return [judge_ref(gate, ref, case) for ref, case in cases.items()]
