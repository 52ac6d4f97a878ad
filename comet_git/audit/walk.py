"""Walk one line of first parents, oldest first, finding what each commit changed and shipped."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from comet_git.audit.first_parents import LONGEST_PUSH, lead_in
from comet_git.audit.missing_approvals import Push, Pushes
from comet_git.audit.past_verdicts import PastPush, change_then, verdict_then, was_excused
from comet_git.audit.policy_history import LinePolicies, Sources
from comet_git.audit.provenance import ReleaseTag, trace_release
from comet_git.audit.pushed_refs import Tag, Tip
from comet_git.audit.pushes import Rejudged
from comet_git.audit.queries import AuditQueries
from comet_git.audit.selection import Selection
from comet_git.audit.timeline import CommitStep, config_stamp
from comet_git.audit.unchecked_tips import unchecked
from comet_git.gate.changes import unverified_edits
from comet_git.gate.tags import released_by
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
from comet_git.model.change.state import ARCHIVE
from comet_git.model.config import CONFIG_PATH
from comet_git.model.policy import Freshness
from comet_git.model.release import VerdictSummary
from comet_git.model.stamps import timestamp
from comet_git.model.verdict import RequirementVerdict, Status

_BY_SEVERITY = list(AuditStatus)
_NOT_ASKED = VerdictSummary(Status.PASSED, "not_asked", "the policy of its day did not ask for it")


@dataclass
class VersionSpan:
    """One version of a Skill, from the commit that made it until the one that replaces it."""

    version: AuditedVersion
    time: int
    start: int
    """The index in the walk of the commit that made it."""
    sources: Sources
    """The possible tips of the default branch when that commit was pushed to it."""
    pulled: bool
    """True if that commit is a merge whose second parent may have been the default branch's tip."""
    standings: list[AuditStatus] = field(default_factory=list)


@dataclass
class _Landing:
    finding: RequirementVerdict
    then: VerdictSummary
    standings: list[AuditStatus] = field(default_factory=list)

    def audited(self) -> AuditedChange:
        standing = _standing(self.finding.status.allowed, self.standings)
        return AuditedChange(self.finding, standing)


def _standing(allowed: bool, met: Sequence[AuditStatus]) -> AuditStatus:
    unshipped = AuditStatus.ALLOWED if allowed else AuditStatus.NEVER_A_TIP
    return max([unshipped, *met], key=_BY_SEVERITY.index)


