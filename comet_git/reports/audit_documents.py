"""An audit as a file: text, JSON, CSV or one HTML page."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from comet_git.model.audit import Audit, AuditedCommit, AuditedVersion, AuditStatus
from comet_git.model.skill import SKILL
from comet_git.reports.audit import (
    STANDINGS,
    audit_lines,
    audit_report,
    closing_lines,
    commit_lines,
    failures_text,
    grant_line,
    shipment_heading,
)
from comet_git.reports.page import render_page
from comet_git.reports.report import as_document, printable

MOST_ROWS, MOST_COLUMNS = 300, 30
"""Of the page's commit-by-Skill view. The list under it is whole."""

_COLUMNS = (
    *("commit", "date", "author", "subject", "kind", "name", "status", "reason", "standing"),
    *("shipment", "when_released", "trials", "passed", "errors"),
    *("evaluated_by", "signer", "agent", "model", "sandbox", "earlier_failures", "grants"),
)


def audit_document(audit: Audit, kind: str) -> str:
    if kind == "json":
        return as_document(audit_report(audit, (), as_json=True))
    if kind == "text":
        return printable("\n".join(audit_lines(audit)))
    return _csv(audit) if kind == "csv" else _page(audit)


def _cell(value: object) -> str:
    """A spreadsheet takes text that starts with one of these signs for a formula."""
    text = printable(" ".join(str(value).split()))
    return f"'{text}" if text.startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else text


def _csv(audit: Audit) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writeheader()
    for commit in audit.every_commit:
        own = {name: getattr(commit, name) for name in _COLUMNS[:4]}
        for row in list(_rows(commit)) or [{}]:
            writer.writerow({name: _cell(value) for name, value in {**own, **row}.items()})
    return text.getvalue()


def _joined(values: Iterable[str | None]) -> str:
    return "; ".join(dict.fromkeys(filter(None, values)))


def _version_row(version: AuditedVersion) -> dict[str, object]:
    verdict, who = version.verdict, [e for e in version.evaluators if e.treatment == SKILL]
    tallies = verdict.tallies.get(SKILL, ())
    return {
        "name": verdict.path,
        "status": verdict.status,
        "reason": verdict.reason,
        **{name: sum(getattr(each, name) for each in tallies) for name in ("trials", "passed")},
        "errors": sum(each.trials for each in version.errors),
        "evaluated_by": _joined(each.author for each in who),
        **{name: _joined(getattr(e, name) for e in who) for name in _COLUMNS[15:19]},
        "grants": _joined(map(grant_line, version.grants)),
    }


def _rows(commit: AuditedCommit) -> Iterator[Mapping[str, object]]:
    for skill in commit.skills:
        failures = _joined(failures_text(skill.earlier_failures))
        more = {"kind": "skill", "standing": skill.standing, "earlier_failures": failures}
        yield {**_version_row(skill.version), **more}
    for change in commit.changes:
        found = {name: getattr(change.finding, name) for name in _COLUMNS[4:8]}
        yield {**found, "standing": change.standing}
    yield from ({"kind": "skill", "name": path, "status": "removed"} for path in commit.removed)
    yield from ({"kind": "approval", "grants": grant_line(each)} for each in commit.approvals)
    if commit.checks:
        yield {"kind": "checks", "status": commit.checks}
    for shipment in commit.shipments:
        own: dict[str, object] = {"kind": shipment.kind, "shipment": shipment_heading(shipment)}
        if not shipment.contents:
            yield {**own, "standing": AuditStatus.ALLOWED}
        for each in shipment.contents:
            now = {"name": each.name, "status": each.now.status, "reason": each.now.reason}
            then = {"when_released": each.then.status, "standing": each.standing}
            yield {**(_version_row(each.version) if each.version else now), **own, **then}


def _page(audit: Audit) -> str:
    eventful = [commit for commit in audit.every_commit if commit.eventful]
    rows = [commit for commit in eventful if commit.skills or commit.removed or commit.shipments]
    shown = rows[:MOST_ROWS]
    edits = Counter(p for c in shown for p in (*(s.verdict.path for s in c.skills), *c.removed))
    return render_page(
        "audit.html",
        audit=audit,
        closing=[line.removeprefix("comet: ") for line in closing_lines(audit)],
        paths=sorted(path for path, _ in edits.most_common(MOST_COLUMNS)),
        rows=[(commit, {each.verdict.path: each for each in commit.skills}) for commit in shown],
        cut=len(rows) > MOST_ROWS or len(edits) > MOST_COLUMNS,
        details=[(commit, list(commit_lines(commit))[1:]) for commit in eventful],
        standings=STANDINGS,
    )
