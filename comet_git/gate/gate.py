"""Judging commits. Hooks, `status`, `gate`, `eval`, `audit` and `publish` all come through here."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

from comet_git.evidence.gather import gather
from comet_git.evidence.ledger import Ledger
from comet_git.gate.baseline import with_baseline
from comet_git.gate.changed_skills import changed_skills
from comet_git.gate.changes import changes_at_stake, judge_changes
from comet_git.gate.remedies import remedy_for
from comet_git.gate.tags import released_by
from comet_git.model.cell import Inputs, Setup
from comet_git.model.commands import comet
from comet_git.model.errors import BadInput, Rejected
from comet_git.model.evidence import Evidence
from comet_git.model.grants import RequiredApproval
from comet_git.model.policy import ApprovalAction, Policy
from comet_git.model.records import Record, Trial
from comet_git.model.values import immutable
from comet_git.model.verdict import (
    INVALID_INPUTS,
    CommitVerdict,
    RequirementVerdict,
    SkillVerdict,
    Status,
)
from comet_git.policy.decide import decide
from comet_git.policy.trust import needs_signature, setup_objection
from comet_git.project.project import Project, Projects

_TRUST = "--trust-setup"


@immutable
class Scope:
    """A commit to judge."""

    commit: str
    base: str | None = None
    """Skills with the same fingerprints here are excused."""
    lands: bool = False
    """It goes to the default branch or gets a tag, so its changes must be verified."""
    only: tuple[str, ...] | None = None
    """Judge just these Skills."""
    own: bool = False
    """The user's own commit, so that a `next:` line may run the agent that it names."""
    notes: tuple[str, ...] = ()
    tag: str | None = None
    """The full name of the tag that it gets. A Skill's release tag is judged on that Skill."""


