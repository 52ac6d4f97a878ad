"""What audits and releases need of the gate. The verbs pass it in."""

from collections.abc import Callable, Iterable
from typing import Protocol

from comet_git.evidence.ledger import Ledger
from comet_git.model.cell import Inputs
from comet_git.model.evidence import Evidence
from comet_git.model.policy import Policy
from comet_git.model.release import Ruling
from comet_git.model.values import immutable
from comet_git.model.verdict import Finding, Verdict
from comet_git.project.project import Project, Projects


class Judge(Protocol):
    """The gate, under the policy of one commit and with one state of the ledger."""

    projects: Projects
    ledger: Ledger

    @property
    def authority(self) -> Project | None: ...

    def policy(self, tip: Project) -> Policy: ...

    def gated(self, tip: Project) -> list[str]: ...

    def inputs(self, tip: Project, path: str) -> Inputs: ...

    def evidence(self, tip: Project, inputs: Inputs) -> Evidence: ...

    def verdict(self, tip: Project, path: str) -> Verdict: ...


@immutable
class Rules:
    judge: Callable[[Projects, Ledger, str | None], Judge]
    """The last argument is the commit that supplies the policy."""
    landed_changes: Callable[[Ledger, Policy, Project, Project | None], tuple[Finding, ...]]
    release_tag: Callable[[str, str], str]
    released_by: Callable[[str, Iterable[str]], tuple[str, str] | None]
    default_branch: str | None
    default_tip: str | None


def project_for(judge: Judge, commit: str) -> Project:
    judged = judge.authority.config.gate.judged_tasks if judge.authority else None
    return judge.projects.at(commit, judge_decides=judged)


def ruling(verdict: Verdict | Finding) -> Ruling:
    return Ruling(verdict.status, verdict.reason_code, verdict.reason)
