"""The server's hook: the client's rules, on the ledger that the server will hold after the push."""

from collections.abc import Sequence
from dataclasses import replace

from comet_git.evidence.ledger import LEDGER_REF, Ledger
from comet_git.evidence.names import is_ledger, ledger_name
from comet_git.gate.append_only import moves_ledger, require_growth
from comet_git.gate.gate import Gate
from comet_git.gate.push import RefVerdict, cases_for, judge_ref
from comet_git.gate.updates import DefaultBranch, Update
from comet_git.git.remote import HEADS, likely_default
from comet_git.git.repository import Repository
from comet_git.model.commands import comet
from comet_git.project.project import Projects

_RECORDING = tuple(comet(verb) for verb in ("eval", "verify", "approve"))


def own_default_branch(repo: Repository) -> DefaultBranch:
    """What `ls-remote` would lead a client to."""
    branch = repo.branch()
    if not (branch and repo.commit_at(branch)):
        branch = likely_default(repo.git("for-each-ref", "--format=%(refname)", HEADS).split("\n"))
    return DefaultBranch(branch, branch and repo.commit_at(branch))


def pre_receive(repo: Repository, updates: Sequence[Update]) -> list[RefVerdict]:
    projects, default = Projects(repo), own_default_branch(repo)
    name = ledger_name(projects, *default)
    to_ledger = {each.ref: each for each in updates if moves_ledger(repo, each, name)}
    for update in to_ledger.values():
        require_growth(repo, update, repo.commit_at(LEDGER_REF))

    # No ref has moved yet, so a ledger that travels with the branch is known only from the input.
    def after_push(ref: str) -> str | None:
        return to_ledger[ref].new if ref in to_ledger else repo.commit_at(ref)

    tip = after_push(name)
    if not (tip and is_ledger(repo.objects, tip)):
        tip = after_push(LEDGER_REF)
    gate = Gate(projects, Ledger(repo, tip), default.tip)
    others = [update for update in updates if update.ref not in to_ledger]
    cases = cases_for(repo, others, default, own=True)
    return [_then_publish(judge_ref(gate, ref, case)) for ref, case in cases.items()]


def _then_publish(judged: RefVerdict) -> RefVerdict:
    """Whoever gets this far has no client hook to publish the records for them."""
    command = judged.judgement.next
    if not command or not command.startswith(_RECORDING):
        return judged
    both = f"{command} && {comet('evidence', 'sync')}"
    return replace(judged, judgement=replace(judged.judgement, next=both))
