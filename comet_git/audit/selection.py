"""Which commits an audit walks, and which of its findings are shown."""

import difflib
import posixpath
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time
from fnmatch import fnmatchcase

from comet_git.model.audit import AuditedCommit, Shipment, ShipmentKind
from comet_git.model.commands import comet
from comet_git.model.errors import BadInput
from comet_git.model.values import immutable


@immutable
class Selection:
    range: str = "HEAD"
    skills: tuple[str, ...] = ()
    """Paths or folder names. A Skill that is gone by now can be named too."""
    statuses: tuple[str, ...] = ()
    """Statuses or standings."""
    since: str | None = None
    until: str | None = None
    tags: tuple[str, ...] = ()

    def wants(self, path: str) -> bool:
        return not self.skills or path in self.skills or posixpath.basename(path) in self.skills

    def require_known_skills(self, known: Callable[[], Iterable[str]]) -> None:
        """A mistyped name must not pass for a clean audit."""
        if not self.skills:
            return
        names = {name for path in known() for name in (path, posixpath.basename(path))}
        for typed in (each for each in self.skills if each not in names):
            close = difflib.get_close_matches(typed, names, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            message = f"no Skill {typed!r} in {self.range}{hint}"
            raise BadInput("unknown_skill", message, comet("status"))


def moment(typed: str | None, *, end_of_day: bool) -> str | None:
    """In the form of a commit's date. A time with no zone is UTC, as the audit's dates are."""
    if typed is None:
        return None
    try:
        try:
            when = datetime.combine(date.fromisoformat(typed), time.max if end_of_day else time.min)
        except ValueError:
            when = datetime.fromisoformat(typed)
        when = when.astimezone(UTC) if when.tzinfo else when
    except (ValueError, OverflowError) as error:
        message = f"{typed!r} is not a date such as 2026-03-31 or 2026-03-31T17:00+02:00"
        raise BadInput("bad_date", message, comet("audit", "-h")) from error
    return when.isoformat()[:19] + "Z"


def select(commits: Sequence[AuditedCommit], selection: Selection) -> list[AuditedCommit]:
    since, until = selection.since, selection.until
    kept = [c for c in commits if (not since or since <= c.date) and (not until or c.date <= until)]
    if selection.tags:
        kept = [_with_tags(commit, selection.tags) for commit in kept]
        kept = [commit for commit in kept if commit.shipments]
        if not kept:
            message = f"no tag of the chosen commits matches {' or '.join(selection.tags)}"
            raise BadInput("unknown_tag", message, "git tag --list")
    if selection.skills or selection.statuses:
        narrowed = (_narrowed(commit, selection) for commit in kept)
        kept = [commit for commit in narrowed if commit.eventful]
    return kept


def _with_tags(commit: AuditedCommit, patterns: Sequence[str]) -> AuditedCommit:
    tags = (each for each in commit.shipments if each.kind is not ShipmentKind.TIP)
    chosen = (tag for tag in tags if any(fnmatchcase(tag.name, glob) for glob in patterns))
    return replace(commit, shipments=tuple(chosen))


def _narrowed(commit: AuditedCommit, selection: Selection) -> AuditedCommit:
    def fits(*words: str) -> bool:
        return not selection.statuses or any(word in selection.statuses for word in words)

    def part_of(shipment: Shipment) -> Shipment:
        contents = (each for each in shipment.contents if each.version or not selection.skills)
        chosen = (
            each for each in contents if fits(each.now.status, each.then.status, each.standing)
        )
        return replace(shipment, contents=tuple(chosen))

    # An unapproved agent or policy bears on every Skill.
    changes = (
        each for each in commit.changes if each.finding.kind == "approval" or not selection.skills
    )
    return replace(
        commit,
        skills=tuple(each for each in commit.skills if fits(each.verdict.status, each.standing)),
        removed=() if selection.statuses else commit.removed,
        changes=tuple(each for each in changes if fits(each.finding.status, each.standing)),
        approvals=() if selection.statuses else commit.approvals,
        shipments=tuple(each for each in map(part_of, commit.shipments) if each.contents),
    )
