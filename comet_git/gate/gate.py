"""Judging commits. Hooks, `status`, `gate`, `eval`, `audit` and `publish` all come through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from comet_git.evidence.gather import gather
from comet_git.evidence.ledger import Ledger
from comet_git.gate.baseline import with_baseline
from comet_git.gate.changes import changes_at_stake, judge_changes
from comet_git.gate.excuses import changed_skills
from comet_git.gate.remedies import next_command
from comet_git.model.cell import Inputs
from comet_git.model.errors import BadInput
from comet_git.model.evidence import Evidence
from comet_git.model.policy import Policy
from comet_git.model.verdict import INVALID_INPUTS, Judgement, Status, Verdict
from comet_git.policy.decide import decide
from comet_git.project.project import Project, Projects


@dataclass(frozen=True)
class Case:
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


class Gate:
    def __init__(self, projects: Projects, ledger: Ledger, authority: str | None) -> None:
        """`authority` is the commit that supplies the policy: the remote's default branch."""
        self.projects = projects
        self.repo = projects.repo
        self.ledger = ledger
        self._authority = authority
        self._opened: dict[str, Project] = {}

    @cached_property
    def authority(self) -> Project | None:
        """None where that commit has no valid config; then each tip's own applies."""
        project = self.projects.at(self._authority) if self._authority else None
        try:
            return project if project and project.has_config and project.config else None
        except BadInput:
            return None

    def project(self, commit: str) -> Project:
        if commit not in self._opened:
            judged = self.authority.config.gate.judged_tasks if self.authority else None
            self._opened[commit] = self.projects.at(commit, judge_decides=judged)
        return self._opened[commit]

    def policy(self, tip: Project) -> Policy:
        return (self.authority or tip).config.gate

    def gated(self, tip: Project) -> list[str]:
        """A tip cannot exclude a Skill that the authority gates."""
        above = self.authority
        return [
            path
            for path in tip.all_skills
            if not tip.excludes(path)
            or (above is not None and not above.excludes(path) and path in above.all_skills)
        ]

    def inputs(self, tip: Project, path: str) -> Inputs:
        return with_baseline(self.projects, self.ledger, self.policy(tip), tip.inputs(path))

    def evidence(self, tip: Project, inputs: Inputs) -> Evidence:
        return gather(self.ledger, self.policy(tip), inputs)

    def verdict(self, tip: Project, path: str) -> Verdict:
        try:
            inputs = self.inputs(tip, path)
        except BadInput as error:
            remedy = ("status", tip.handle(path), "--worktree")
            return Verdict(path, Status.MISSING, INVALID_INPUTS, error.message, remedy)
        return decide(self.policy(tip), inputs, self.evidence(tip, inputs))

    def _base(self, case: Case, tip: Project) -> Project | None:
        return self.projects.at(case.base, judge_decides=tip.judge_decides) if case.base else None

    def _to_judge(self, case: Case, tip: Project) -> Sequence[str]:
        if case.only is not None:
            return case.only
        base = self._base(case, tip)
        return changed_skills(tip, base, self.gated(tip)) if base else self.gated(tip)

    def needs_evidence(self, case: Case) -> bool:
        """Whether `judge` would read the ledger. Raises `BadInput` for a broken config."""
        tip = self.project(case.commit)
        tip.config  # noqa: B018
        if case.lands and changes_at_stake(self.policy(tip), tip, self._base(case, tip)):
            return True
        return bool(self._to_judge(case, tip))

    def judge(self, case: Case, tip: Project | None = None) -> Judgement:
        """Raises `BadInput` for a broken config. `tip` stands in for the case's commit."""
        tip = tip or self.project(case.commit)
        own_policy, policy = tip.config.gate, self.policy(tip)
        verdicts = tuple(self.verdict(tip, path) for path in self._to_judge(case, tip))
        base = self._base(case, tip)
        findings = judge_changes(self.ledger, policy, tip, base) if case.lands else ()
        notes = case.notes
        if own_policy != policy and verdicts:
            notes += ("the policy is the default branch's; this commit's applies once it is there",)
        return Judgement(
            commit=case.commit,
            verdicts=verdicts,
            findings=findings,
            base=case.base,
            excused=len(self.gated(tip)) - len(verdicts) if base else 0,
            notes=notes,
            next=next_command(verdicts, findings, lambda: self.revision_options(case, tip)),
        )

    def revision_options(self, case: Case, tip: Project) -> dict[str, tuple[str, ...]]:
        """By verb, what makes a command speak of this commit where it is not HEAD."""
        if case.commit == self.repo.commit_at("HEAD"):
            return {}
        revision = ("--rev", case.commit[:12])
        same_setup = self.authority is not None and self.authority.setup() == tip.setup()
        trust = ("--trust-setup",) if case.own and not same_setup else ()
        return {"eval": revision + trust, "show": revision}
