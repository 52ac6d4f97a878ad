"""What a push must show: the same rules for the client's hook, the server's, and `verify`."""

from collections.abc import Sequence
from dataclasses import replace

from comet_git.gate.gate import Gate, Scope
from comet_git.gate.tags import TAGS
from comet_git.gate.updates import DefaultBranch, Update, base_of
from comet_git.git.objects import unreadable
from comet_git.git.repository import Repository
from comet_git.model.errors import BadInput
from comet_git.model.files import matches
from comet_git.model.policy import Policy
from comet_git.model.values import immutable
from comet_git.model.verdict import CommitVerdict

# The last two are how a host files a pull request, which is judged when it is merged.
_NOT_JUDGED = ("refs/comet/", "refs/notes/", "refs/pull/", "refs/merge-requests/")


@immutable
class RefVerdict:
    ref: str
    draft: bool
    judgement: CommitVerdict
    problem: BadInput | None = None
    """Why the commit could not be judged at all."""

    @property
    def refused(self) -> bool:
        return not self.draft and (self.problem is not None or not self.judgement.allowed)


def case_for(repo: Repository, update: Update, default: DefaultBranch) -> Scope | None:
    """None where there is nothing to judge: a deletion, or a ref that names no commit."""
    if update.new is None or update.ref.startswith(_NOT_JUDGED):
        return None
    commit = repo.commit_at(update.new)
    if commit is None:
        if repo.objects.lookup(update.new) is None:
            raise unreadable(update.new)
        return None
    if update.ref.startswith(TAGS):
        return Scope(commit, lands=True, tag=update.ref)
    lands = update.ref == default.ref or default.ref is None
    base = base_of(repo, update.ref, commit, default)
    if base:
        return Scope(commit, base, lands)
    why = "the remote has no default branch yet"
    if default.tip:
        why = "no merge base with the remote's default branch was found (a shallow clone?)"
    return Scope(commit, None, lands, notes=(f"no Skill is excused: {why}",))


def cases_for(
    repo: Repository, updates: Sequence[Update], default: DefaultBranch, *, own: bool
) -> dict[str, Scope]:
    cases = {update.ref: case_for(repo, update, default) for update in updates}
    return {ref: replace(case, own=own) for ref, case in cases.items() if case}


def is_draft(gate: Gate, ref: str, case: Scope) -> bool:
    try:
        policy = gate.policy(gate.project(case.commit))
    except BadInput:
        policy = Policy()
    return matches(ref, policy.draft_refs)


def needs_evidence(gate: Gate, case: Scope) -> bool:
    try:
        return gate.needs_evidence(case)
    except BadInput:
        return True


def judge_ref(gate: Gate, ref: str, case: Scope) -> RefVerdict:
    draft = is_draft(gate, ref, case)
    try:
        judgement = gate.judge(case)
    except BadInput as problem:
        return RefVerdict(ref, draft, CommitVerdict(case.commit), problem)
    return RefVerdict(ref, draft, judgement)
