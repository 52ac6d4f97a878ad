"""`audit`, from a range to the commits that are shown."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from comet_git.audit.first_parents import Line, Range, line_to, merged_lines, parse_range
from comet_git.audit.queries import AuditQueries
from comet_git.audit.selection import Selection, select
from comet_git.audit.walk import Walk
from comet_git.gate.rules import PolicySource
from comet_git.git.repository import Repository
from comet_git.model.audit import Audit, AuditedCommit, AuditStatus, Grant, ShipmentKind
from comet_git.model.commands import comet
from comet_git.model.config import CONFIG_PATH
from comet_git.model.wording import short, some


def audit(
    repo: Repository,
    source: PolicySource,
    selection: Selection,
    with_progress: Callable[[Line], Iterable[tuple[str, str | None]]],
) -> Audit:
    within = parse_range(repo, selection.range)
    line = line_to(repo, within.head, *within.excluded)
    queries = AuditQueries(repo, source, within.head)
    shipped = {*queries.default_tips, *queries.tags}
    merged: list[AuditedCommit] = []
    try:
        walks = [Walk(queries, selection, line[0][1] if line else None)]
        commits = walks[0].along(with_progress(line))[::-1]
        for side in merged_lines(repo, within, line, shipped):
            walks.append(Walk(queries, selection, side[0][1]))
            merged += filter(_is_notable, reversed(walks[-1].along(side)))
    finally:
        queries.save()

    def every_skill() -> set[str]:
        return set(queries.projects.at(within.head).all_skills).union(*(w.seen for w in walks))

    selection.require_known_skills(every_skill)
    given = queries.approvals_by_commit(
        lambda: filter(selection.wants, (CONFIG_PATH, *sorted(every_skill())))
    )
    for commit, grants in (pair for walk in walks for pair in walk.approved.items()):
        given[commit] += grants
    commits += merged
    commits = [_with_approvals(c, given[c.commit]) if c.commit in given else c for c in commits]
    commits, off_line = select(commits, selection), {each.commit for each in merged}
    return Audit(
        selection.range,
        tuple(each for each in commits if each.commit not in off_line),
        tuple(each for each in commits if each.commit in off_line),
        queries.ledger.tip,
        queries.policy_commit,
        tuple(_blind_spots(queries, within, line)),
        _next_command(commits),
    )


def _is_notable(commit: AuditedCommit) -> bool:
    return commit.got_past or any(each.kind is not ShipmentKind.TIP for each in commit.shipments)


def _blind_spots(queries: AuditQueries, within: Range, line: Line) -> Iterator[str]:
    if line and queries.is_cut_off(*line[0]):
        yield (
            f"this clone is shallow, so nothing that {short(line[0][0])} or an earlier commit "
            "changed is judged; `git fetch --unshallow` brings them"
        )
    apart = (f"--no-{relation}={within.head}" for relation in ("merged", "contains"))
    listing = queries.projects.repo.git("tag", "--list", "--no-column", *apart)
    today = queries.gate_now(within.head).rules
    judged = {tag.name for tag in chain(*queries.tags.values()) if not today.is_draft(tag.ref)}
    if tags := sorted(judged.intersection(listing.split())):
        yield f"these tags are on other branches, and `audit TAG` judges one: {some(tags)}"


def _with_approvals(commit: AuditedCommit, given: Sequence[Grant]) -> AuditedCommit:
    versions = [each.version for each in commit.skills]
    versions += [c.version for each in commit.shipments for c in each.contents if c.version]
    every = dict.fromkeys((*commit.approvals, *given))
    shown = {grant for version in versions for grant in version.grants}
    return replace(commit, approvals=tuple(g for g in every if g not in shown))


def _next_command(commits: Sequence[AuditedCommit]) -> str | None:
    for commit in reversed(commits):
        for each in (each for shipment in commit.shipments for each in shipment.contents):
            if each.standing is AuditStatus.GOT_PAST and each.version:
                return comet("status", "--rev", commit.commit[:12], "--", each.name)
        if any(change.standing is AuditStatus.GOT_PAST for change in commit.changes):
            return f"git show --stat {commit.commit[:12]}"
    return (
        comet("audit", "--status", AuditStatus.GOT_PAST)
        if any(c.got_past for c in commits)
        else None
    )
