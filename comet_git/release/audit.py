"""`audit`, from a range to the commits that are shown."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from comet_git.gate.updates import DefaultBranch
from comet_git.git.repository import Repository
from comet_git.model.audit import Audit, AuditedCommit, Grant, Standing
from comet_git.model.commands import comet
from comet_git.model.config import CONFIG_PATH
from comet_git.model.wording import short
from comet_git.release.inquiry import Inquiry
from comet_git.release.selection import Line, Selection, commits_in, select
from comet_git.release.walk import Walk


def audit(
    repo: Repository,
    default: DefaultBranch,
    selection: Selection,
    with_progress: Callable[[Line], Iterable[tuple[str, str | None]]],
) -> Audit:
    head, line = commits_in(repo, selection.range)
    inquiry = Inquiry(repo, default, head)
    walk = Walk(inquiry, selection)
    try:
        commits = walk.along(line[0][1] if line else None, with_progress(line))
    finally:
        walk.timeline.save()
        inquiry.memory.save()

    def every_skill() -> set[str]:
        return walk.seen.union(inquiry.projects.at(head).all_skills)

    selection.require_known_skills(every_skill)
    given = inquiry.approvals_by_commit(
        lambda: filter(selection.wants, (CONFIG_PATH, *sorted(every_skill())))
    )
    for commit, grants in walk.approved.items():
        given[commit] += grants
    commits = [_with_approvals(c, given[c.commit]) if c.commit in given else c for c in commits]
    commits = select(commits, selection)
    notes = []
    if line and line[0][1] is None and inquiry.projects.objects.commit(line[0][0]).parents:
        notes.append(f"this clone is shallow: its history begins at {short(line[0][0])}")
    return Audit(
        selection.range,
        tuple(reversed(commits)),
        inquiry.ledger.tip,
        inquiry.policy_commit,
        tuple(notes),
        _way_out(commits),
    )


def _with_approvals(commit: AuditedCommit, given: Sequence[Grant]) -> AuditedCommit:
    versions = [each.version for each in commit.skills]
    versions += [c.version for each in commit.shipments for c in each.contents if c.version]
    every = dict.fromkeys((*commit.approvals, *given))
    shown = {grant for version in versions for grant in version.grants}
    return replace(commit, approvals=tuple(g for g in every if g not in shown))


def _way_out(commits: Sequence[AuditedCommit]) -> str | None:
    for commit in reversed(commits):
        for each in (each for shipment in commit.shipments for each in shipment.contents):
            if each.standing is Standing.GOT_PAST and each.version:
                return comet("status", "--rev", commit.commit[:12], "--", each.name)
        if any(change.standing is Standing.GOT_PAST for change in commit.changes):
            return f"git show --stat {commit.commit[:12]}"
    return (
        comet("audit", "--status", Standing.GOT_PAST) if any(c.got_past for c in commits) else None
    )
