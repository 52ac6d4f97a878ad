"""One walk along the first parents, oldest first: what each commit made, and what shipped it."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from comet_git.audit.first_parents import lead_in
from comet_git.audit.missing_approvals import Pushes
from comet_git.audit.policy_history import PolicyHistory
from comet_git.audit.provenance import ReleaseTag, trace_release
from comet_git.audit.pushed_refs import Tip
from comet_git.audit.queries import AuditQueries
from comet_git.audit.selection import Selection
from comet_git.audit.timeline import CommitStep, config_stamp
from comet_git.gate.changes import unverified_edits
from comet_git.gate.tags import TAGS, released_by
from comet_git.model.audit import (
    AuditedChange,
    AuditedCommit,
    AuditedSkill,
    AuditedVersion,
    AuditStatus,
    Grant,
    Shipment,
    ShipmentKind,
    Shipped,
)
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput
from comet_git.model.policy import Freshness
from comet_git.model.release import VerdictSummary
from comet_git.model.stamps import timestamp
from comet_git.model.verdict import RequirementVerdict, Status

_GRAVITY = list(AuditStatus)


@dataclass
class VersionSpan:
    """One version of a Skill, from the commit that made it until the one that replaces it."""

    version: AuditedVersion
    born: int
    commits: int
    """Where in the walk it begins."""
    authorities: tuple[str, ...]
    """The commits whose policy the push that brought it may have met."""
    standings: list[AuditStatus] = field(default_factory=list)


@dataclass
class _Landing:
    finding: RequirementVerdict
    standings: list[AuditStatus] = field(default_factory=list)

    def audited(self) -> AuditedChange:
        standing = _standing(self.finding.status.allowed, self.standings)
        return AuditedChange(self.finding, standing)


def _standing(allowed: bool, met: Sequence[AuditStatus]) -> AuditStatus:
    unshipped = AuditStatus.ALLOWED if allowed else AuditStatus.NEVER_A_TIP
    return max([unshipped, *met], key=_GRAVITY.index)


class Walk:
    def __init__(self, queries: AuditQueries, selection: Selection, base: str | None) -> None:
        """`base` is the parent of the oldest commit."""
        self.queries, self.selection = queries, selection
        self.seen: set[str] = set()
        self.approved: dict[str, list[Grant]] = defaultdict(list)
        """By commit, the approvals of edits that took several commits and ended there."""
        self._line: list[str] = []
        self._live: dict[str, VersionSpan] = {}
        self._unpushed: dict[str, VersionSpan] = {}
        self._unpushed_changes: list[_Landing] = []
        self._landings: dict[str, list[_Landing]] = {}
        self._policies = PolicyHistory(queries)
        before = lead_in(queries.projects.repo, base, queries.default_tips) if base else []
        start = before[0][1] if before else base
        known = start if start in queries.default_tips else None
        self._pushes = Pushes(queries.projects, queries.ledger, known)
        if start:
            self._policies.take(start, config_stamp(queries.projects.at(start)))
        else:
            self._policies.begin_with_none()
        for commit, parent in before:
            self._advance(commit, parent)
        self._guarded_since = base
        self._bases = [each for each in (start, base) if each]
        """Where the default branch may have stood, so that its Skills were excused."""

    def along(self, line: Iterable[tuple[str, str | None]]) -> list[AuditedCommit]:
        visited = [self._visit(commit, parent) for commit, parent in line]
        passed = {
            life.version.inputs or ""
            for _, lives in visited
            for life in lives
            if life.version.verdict.status is Status.PASSED
        }
        return [
            replace(
                commit,
                skills=tuple(self._audited(life, passed) for life in lives),
                changes=tuple(each.audited() for each in self._landings[commit.commit]),
            )
            for commit, lives in visited
        ]

    def _audited(self, life: VersionSpan, passed: set[str]) -> AuditedSkill:
        standing = _standing(life.version.verdict.status.allowed, life.standings)
        failures = self.queries.earlier_failures(life.version, passed)
        return AuditedSkill(life.version, standing, failures)

    def _advance(self, commit: str, parent: str | None) -> tuple[CommitStep, Sequence[str]]:
        """Also returns what the commit edits: Skills, and the config with its programs."""
        step = self.queries.timeline.step(commit, parent)
        if self.queries.is_cut_off(commit, parent):
            step, self._bases = step._replace(changed=(), lands=False), [commit]
        edits_config = step.config != self._policies.config
        if edits_config:
            self._guarded_since = commit
        self._policies.take(commit, step.config)
        if parent is None:
            return step, ()
        skills = [*filter(self.selection.wants, step.changed)]
        for path in (*skills, *filter(self.selection.wants, step.removed)):
            self._pushes.note(parent, commit, path, may_need_approval=path in step.lost_tasks)
        if edits_config or step.edits_programs:
            self._pushes.note(parent, commit, CONFIG_PATH, may_need_approval=True)
            return step, (CONFIG_PATH, *skills)
        return step, skills

    def _visit(self, commit: str, parent: str | None) -> tuple[AuditedCommit, list[VersionSpan]]:
        queries, authorities = self.queries, self._policies.of_default()
        step, edited = self._advance(commit, parent)
        if CONFIG_PATH in edited and self._pushes.pulled(commit):
            # The default branch may have had the merge's policy already.
            authorities = self._policies.of_default()
        self._line.append(commit)
        self.seen.update(step.changed, step.removed)
        approvals = queries.approvals_of_edits(parent, commit, edited) if parent else {}
        for path in (*step.removed, *step.changed):
            self._live.pop(path, None)
            self._unpushed.pop(path, None)
        lives = []
        for path in filter(self.selection.wants, step.changed):
            if path not in step.excluded or (
                parent and queries.gated_from_above(commit, parent, path)
            ):
                version = self._version(commit, path)
                if own := approvals.get(path):
                    version = replace(version, grants=(*own, *version.grants))
                life = VersionSpan(version, step.time, len(self._line), authorities)
                self._live[path] = self._unpushed[path] = life
                lives.append(life)
        landings = [*map(_Landing, queries.landed(commit, parent))] if step.lands else []
        self._unpushed_changes += landings
        self._landings[commit] = landings
        tip = queries.tips.get(commit)
        if tip and tip.default:
            self._note_ungated_edits(commit)
        shipments = [self._tag(commit, step, name) for name in queries.tags.get(commit, ())]
        if tip:
            shipments.append(self._tip(commit, tip))
        audited = AuditedCommit(
            commit,
            step.author,
            timestamp(step.time)[:19] + "Z",
            step.subject,
            removed=tuple(filter(self.selection.wants, step.removed)),
            approvals=tuple(approvals.get(CONFIG_PATH, ())),
            shipments=tuple(shipments),
            checks=queries.checks(commit),
        )
        return audited, lives

    def _note_ungated_edits(self, tip: str) -> None:
        """What the gate judges over a whole push, and so only at a tip."""
        queries, projects = self.queries, self.queries.projects
        found = []
        for push, refusals in self._pushes.judge(tip):
            if push.tip not in self._landings:
                continue  # It is before the range.
            found += [(push.tip, _Landing(finding)) for finding in refusals]
            if push.may_need_approval:
                given = queries.approvals_of_edits(push.base, push.tip, push.subjects)
                self.approved[push.tip] += [grant for each in given.values() for grant in each]
        if (since := self._guarded_since) and (policy := queries.policy_of(since)):
            edits = unverified_edits(queries.ledger, policy, projects.at(tip), projects.at(since))
            found += [(tip, _Landing(finding)) for finding in edits]
        for commit, landing in found:
            self._landings[commit].append(landing)
            self._unpushed_changes.append(landing)
        self._guarded_since = tip

    def _version(self, commit: str, path: str) -> AuditedVersion:
        return self.queries.version(commit, path, self._policies.configured_at)

    def _shipped(
        self, version: AuditedVersion, then: VerdictSummary, life: VersionSpan | None
    ) -> Shipped:
        now = VerdictSummary.of(version.verdict)
        standing = self._ship(now, then, life.standings if life else [])
        return Shipped(version.verdict.path, now, then, standing, version)

    def _ship(
        self, now: VerdictSummary, then: VerdictSummary, standings: list[AuditStatus]
    ) -> AuditStatus:
        if then.status.allowed or (now.status.allowed and not self._policies.gate_exists):
            standing = AuditStatus.ALLOWED if now.status.allowed else AuditStatus.ALLOWED_THEN
        else:
            standing = (
                AuditStatus.GOT_PAST if self._policies.gate_exists else AuditStatus.BEFORE_GATE
            )
        standings.append(standing)
        return standing

    def _then(
        self,
        version: AuditedVersion,
        commits: Iterable[str],
        since: int,
        authorities: Sequence[str],
    ) -> VerdictSummary:
        """The best that the gate could have said of it, at one of these commits."""
        queries, now = self.queries, VerdictSummary.of(version.verdict)
        today = queries.policy_key(queries.policy_commit or self._policies.configured_at)
        if now.status.allowed and today in map(queries.policy_key, authorities):
            return now
        rulings = []
        for commit in commits:
            rulings.append(queries.best(commit, version.verdict.path, since, authorities))
            if rulings[-1].status.allowed:
                return rulings[-1]
        return rulings[0]

    def _by_commit(self, authorities: Iterable[str]) -> bool:
        policies = (self.queries.policy, *map(self.queries.policy_of, authorities))
        return any(policy and policy.freshness is Freshness.COMMIT for policy in policies)

    def _tip(self, commit: str, tip: Tip) -> Shipment:
        """A branch is excused what it had before, so only the versions new since then count."""
        contents = []
        for life in self._unpushed.values():
            authorities = (tip.default and life.authorities) or self._policies.any()
            # Any commit of its life may have been the tip that brought it.
            whole_life = self._by_commit(authorities)
            commits = self._line[life.commits - 1 : None if whole_life else life.commits][::-1]
            then = self._then(life.version, commits, life.born, authorities)
            if not then.status.allowed and self._was_excused(life, tip):
                life.standings.append(AuditStatus.ALLOWED_THEN)
            else:
                contents.append(self._shipped(life.version, then, life))
        if tip.default:
            contents += self._changes()
            self._unpushed, self._bases = {}, [commit]
            self._policies.pass_tip()
        return Shipment(ShipmentKind.TIP, tip.name, _notable(contents))

    def _was_excused(self, life: VersionSpan, tip: Tip) -> bool:
        """It moved, came back, or was merged in from the default branch."""
        queries, born = self.queries, self._line[life.commits - 1]
        merged = queries.projects.objects.commit(born).parents[1:]
        theirs = (each for each in merged if not tip.default or each in queries.default_tips)
        return queries.is_excused(born, life.version.verdict.path, (*self._bases, *theirs))

    def _changes(self) -> list[Shipped]:
        contents = []
        for landing in self._unpushed_changes:
            now = VerdictSummary.of(landing.finding)
            standing = self._ship(now, now, landing.standings)
            contents.append(
                Shipped(f"{landing.finding.kind} {landing.finding.name}", now, now, standing)
            )
        self._unpushed_changes = []
        return contents

    def _at_tag(
        self, commit: str, step: CommitStep, path: str, then: VerdictSummary | None = None
    ) -> Shipped:
        authorities, life = self._policies.any(), self._live.get(path)
        if life and not self._by_commit(authorities):
            version, place = life.version, self._line[life.commits - 1]
        else:
            version, place = self._version(commit, path), commit
        then = then or self._then(version, [place], step.time, authorities)
        return self._shipped(version, then, life)

    def _tag(self, commit: str, step: CommitStep, name: str) -> Shipment:
        queries = self.queries
        project = queries.gate.project(commit)
        if released := released_by(TAGS + name, project.all_skills):
            return self._release(ReleaseTag(name, commit, *released), step)
        paths = list(project.all_skills)
        with contextlib.suppress(BadInput):
            paths = [
                path
                for path in paths
                if not project.excludes(path) or queries.gated_from_above(commit, commit, path)
            ]
        contents = [self._at_tag(commit, step, p) for p in paths if self.selection.wants(p)]
        return Shipment(ShipmentKind.TAG, name, _notable(contents + self._changes()))

    def _release(self, tag: ReleaseTag, step: CommitStep) -> Shipment:
        if not self.selection.wants(tag.path):
            return Shipment(ShipmentKind.RELEASE, tag.name)
        shipment, then = trace_release(self.queries, tag, self._policies.recent())
        shipped = self._at_tag(tag.commit, step, tag.path, then)
        assert shipped.version
        version = self.queries.as_released(shipped.version, tag.number)
        return replace(shipment, contents=(replace(shipped, version=version),))


def _notable(contents: Iterable[Shipped]) -> tuple[Shipped, ...]:
    return tuple(each for each in contents if each.standing is not AuditStatus.ALLOWED)
