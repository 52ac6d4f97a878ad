"""The questions that an audit asks of the ledger, each answered from memory where it can be."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache

from comet_git.audit.cache import AuditCache, TracedLedger
from comet_git.audit.past_verdicts import best_since, judge_of_release, when_released
from comet_git.audit.pushed_refs import tags_by_commit, tips_by_commit
from comet_git.audit.timeline import Timeline, WalkedProjects
from comet_git.audit.versions import (
    AttemptResult,
    Attempts,
    approvals_of,
    attempts_at,
    describe_version,
    fate_of,
)
from comet_git.evidence.trust import examine, trusted
from comet_git.gate.approvals import for_edits, for_publishing
from comet_git.gate.changed_skills import changed_skills
from comet_git.gate.changes import landed_changes
from comet_git.gate.gate import Gate
from comet_git.gate.updates import DefaultBranch
from comet_git.git.history import open_history
from comet_git.git.repository import Repository
from comet_git.model.audit import AuditedVersion, FailedVersion, Grant
from comet_git.model.change_records import Verification, commit_key
from comet_git.model.codec import encode
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput
from comet_git.model.evidence import AssessedRecord
from comet_git.model.fingerprint import fingerprint
from comet_git.model.grants import Approval, Waiver
from comet_git.model.policy import ApprovalAction, Policy
from comet_git.model.release import Release, VerdictSummary
from comet_git.model.skill import BASELINE
from comet_git.model.stamps import timestamp
from comet_git.model.values import immutable
from comet_git.model.verdict import RequirementVerdict

MOST_EARLIER_VERSIONS = 20


@immutable
class _Landed:
    findings: tuple[RequirementVerdict, ...]


class AuditQueries:
    def __init__(self, repo: Repository, default: DefaultBranch, head: str) -> None:
        self.default = default
        self.projects = WalkedProjects(repo, open_history(repo))
        self.ledger = TracedLedger(repo, self.projects.objects)
        self.memory = AuditCache(self.ledger)
        self.gate = Gate(self.projects, self.ledger, default.tip)
        self.policy_commit = self.gate.authority.commit if self.gate.authority else None
        self.policy_of = cache(self._policy_of)
        self.policy = self.policy_of(self.policy_commit or head) or Policy()
        """For what belongs to no one commit, such as which refs are drafts."""
        self.policy_key = cache(self._policy_key)
        self._key = self.policy_key(self.policy_commit or head)
        self.judge_under = cache(lambda commit: Gate(self.projects, self.ledger, commit))
        self._approvals = cache(lambda subject: approvals_of(self.ledger, self.policy, subject))
        self._attempts = cache(self._index_attempts)
        self.releases = cache(self._releases)
        above = self.gate.authority
        self.timeline = Timeline(self.projects, above.config.gate.judged_tasks if above else None)
        self.tags = tags_by_commit(repo, self.policy)
        self.tips = tips_by_commit(repo, self.policy, default.ref, default.tip)
        self.default_tips = {commit for commit, tip in self.tips.items() if tip.default}

    def save(self) -> None:
        self.timeline.save()
        self.memory.save()

    def is_cut_off(self, commit: str, parent: str | None) -> bool:
        """Whether a shallow clone begins here."""
        return parent is None and bool(self.projects.objects.commit(commit).parents)

    def gated_from_above(self, commit: str, earlier: str, path: str) -> bool:
        """Whether a Skill that `commit` excludes was surely gated by the default branch.

        If the commit is on that branch, it may have been pushed when that stood at `earlier`.
        """

        def gates(*commits: str) -> bool:
            try:
                return all(self.gate.project(each).gates(path) for each in commits)
            except BadInput:
                return False

        today = self.policy_commit
        if not today or not (gates(today) or gates(earlier)):
            return False
        fork = self.projects.repo.merge_base(today, commit) or today
        return gates(earlier) if fork == commit else gates(fork, today)

    def is_excused(self, commit: str, path: str, bases: Iterable[str]) -> bool:
        tip = self.gate.project(commit)
        return any(not changed_skills(tip, self.gate.project(base), [path]) for base in bases)

    def _policy_of(self, commit: str) -> Policy | None:
        try:
            return self.projects.at(commit).config.gate
        except BadInput:
            return None

    def _policy_key(self, commit: str) -> str:
        policy, baseline = self.policy_of(commit), None
        if policy and policy.baseline:
            with contextlib.suppress(BadInput):
                baseline = self.projects.repo.resolve(policy.baseline)
        return fingerprint([encode(policy), baseline])[:12]

    def version(self, commit: str, path: str, configured_at: str) -> AuditedVersion:
        """As it stands now. `configured_at` is any commit with the same config as this one."""

        def work_out() -> AuditedVersion:
            version = describe_version(self.gate, self.gate.project(commit), path)
            has_waiver = any(grant.expires for grant in version.grants)
            if has_waiver or version.verdict.tallies.get(BASELINE) == ():
                self.memory.do_not_keep()
            return version

        policy = self.policy_key(self.policy_commit or configured_at)
        return self.memory.recall(AuditedVersion, f"now {policy} {commit} {path}", work_out)

    def as_released(self, version: AuditedVersion, number: str) -> AuditedVersion:
        """With this release's approvals, at whichever commit they were given."""
        path = version.verdict.path
        content = for_publishing(path, version.inputs or "", number).content
        own = [grant for approval, grant in self._approvals(path) if approval.content == content]
        return replace(version, grants=(*own, *version.grants))

    def approvals_of_edits(
        self, parent: str, commit: str, subjects: Sequence[str]
    ) -> dict[str, list[Grant]]:
        """By subject. Found by content, since a merge leaves the approved commit behind."""
        given = {each: self._approvals(each) for each in subjects}
        if all(a.action == ApprovalAction.PUBLISH for pairs in given.values() for a, _ in pairs):
            return {}
        policy = replace(self.policy, require_approval=tuple(ApprovalAction))
        before, after = self.gate.project(parent), self.gate.project(commit)
        skills = [each for each in subjects if each != CONFIG_PATH]
        try:
            done = {each.content for each in for_edits(self.ledger, policy, before, after, skills)}
        except BadInput:
            return {}
        return {each: [g for a, g in pairs if a.content in done] for each, pairs in given.items()}

    def approvals_by_commit(self, subjects: Callable[[], Iterable[str]]) -> dict[str, list[Grant]]:
        found = defaultdict(list)
        for subject in subjects() if self.ledger.has_any(Approval) else ():
            for approval, grant in self._approvals(subject):
                found[approval.commit].append(grant)
        return found

    def _index_attempts(self, path: str) -> tuple[Attempts, dict[str | None, int]]:
        found = self.memory.recall(Attempts, f"runs {path}", lambda: attempts_at(self.ledger, path))
        return found, {attempt.inputs: place for place, attempt in enumerate(found.each)}

    def earlier_failures(
        self, version: AuditedVersion, passed: set[str]
    ) -> tuple[FailedVersion, ...]:
        """`passed` holds digests that are known to have passed, where the search ends."""
        attempts, places = self._attempts(version.verdict.path)
        place, failures = places.get(version.inputs, 0), []
        for attempt in reversed(attempts.each[max(0, place - MOST_EARLIER_VERSIONS) : place]):
            if attempt.inputs in passed:
                break
            fate = self.memory.recall(
                AttemptResult,
                f"fate {self._key} {attempt.inputs} {attempt.commit}",
                lambda: fate_of(self.ledger, self.policy, attempt),  # noqa: B023
            )
            if fate.met:
                break
            if fate.figures.trials:
                failures.append(fate.figures)
        return tuple(failures)

    def landed(self, commit: str, parent: str | None) -> tuple[RequirementVerdict, ...]:
        def work_out() -> _Landed:
            here, before = self.projects.at(commit), self.projects.at(parent) if parent else None
            return _Landed(landed_changes(self.ledger, self.policy, here, before))

        key = f"landed {self._key} {commit} {parent}"
        return self.memory.recall(_Landed, key, work_out).findings

    def checks(self, commit: str) -> str | None:
        found = trusted(self.ledger, self.policy, Verification, commit_key(commit))
        return found[-1].result if found else None

    def best(
        self, commit: str, path: str, since: int, authorities: Sequence[str]
    ) -> VerdictSummary:
        """The best verdict since a time, under the policy of any of these commits."""
        rulings = []
        for authority in authorities:
            gate = self.judge_under(authority)
            rulings.append(
                self.memory.recall(
                    VerdictSummary,
                    f"best {self.policy_key(authority)} {commit} {since} {path}",
                    lambda: self._best(gate, commit, path, since),  # noqa: B023
                )
            )
            if rulings[-1].status.allowed:
                return rulings[-1]
        return rulings[0]

    def _best(self, gate: Gate, commit: str, path: str, since: int) -> VerdictSummary:
        project = gate.project(commit)
        with contextlib.suppress(BadInput):
            if self.ledger.stored(Waiver, project.inputs(path).digest):
                self.memory.do_not_keep()
        return best_since(gate, project, path, timestamp(since))

    def _releases(self, path: str) -> list[AssessedRecord[Release]]:
        return examine(self.ledger, self.policy, Release, path, identify=True)

    def when_released(self, release: Release) -> VerdictSummary | None:
        then = judge_of_release(self.default, self.gate, release)
        if then is None:
            return None
        key = f"released {fingerprint(encode(release))}"
        return self.memory.recall(
            VerdictSummary, key, lambda: VerdictSummary.of(when_released(then, release))
        )
