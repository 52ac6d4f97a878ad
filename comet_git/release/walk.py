"""One walk along the first parents, oldest first: what each commit made, and what shipped it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from comet_git.gate.changes import unverified_edits
from comet_git.gate.tags import TAGS, released_by
from comet_git.model.audit import (
    AuditedChange,
    AuditedCommit,
    AuditedSkill,
    Grant,
    Shipment,
    ShipmentKind,
    Shipped,
    Standing,
    Version,
)
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput
from comet_git.model.policy import Freshness
from comet_git.model.release import Ruling
from comet_git.model.stamps import timestamp
from comet_git.model.verdict import Finding, Status
from comet_git.model.wording import short
from comet_git.release.inquiry import Inquiry
from comet_git.release.pushes import Pushes
from comet_git.release.selection import Selection
from comet_git.release.shipments import Tip, tags_by_commit, tips_by_commit
from comet_git.release.timeline import Step, Timeline, config_stamp

_GRAVITY = list(Standing)


@dataclass
class _Life:
    """One version of a Skill, from the commit that made it until the one that replaces it."""

    version: Version
    born: int
    commits: int
    """Where in the walk it begins."""
    authorities: tuple[str, ...]
    """The commits whose policy the push that brought it may have met."""
    standings: list[Standing] = field(default_factory=list)


@dataclass
class _Landing:
    finding: Finding
    of_skill: bool = False
    standings: list[Standing] = field(default_factory=list)

    def audited(self) -> AuditedChange:
        standing = _standing(self.finding.status.allowed, self.standings)
        return AuditedChange(self.finding, standing, self.of_skill)


def _standing(allowed: bool, met: Sequence[Standing]) -> Standing:
    unshipped = Standing.ALLOWED if allowed else Standing.NEVER_A_TIP
    return max([unshipped, *met], key=_GRAVITY.index)


class Walk:
    def __init__(self, inquiry: Inquiry, selection: Selection) -> None:
        self.inquiry, self.selection = inquiry, selection
        repo, default, gate = inquiry.projects.repo, inquiry.default, inquiry.gate
        above = gate.authority
        self.timeline = Timeline(
            inquiry.projects, above.config.gate.judged_tasks if above else None
        )
        self.seen: set[str] = set()
        self._always_gated = set(gate.gated(above)) if above else set()
        self._tags = tags_by_commit(repo, inquiry.policy)
        self._tips = tips_by_commit(repo, inquiry.policy, default.ref, default.tip)
        self._line: list[str] = []
        self._live: dict[str, _Life] = {}
        self._unpushed: dict[str, _Life] = {}
        self._unpushed_changes: list[_Landing] = []
        self._pushes = Pushes(inquiry.projects, inquiry.ledger)
        self._landings: dict[str, list[_Landing]] = {}
        self.approved: dict[str, list[Grant]] = defaultdict(list)
        """By commit, the approvals of edits that took several commits and ended there."""
        self._guarded_since: str | None = None
        self._config: str | None = None
        self._configured_at = ""
        """The commit that brought the present config."""
        self._gate_exists = above is None
        self._since_tip: dict[str, str] = {}
        """Each policy that the default branch may have had since its last known tip."""
        self._all_policies: dict[str, str] = {}
        self._own_policy_applied = False
        """The default branch may have had no config yet, so that a tip's own applied."""

    def along(
        self, base: str | None, line: Iterable[tuple[str, str | None]]
    ) -> list[AuditedCommit]:
        """`base` is the parent of the oldest commit."""
        if base:
            self._take_config(base, config_stamp(self.inquiry.projects.at(base)))
        else:
            self._own_policy_applied = True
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

    def _audited(self, life: _Life, passed: set[str]) -> AuditedSkill:
        standing = _standing(life.version.verdict.status.allowed, life.standings)
        failures = self.inquiry.earlier_failures(life.version, passed)
        return AuditedSkill(life.version, standing, failures)

    def _take_config(self, commit: str, config: str) -> None:
        if config != self._config:
            self._config, self._configured_at = config, commit
            self._guarded_since = commit
            self._gate_exists |= bool(config)
            self._note_policy()

    def _note_policy(self) -> None:
        if self._config and self.inquiry.policy_of(self._configured_at):
            key = self.inquiry.policy_key(self._configured_at)
            self._since_tip[key] = self._all_policies[key] = self._configured_at
        else:
            self._own_policy_applied = True

    def _visit(self, commit: str, parent: str | None) -> tuple[AuditedCommit, list[_Life]]:
        step = self.timeline.step(commit, parent)
        authorities = () if self._own_policy_applied else tuple(reversed(self._since_tip.values()))
        edits_setup = step.config != self._config or step.edits_programs
        self._take_config(commit, step.config)
        self._line.append(commit)
        self.seen.update(step.changed, step.removed)
        approvals = self._note_edits(commit, parent, step, edits_setup) if parent else {}
        for path in (*step.removed, *step.changed):
            self._live.pop(path, None)
            self._unpushed.pop(path, None)
        lives = []
        for path in filter(self.selection.wants, step.changed):
            if path not in step.excluded or path in self._always_gated:
                version = self._version(commit, path)
                if own := approvals.get(path):
                    version = replace(version, grants=(*own, *version.grants))
                life = _Life(version, step.time, len(self._line), authorities)
                self._live[path] = self._unpushed[path] = life
                lives.append(life)
        landings = [*map(_Landing, self.inquiry.landed(commit, parent))] if step.lands else []
        self._unpushed_changes += landings
        self._landings[commit] = landings
        tip = self._tips.get(commit)
        if tip and tip.default:
            self._note_ungated_edits(commit)
        shipments = [self._tag(commit, step, name) for name in self._tags.get(commit, ())]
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
            checks=self.inquiry.checks(commit),
        )
        return audited, lives

    def _note_edits(
        self, commit: str, parent: str, step: Step, edits_setup: bool
    ) -> dict[str, list[Grant]]:
        """Returns the approvals of this commit's own edits, by subject."""
        edited = (CONFIG_PATH, *step.changed) if edits_setup else step.changed
        for subject in filter(self.selection.wants, (*edited, *step.removed)):
            suspect = subject == CONFIG_PATH or subject in step.lost_tasks
            self._pushes.note(parent, commit, subject, may_need_approval=suspect)
        wanted = [*filter(self.selection.wants, edited)]
        return self.inquiry.approvals_of_edits(parent, commit, wanted)

    def _note_ungated_edits(self, tip: str) -> None:
        """What the gate judges over a whole push, and so only at a tip."""
        inquiry, projects = self.inquiry, self.inquiry.projects
        found = []
        for push, refusals in self._pushes.judge(tip):
            of_skill = CONFIG_PATH not in push.subjects
            found += [(push.tip, _Landing(finding, of_skill)) for finding in refusals]
            if push.may_need_approval:
                given = inquiry.approvals_of_edits(push.base, push.tip, push.subjects)
                self.approved[push.tip] += [grant for each in given.values() for grant in each]
        if (since := self._guarded_since) and (policy := inquiry.policy_of(since)):
            edits = unverified_edits(inquiry.ledger, policy, projects.at(tip), projects.at(since))
            found += [(tip, _Landing(finding)) for finding in edits]
        for commit, landing in found:
            self._landings[commit].append(landing)
            self._unpushed_changes.append(landing)
        self._guarded_since = tip

    def _version(self, commit: str, path: str) -> Version:
        return self.inquiry.version(commit, path, self._configured_at)

    def _shipped(self, version: Version, then: Ruling, life: _Life | None) -> Shipped:
        now = Ruling.of(version.verdict)
        standing = self._ship(now, then, life.standings if life else [])
        return Shipped(version.verdict.path, now, then, standing, version)

    def _ship(self, now: Ruling, then: Ruling, standings: list[Standing]) -> Standing:
        if then.status.allowed or (now.status.allowed and not self._gate_exists):
            standing = Standing.ALLOWED if now.status.allowed else Standing.ALLOWED_THEN
        else:
            standing = Standing.GOT_PAST if self._gate_exists else Standing.BEFORE_GATE
        standings.append(standing)
        return standing

    def _then(
        self, version: Version, commits: Iterable[str], since: int, authorities: Sequence[str]
    ) -> Ruling:
        """The best that the gate could have said of it, at one of these commits."""
        inquiry, now = self.inquiry, Ruling.of(version.verdict)
        today = inquiry.policy_key(inquiry.policy_commit or self._configured_at)
        if now.status.allowed and today in map(inquiry.policy_key, authorities):
            return now
        rulings = []
        for commit in commits:
            rulings.append(inquiry.best(commit, version.verdict.path, since, authorities))
            if rulings[-1].status.allowed:
                return rulings[-1]
        return rulings[0]

    def _any_policy(self) -> tuple[str, ...]:
        """A tag or a side branch may have been pushed under any policy up to today's."""
        today = filter(None, [self.inquiry.policy_commit])
        return (self._configured_at, *today, *reversed(self._all_policies.values()))

    def _by_commit(self, authorities: Iterable[str]) -> bool:
        policies = (self.inquiry.policy, *map(self.inquiry.policy_of, authorities))
        return any(policy and policy.freshness is Freshness.COMMIT for policy in policies)

    def _tip(self, commit: str, tip: Tip) -> Shipment:
        """A branch is excused what it had before, so only the versions new since then count."""
        contents = []
        for life in self._unpushed.values():
            authorities = (tip.default and life.authorities) or self._any_policy()
            # Any commit of its life may have been the tip that brought it.
            whole_life = self._by_commit(authorities)
            commits = self._line[life.commits - 1 : None if whole_life else life.commits][::-1]
            then = self._then(life.version, commits, life.born, authorities)
            contents.append(self._shipped(life.version, then, life))
        if tip.default:
            contents += self._changes()
            self._unpushed, self._since_tip, self._own_policy_applied = {}, {}, False
            self._note_policy()
        return Shipment(ShipmentKind.TIP, tip.name, _notable(contents))

    def _changes(self) -> list[Shipped]:
        contents = []
        for landing in self._unpushed_changes:
            now = Ruling.of(landing.finding)
            standing = self._ship(now, now, landing.standings)
            contents.append(
                Shipped(f"{landing.finding.kind} {landing.finding.name}", now, now, standing)
            )
        self._unpushed_changes = []
        return contents

    def _at_tag(self, commit: str, step: Step, path: str, then: Ruling | None = None) -> Shipped:
        authorities, life = self._any_policy(), self._live.get(path)
        if life and not self._by_commit(authorities):
            version, place = life.version, self._line[life.commits - 1]
        else:
            version, place = self._version(commit, path), commit
        then = then or self._then(version, [place], step.time, authorities)
        return self._shipped(version, then, life)

    def _tag(self, commit: str, step: Step, name: str) -> Shipment:
        inquiry = self.inquiry
        project = inquiry.gate.project(commit)
        if released := released_by(TAGS + name, project.all_skills):
            return self._release(commit, step, name, *released)
        try:
            paths = inquiry.gate.gated(project)
        except BadInput:
            paths = list(project.all_skills)
        contents = [self._at_tag(commit, step, p) for p in paths if self.selection.wants(p)]
        return Shipment(ShipmentKind.TAG, name, _notable(contents + self._changes()))

    def _release(self, commit: str, step: Step, name: str, path: str, number: str) -> Shipment:
        shipment = Shipment(ShipmentKind.RELEASE, name)
        if not self.selection.wants(path):
            return shipment
        named = [each for each in self.inquiry.releases(path) if each.record.tag == name]
        records = [each for each in named if each.record.commit == commit]
        then, notes = None, []
        if found := min(records, key=lambda each: not each.trusted, default=None):
            record = found.record
            shipment = replace(
                shipment, author=record.author, signer=found.signer, created=record.created
            )
            if found.objection:
                notes.append(f"its release record is {found.objection.reason}")
            if (then := self.inquiry.when_released(record)) is None:
                notes.append("its record names a policy or a ledger that this history lacks")
        elif named:
            notes.append(f"the tag was moved: it was published at {short(named[0].record.commit)}")
        else:
            notes.append("it has no release record, so `git comet publish` did not make it")
        shipped = self._at_tag(commit, step, path, then)
        assert shipped.version
        contents = (replace(shipped, version=self.inquiry.as_released(shipped.version, number)),)
        return replace(shipment, contents=contents, notes=tuple(notes))


def _notable(contents: Iterable[Shipped]) -> tuple[Shipped, ...]:
    return tuple(each for each in contents if each.standing is not Standing.ALLOWED)