class Gate:
    def __init__(
        self, projects: Projects, ledger: Ledger, authority: str | None, now: str | None = None
    ) -> None:
        """`authority` is the commit that supplies the policy: the remote's default branch.

        `now` is the time that waivers expire against, for judging as of some earlier day.
        """
        self.projects = projects
        self.repo = projects.repo
        self.ledger = ledger
        self._authority = authority
        self._now = now
        self.project = lru_cache(maxsize=16)(self._project)
        self._changed: dict[tuple[str, str], list[str]] = {}
        ledger.must_sign = self._must_sign

    @cached_property
    def authority(self) -> Project | None:
        """None where that commit has no valid config; then each tip's own applies."""
        return _if_configured(self.projects.at(self._authority)) if self._authority else None

    def _project(self, commit: str) -> Project:
        judged = self.authority.config.gate.judged_tasks if self.authority else None
        return self.projects.at(commit, judge_decides=judged)

    def policy(self, tip: Project) -> Policy:
        return (self.authority or tip).config.gate

    def gated(self, tip: Project) -> list[str]:
        """A tip cannot exclude a Skill that the authority gates."""
        above = self.authority
        return [
            path
            for path in tip.all_skills
            if not tip.excludes(path) or (above is not None and above.gates(path))
        ]

    def inputs(self, tip: Project, path: str) -> Inputs:
        return with_baseline(self.projects, self.ledger, self.policy(tip), tip.inputs(path))

    def evidence(self, tip: Project, inputs: Inputs) -> Evidence:
        return gather(self.ledger, self.policy(tip), inputs, self._now)

    def verdict(self, tip: Project, path: str) -> SkillVerdict:
        try:
            inputs = self.inputs(tip, path)
        except BadInput as error:
            remedy = ("status", tip.handle(path), "--worktree")
            return SkillVerdict(path, Status.MISSING, INVALID_INPUTS, error.message, remedy)
        return decide(self.policy(tip), inputs, self.evidence(tip, inputs))

    def _base(self, case: Scope, tip: Project) -> Project | None:
        return self.projects.at(case.base, judge_decides=tip.judge_decides) if case.base else None

    def _to_judge(self, case: Scope, tip: Project) -> Sequence[str]:
        if case.only is not None:
            return case.only
        if release := _release(case, tip):
            return release[:1]
        base = self._base(case, tip)
        if base is None:
            return self.gated(tip)
        key = (tip.snapshot.tree, base.commit)
        if key not in self._changed:
            self._changed[key] = changed_skills(tip, base, self.gated(tip), whole=True)
        return self._changed[key]

    def needs_evidence(self, case: Scope) -> bool:
        """Whether `judge` would read the ledger. Raises `BadInput` for a broken config."""
        tip = self.project(case.commit)
        tip.config  # noqa: B018
        if changes_at_stake(self.policy(tip), tip, self._base(case, tip)):
            return True
        return bool(self._to_judge(case, tip) or self.approvals_wanted(case, tip))

    def judge(self, case: Scope, tip: Project | None = None) -> CommitVerdict:
        """Raises `BadInput` for a broken config. `tip` stands in for the case's commit."""
        tip = tip or self.project(case.commit)
        own_policy, policy = tip.config.gate, self.policy(tip)
        verdicts = tuple(self.verdict(tip, path) for path in self._to_judge(case, tip))
        base = self._base(case, tip)
        whole = case.lands and not _release(case, tip)
        findings = judge_changes(self.ledger, policy, tip, base) if whole else ()
        findings += self._judge_approvals(case, tip)
        notes = case.notes
        if own_policy != policy and (verdicts or findings):
            notes += ("the policy is the default branch's; this commit's applies once it is there",)
        if any(each.kind == "approval" and not each.status.allowed for each in findings):
            notes += ("an approver elsewhere needs this commit on the remote, on any branch",)
        next_command = next((each.next for each in findings if not each.status.allowed), None)
        if remedy := remedy_for(verdicts):
            next_command, cautions = self._next_command(case, tip, remedy)
            notes += cautions
        return CommitVerdict(
            commit=case.commit,
            verdicts=verdicts,
            findings=findings,
            base=case.base,
            excused=len(self.gated(tip)) - len(verdicts) if base else 0,
            notes=notes,
            next=next_command,
        )

    def _next_command(
        self, case: Scope, tip: Project, remedy: tuple[str, ...]
    ) -> tuple[str, tuple[str, ...]]:
        """The command for a remedy, and what to know before running it."""
        as_own = replace(case, own=True) if self.authority else case
        options = self.revision_options(as_own, tip).get(remedy[0], ())
        command = comet(*remedy, *options)
        if _TRUST not in options or self.authority is None:
            return command, ()
        caution = f"this commit brings its own agent or sandbox, which {_TRUST} runs as it is"
        if self._is_own(case):
            return command, (caution,)
        diff = f"git diff {self.authority.commit[:12]} {case.commit[:12]}"
        return diff, (caution, f"once you have read its diff, run: {command}")

    def revision_options(self, case: Scope, tip: Project) -> dict[str, tuple[str, ...]]:
        """By verb, what makes a command speak of this commit where it is not HEAD."""
        if not self.repo.bare and case.commit == self.repo.commit_at("HEAD"):
            return {}
        revision = ("--rev", case.commit[:12])
        same_setup = self.authority is not None and self.authority.setup() == tip.setup()
        trust = (_TRUST,) if case.own and not same_setup else ()
        return {"eval": revision + trust, "show": revision}

    def _is_own(self, case: Scope) -> bool:
        """A server speaks to whoever pushed, and cannot know who that is."""
        author = self.projects.objects.commit(case.commit).author
        return case.own and (self.repo.bare or author == self.repo.author)

    def approvals_wanted(self, case: Scope, tip: Project) -> list[RequiredApproval]:
        """None for a branch's own push: an approver must be able to fetch it first."""
        policy, release = self.policy(tip), _release(case, tip)
        if not policy.require_approval or not (case.lands or release):
            return []
        from comet_git.gate.approvals import for_edits, for_publishing

        wanted: list[RequiredApproval] = []
        if before := self._edited_from(case, tip):
            wanted += for_edits(self.ledger, policy, before, tip, self._to_judge(case, tip))
        if release and ApprovalAction.PUBLISH in policy.require_approval:
            with contextlib.suppress(BadInput):  # The Skill's verdict refuses it, and says why.
                path, version = release
                wanted.append(for_publishing(path, tip.inputs(path).digest, version))
        return wanted

    def _edited_from(self, case: Scope, tip: Project) -> Project | None:
        """What a commit's edits are measured from. A tag off the default branch has some too."""
        if self.authority is None:
            return None
        fork = case.base or self.repo.merge_base(self.authority.commit, case.commit)
        if fork is None:
            return self.authority
        before = self.projects.at(fork, judge_decides=tip.judge_decides)
        if not before.has_config and not tip.has_config:
            return before
        return _if_configured(before) or self.authority

    def _judge_approvals(self, case: Scope, tip: Project) -> tuple[RequirementVerdict, ...]:
        wanted = self.approvals_wanted(case, tip)
        if not wanted:
            return ()
        from comet_git.gate.approvals import judge_approval

        options: tuple[str, ...] = ("--base", case.base[:12]) if case.base else ()
        if release := _release(case, tip):
            options += ("--publish", tip.handle(release[0]), release[1])
        next_command = comet("approve", case.commit[:12], *options)
        return tuple(judge_approval(self.ledger, self.policy(tip), w, next_command) for w in wanted)

    def _must_sign(self, record: Record) -> bool:
        """Also where only the record's commit asks, so that it still counts once that lands."""
        projects = (self.authority, _if_configured(self.project(record.commit)))
        return any(each and needs_signature(each.config.gate, record.KIND) for each in projects)

    def require_signer(self, tip: Project, kind: str) -> None:
        """Raises unless this user's records of that kind would be trusted."""
        from comet_git.gate.signing import require_signer

        require_signer(self.repo, self.policy(tip), tip.config.gate, kind)

    def require_countable(self, tip: Project, setup: Setup) -> None:
        """Raises where trials of this set-up, run by this user, would be paid for in vain."""
        if objection := setup_objection(self.policy(tip), setup):
            message = f"these trials would not count, being {objection.reason}"
            raise Rejected(objection.code, message, comet("eval", "--worktree"))
        self.require_signer(tip, Trial.KIND)


def _if_configured(project: Project) -> Project | None:
    try:
        return project if project.has_config and project.config else None
    except BadInput:
        return None


def _release(case: Scope, tip: Project) -> tuple[str, str] | None:
    """The Skill and version that the case's tag releases."""
    return released_by(case.tag, tip.all_skills) if case.tag else None
