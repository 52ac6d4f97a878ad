"""What a push must show: the same rules for the client's hook, the server's, and `verify`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from comet_git.gate.gate import Case, Gate
from comet_git.gate.tags import TAGS
from comet_git.git.objects import unreadable
from comet_git.git.repository import Repository
from comet_git.model.errors import BadInput
from comet_git.model.files import matches
from comet_git.model.policy import Policy
from comet_git.model.verdict import Judgement

# The last two are how a host files a pull request, which is judged when it is merged.
_NOT_JUDGED = ("refs/comet/", "refs/notes/", "refs/pull/", "refs/merge-requests/")


class Update(NamedTuple):
    """One ref of a push. None stands for the zero id."""

    ref: str
    old: str | None
    new: str | None


class DefaultBranch(NamedTuple):
    ref: str | None
    tip: str | None


@dataclass(frozen=True)
class RefJudgement:
    ref: str
    draft: bool
    judgement: Judgement
    problem: BadInput | None = None
    """Why the commit could not be judged at all."""

    @property
    def refused(self) -> bool:
        return not self.draft and (self.problem is not None or not self.judgement.allowed)


def input_fields(text: str, width: int) -> list[list[str]]:
    # From the right: pre-push's first field is whatever the user typed, spaces and all.
    lines = [line.rsplit(" ", width - 1) for line in text.split("\n") if line]
    for fields in lines:
        if len(fields) != width or not all(fields):
            line = " ".join(fields)[:200]
            raise BadInput("bad_hook_input", f"not a line of this hook's input: {line!r}")
    return lines


def object_id(text: str) -> str | None:
    if len(text) not in (40, 64) or text.strip("0123456789abcdef"):
        raise BadInput("bad_hook_input", f"the hook's input holds {text[:70]!r}, not an object id")
    return text if text.strip("0") else None


def case_for(repo: Repository, update: Update, default: DefaultBranch) -> Case | None:
    """None where there is nothing to judge: a deletion, or a ref that names no commit."""
    if update.new is None or update.ref.startswith(_NOT_JUDGED):
        return None
    commit = repo.commit_at(update.new)
    if commit is None:
        if repo.objects.lookup(update.new) is None:
            raise unreadable(update.new)
        return None
    if update.ref.startswith(TAGS):
        return Case(commit, lands=True, tag=update.ref)
    lands = update.ref == default.ref or default.ref is None
    base = default.tip if lands else default.tip and repo.merge_base(default.tip, commit)
    if base:
        return Case(commit, base, lands)
    why = "the remote has no default branch yet"
    if default.tip:
        why = "no merge base with the remote's default branch was found (a shallow clone?)"
    return Case(commit, None, lands, notes=(f"no Skill is excused: {why}",))


def cases_for(
    repo: Repository, updates: Sequence[Update], default: DefaultBranch, *, own: bool
) -> dict[str, Case]:
    cases = {update.ref: case_for(repo, update, default) for update in updates}
    return {ref: replace(case, own=own) for ref, case in cases.items() if case}


def is_draft(gate: Gate, ref: str, case: Case) -> bool:
    try:
        policy = gate.policy(gate.project(case.commit))
    except BadInput:
        policy = Policy()
    return matches(ref, policy.draft_refs)


def needs_evidence(gate: Gate, case: Case) -> bool:
    try:
        return gate.needs_evidence(case)
    except BadInput:
        return True


def judge_ref(gate: Gate, ref: str, case: Case) -> RefJudgement:
    draft = is_draft(gate, ref, case)
    try:
        judgement = gate.judge(case)
    except BadInput as problem:
        return RefJudgement(ref, draft, Judgement(case.commit), problem)
    return RefJudgement(ref, draft, judgement)