class Walk:
    def __init__(self, queries: AuditQueries, selection: Selection, base: str | None) -> None:
        """Prepare a walk that starts after `base`, the parent of the oldest commit."""
        self.queries, self.selection = queries, selection
        self.seen: set[str] = set()
        self.approved: dict[str, list[Grant]] = defaultdict(list)
        """By commit, the approvals of edits that took several commits and ended there."""
        self._line: list[str] = []
        self._config_edits: list[int] = []
        """The indexes in the walk of the commits that changed the config."""
        self._live: dict[str, VersionSpan] = {}
        self._unpushed: dict[str, VersionSpan] = {}
        self._unpushed_changes: list[_Landing] = []
        self._landings: dict[str, list[_Landing]] = {}
        before = lead_in(queries.projects.repo, base, queries.default_tips) if base else []
        start = before[0][1] if before else base
        known = start if start in queries.default_tips else None
        self._pushes = Pushes(queries, known)
        config = config_stamp(queries.projects.at(start)) if start else ""
        self._policies = LinePolicies(start, config, gate_exists=queries.policy_commit is None)
        if known:
            self._policies.pass_tip(known)
        self._bases = [each for each in (start, base) if each]
        """The possible earlier tips of the default branch, whose Skills were excused."""
        for commit, parent in before:
            self._advance(commit, parent)
        self._guarded_since = base

    def along(self, line: Iterable[tuple[str, str | None]]) -> list[AuditedCommit]:
        visited = [self._visit(commit, parent) for commit, parent in line]
        passed = {
            span.version.inputs or ""
            for _, spans in visited
            for span in spans
            if span.version.verdict.status is Status.PASSED
        }
        return [
            replace(
                commit,
                skills=tuple(self._audited(span, passed) for span in spans),
                changes=tuple(each.audited() for each in self._landings[commit.commit]),
            )
            for commit, spans in visited
        ]

    def _audited(self, span: VersionSpan, passed: set[str]) -> AuditedSkill:
        standing = _standing(span.version.verdict.status.allowed, span.standings)
        failures = self.queries.earlier_failures(span.version, passed)
        return AuditedSkill(span.version, standing, failures)

    def _advance(self, commit: str, parent: str | None) -> tuple[CommitStep, Sequence[str]]:
        """Take in the next commit, and return its step and the subjects that it edits.

        A subject is a Skill, or the config with the files that it names.
        """
        step = self.queries.timeline.step(commit, parent)
        if self.queries.is_cut_off(commit, parent):
            step, self._bases = step._replace(changed=(), lands=False), [commit]
            self._policies = LinePolicies(
                commit, step.config, gate_exists=self._policies.gate_exists
            )
        edits_config = step.config != self._policies.config
        if edits_config or parent is None:
            self._guarded_since = commit
            self._config_edits.append(len(self._line))
        self._policies.take(commit, step.config)
        if parent is None:
            return step, ()
        skills = [*filter(self.selection.wants, step.changed)]
        for path in (*filter(self.selection.wants, step.removed), *skills):
            edit = Push(parent, commit, (path,), path in step.lost_tasks)
            self._pushes.note(edit, step.moved.get(path, ()))
        if edits_config or step.edits_named_files:
            self._pushes.note(Push(parent, commit, (CONFIG_PATH,), True))
            return step, (CONFIG_PATH, *skills)
        return step, skills

    def _visit(self, commit: str, parent: str | None) -> tuple[AuditedCommit, list[VersionSpan]]:
        queries, sources = self.queries, self._policies.before(parent)
        step, edited = self._advance(commit, parent)
        self._line.append(commit)
        self.seen.update(step.changed, step.removed)
        approvals = queries.approvals_of_edits(parent, commit, edited) if parent else {}
        for path in (*step.removed, *step.changed):
            self._live.pop(path, None)
            self._unpushed.pop(path, None)
        spans, pulled = (
            [],
            bool(step.is_merge and (step.changed or step.lands) and self._pushes.pulled(commit)),
        )
        for path in filter(self.selection.wants, step.changed):
            if path not in step.excluded or self._was_gated(commit, parent, path):
                version = queries.version(commit, path, step.config)
                if own := approvals.get(path):
                    version = replace(version, grants=(*own, *version.grants))
                span = VersionSpan(version, step.time, len(self._line) - 1, sources, pulled)
                self._live[path] = self._unpushed[path] = span
                spans.append(span)
        self._landings[commit] = self._landed(commit, parent, sources, pulled) if step.lands else []
        self._unpushed_changes += self._landings[commit]
        default = queries.default_tips.get(commit)
        if default:
            self._note_ungated_edits(commit, default, sources)
        tags = (self._tag(commit, step, tag) for tag in queries.tags.get(commit, ()))
        shipments = [*tags, self._default_tip(commit, default) if default else self._branch(commit)]
        audited = AuditedCommit(
            commit,
            step.author,
            timestamp(step.time)[:19] + "Z",
            step.subject,
            removed=tuple(filter(self.selection.wants, step.removed)),
            approvals=tuple(approvals.get(CONFIG_PATH, ())),
            shipments=tuple(filter(None, shipments)),
            checks=queries.checks(commit),
        )
        return audited, spans

    def _was_gated(self, commit: str, parent: str | None, path: str) -> bool:
        """Return whether a Skill that `commit` excludes was gated all the same."""
        queries, today = self.queries, self.queries.policy_commit
        if today is None:
            return False
        source = parent if queries.projects.contains(today, commit) else today
        return not queries.gate_under(source, commit).rules.excludes(path)

    def _landed(
        self, commit: str, parent: str | None, sources: Sources, pulled: bool
    ) -> list[_Landing]:
        queries = self.queries
        if pulled:
            sources = (*sources, *queries.history.pulled_in(commit, [ARCHIVE]))
        if None in sources:
            sources = (*sources, *queries.history.config_edits)
        return [
            _Landing(now, change_then(queries, now, commit, parent, sources))
            for now in queries.landed(queries.source.default.tip, commit, parent)
        ]

    def _note_ungated_edits(self, commit: str, tip: Tip, sources: Sources) -> None:
        """Note missing approvals, changes and checks, which are judged only at a pushed tip."""
        queries, found = self.queries, []
        for push, refusals in self._pushes.judge(commit, tip.previous):
            if push.tip not in self._landings:
                continue  # It is before the range.
            found += [(push.tip, finding) for finding in refusals]
            if push.may_need_approval:
                given = queries.approvals_of_edits(push.base, push.tip, push.subjects)
                self.approved[push.tip] += [grant for each in given.values() for grant in each]
        if (since := self._guarded_since) and since != commit:
            gate = queries.gate_under(since, commit)
            if not (gate.rules.is_own or gate.rules.is_draft(tip.ref)):
                base = gate.read_alike(since)
                edits = unverified_edits(gate.ledger, gate.policy, gate.project, base)
                found += [(commit, finding) for finding in edits]
        lacking = unchecked(queries, commit, tip.ref, (*sources, *tip.previous), tip.seen)
        found += [(commit, finding) for finding in lacking]
        for place, finding in found:
            landing = _Landing(finding, VerdictSummary.of(finding))
            self._landings[place].append(landing)
            self._unpushed_changes.append(landing)
        self._guarded_since = commit

    def _standing_when_shipped(
        self, now: VerdictSummary, then: VerdictSummary, standings: list[AuditStatus]
    ) -> AuditStatus:
        gate_exists = self._policies.gate_exists
        if then.status.allowed or (now.status.allowed and not gate_exists):
            standing = AuditStatus.ALLOWED if now.status.allowed else AuditStatus.ALLOWED_THEN
        else:
            standing = AuditStatus.GOT_PAST if gate_exists else AuditStatus.BEFORE_GATE
        standings.append(standing)
        return standing

    def _shipped(
        self, version: AuditedVersion, then: VerdictSummary, span: VersionSpan | None
    ) -> Shipped:
        now = VerdictSummary.of(version.verdict)
        standing = self._standing_when_shipped(now, then, span.standings if span else [])
        return Shipped(version.verdict.path, now, then, standing, version)

    def _pushed(
        self, version: AuditedVersion, push: PastPush, span: VersionSpan | None
    ) -> list[Shipped]:
        """Return a Skill as one of these pushes shipped it; nothing if it was excused."""
        path, now = version.verdict.path, VerdictSummary.of(version.verdict)
        then = verdict_then(self.queries, push, path, now)
        if then.status.allowed or not self._policies.gate_exists:
            return [self._shipped(version, then, span)]
        if not was_excused(self.queries, push, path):
            return [self._shipped(version, then, span)]
        if span and not now.status.allowed:
            span.standings.append(AuditStatus.ALLOWED_THEN)
        return []

    def _default_tip(self, commit: str, tip: Tip) -> Shipment:
        """Judge the versions that are new since the last known tip."""
        contents = []
        if exact := self.queries.pushes.verdicts(tip.ref, commit):
            spans = self._unpushed.values()
            contents += self._as_receipted(exact, [span.version for span in spans])
        else:
            for span in self._unpushed.values():
                contents += self._pushed(span.version, self._push_to_default(span, tip), span)
            contents += self._changes()
        self._unpushed, self._bases = {}, [commit]
        self._policies.pass_tip(commit)
        return Shipment(ShipmentKind.TIP, tip.name, _notable(contents))

    def _as_receipted(self, push: Rejudged, versions: Iterable[AuditedVersion]) -> list[Shipped]:
        """Return what a push shipped, where a receipt says what the gate knew."""
        said = {} if push.draft else {each.name: each.verdict for each in push.parts}
        contents = []
        for version in versions:
            path = version.verdict.path
            span = self._live.get(path)
            if path in said:
                contents.append(self._shipped(version, said.pop(path), span))
            elif span and not version.verdict.status.allowed:
                span.standings.append(AuditStatus.ALLOWED_THEN)
        for landing in self._unpushed_changes:
            name = f"{landing.finding.kind} {landing.finding.name}"
            landing.then = said.get(name, _NOT_ASKED)
        contents += self._changes()
        shown = {each.name for each in contents}
        rest = (each for each in push.refusals if each.name not in shown and each.name in said)
        return [
            *contents,
            *(Shipped(e.name, e.verdict, e.verdict, AuditStatus.GOT_PAST) for e in rest),
        ]

    def _push_to_default(self, span: VersionSpan, tip: Tip) -> PastPush:
        queries, made = self.queries, self._line[span.start]
        sources = [*span.sources, *tip.previous]
        merged = queries.projects.objects.commit(made).parents[1:]
        known = [*self._bases, *tip.previous, *(c for c in merged if c in queries.default_tips)]
        if span.pulled:
            path = span.version.verdict.path
            sources += queries.history.pulled_in(made, [path])
        sources = list(dict.fromkeys((*sources, *known)))
        # Any commit of its span may have been the pushed tip. Try only those that could get
        # different verdicts.
        policies = (queries.gate_under(source, made).policy for source in sources)
        if len(self._line) - span.start > 1 and any(
            p.freshness is Freshness.COMMIT for p in policies
        ):
            places: Iterable[int] = range(span.start, len(self._line))
        else:
            edits = [place for place in self._config_edits[-LONGEST_PUSH:] if place > span.start]
            places = (span.start, *edits)
        if (
            span.version.inputs is None
            and span.version.verdict.path not in queries.projects.at(made).all_skills
        ):
            # A guide that was edited as it was dropped: no later edit of it starts a new span.
            places = (*places, len(self._line) - 1)
        commits = [self._line[place] for place in places]
        return PastPush(tip.ref, sources, commits, span.time, known, exact=len(sources) == 1)

    def _branch(self, commit: str) -> Shipment | None:
        """Judge the first branch at this commit that was no draft."""
        queries = self.queries
        for tip in queries.tips.get(commit, {}).values():
            if exact := queries.pushes.verdicts(tip.ref, commit):
                if exact.draft:
                    continue
                said = {each.name: each.verdict for each in exact.parts}
                spans = ((path, span) for path, span in self._unpushed.items() if path in said)
                shipped = (self._shipped(span.version, said[path], span) for path, span in spans)
                return Shipment(ShipmentKind.TIP, tip.name, _notable(shipped))
            sources = queries.history.for_branch(tip, self._policies.known_tips)
            if any(queries.gate_under(each, commit).rules.is_draft(tip.ref) for each in sources):
                continue
            known = {*queries.default_tips, *self._bases}
            contents = []
            for span in self._unpushed.values():
                push = PastPush(tip.ref, sources, [commit], span.time, known)
                contents += self._pushed(span.version, push, span)
            contents += self._unchecked(commit, tip.ref, sources)
            return Shipment(ShipmentKind.TIP, tip.name, _notable(contents))
        return None

    def _unchecked(self, commit: str, ref: str, sources: Sources) -> list[Shipped]:
        found = unchecked(self.queries, commit, ref, sources)
        landings = [_Landing(each, VerdictSummary.of(each)) for each in found]
        self._landings[commit] += landings
        return list(map(self._shipped_change, landings))

    def _shipped_change(self, landing: _Landing) -> Shipped:
        finding, now = landing.finding, VerdictSummary.of(landing.finding)
        standing = self._standing_when_shipped(now, landing.then, landing.standings)
        return Shipped(f"{finding.kind} {finding.name}", now, landing.then, standing)

    def _changes(self) -> list[Shipped]:
        contents = list(map(self._shipped_change, self._unpushed_changes))
        self._unpushed_changes = []
        return contents

    def _version_at(self, commit: str, step: CommitStep, path: str) -> AuditedVersion:
        span = self._live.get(path)
        if span and self.queries.policy.freshness is Freshness.CONTENT:
            return span.version
        return self.queries.version(commit, path, step.config)

    def _tag(self, commit: str, step: CommitStep, tag: Tag) -> Shipment | None:
        """Judge a tag, unless it was a draft."""
        queries, history = self.queries, self.queries.history
        sources = history.for_tag(tag, commit, self._policies.known_tips)
        drafting = (s for s in sources if queries.gate_under(s, commit).rules.is_draft(tag.ref))
        exact = queries.pushes.verdicts(tag.ref, commit)
        if exact.draft if exact else any(history.was_in_force(s, tag, commit) for s in drafting):
            return None
        push, today = (
            PastPush(tag.ref, sources, [commit], step.time, sources),
            queries.gate_now(commit),
        )
        if released := released_by(tag.ref, today.project.all_skills):
            return self._release(ReleaseTag(tag.name, commit, *released), step, push, exact)
        if exact:
            paths = filter(self.selection.wants, today.gated)
            shipped = self._as_receipted(exact, (self._version_at(commit, step, p) for p in paths))
            return Shipment(ShipmentKind.TAG, tag.name, _notable(shipped))
        contents = []
        for path in filter(self.selection.wants, today.gated):
            contents += self._pushed(
                self._version_at(commit, step, path), push, self._live.get(path)
            )
        contents += self._unchecked(commit, tag.ref, sources)
        return Shipment(ShipmentKind.TAG, tag.name, _notable(contents + self._changes()))

    def _release(
        self, tag: ReleaseTag, step: CommitStep, push: PastPush, exact: Rejudged | None
    ) -> Shipment:
        if not self.selection.wants(tag.path):
            return Shipment(ShipmentKind.RELEASE, tag.name)
        queries, version = self.queries, self._version_at(tag.commit, step, tag.path)
        shipment, then = trace_release(queries, tag, push.sources)
        if exact and (then is None or (then.status.allowed and exact.refusals)):
            then = next((each.verdict for each in (*exact.refusals, *exact.parts)), then)
        then = then or verdict_then(queries, push, tag.path, VerdictSummary.of(version.verdict))
        shipped = self._shipped(version, then, self._live.get(tag.path))
        released = replace(shipped, version=queries.as_released(version, tag.number))
        return replace(shipment, contents=(released,))


def _notable(contents: Iterable[Shipped]) -> tuple[Shipped, ...]:
    return tuple(each for each in contents if each.standing is not AuditStatus.ALLOWED)
