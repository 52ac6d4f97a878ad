"""`verify` for the project's checks alone: at HEAD, in the work tree, or at other commits.

In the JSON, `verification` is the record, and `preview` is true for the work tree. Each of
`commits` has a `result`: `passed`, `failed`, `error`, or `none` without checks. Plain `verify` also
has the fields of `gate`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from comet_git.git.repository import Repository
from comet_git.model.change_records import Assurance, CheckRun, Verification
from comet_git.model.codec import encode
from comet_git.model.commands import comet, shell
from comet_git.model.errors import CometError, Exit
from comet_git.model.verdict import CHECK, RefVerdict, Status
from comet_git.model.wording import count, short, some
from comet_git.output.report import Report, columns, one_line
from comet_git.output.verdicts import judgement_lines, ref_report
from comet_git.policy.project_checks import flaky, left_out
from comet_git.verify.workspaces import log_file

ASSURANCE = {
    Assurance.INDEPENDENT: "independent: comet-git started a fresh, read-only Verifier",
    Assurance.UNPROVEN: "unproven: comet-git did not start the Verifier, so the user must accept",
    Assurance.ACCEPTED: "unproven: comet-git did not start the Verifier; the user accepted it",
    Assurance.CHECKS_ONLY: "checks only: no Verifier took part",
}

NO_CHECKS = "comet: loop.checks names no checks to run; `git comet init` looks for the project's"

REPLACING = (
    "the default branch's checks hold until it has the new config. To replace one, land what "
    "the new check needs, then the config alone, and only then remove what the old check needed"
)
MERGING = (
    "the default branch has that check, and this commit did not start from it. Merge the default "
    "branch first, for the files that the check needs"
)
SHALLOW = (
    "this clone is too shallow to show where the commit left the default branch, so today's "
    "checks there apply; `git fetch --unshallow` mends that"
)


class CheckedCommit(NamedTuple):
    commit: str
    subject: str
    record: Verification | None = None
    """None where there is no check to run, or an error."""
    error: CometError | None = None
    notes: Sequence[str] = ()
    is_named: bool = False
    """False for a commit of a range, whose known failure was not run again."""


def with_notes(report: Report, notes: Sequence[str], said: Sequence[str] = ()) -> Report:
    """Return the report with `notes` added.

    `said` were printed before the work began, so they are added only to the JSON.
    """
    lines = [*report.lines, *(f"note: {note}" for note in notes)]
    every = [*said, *notes, *report.data.get("notes", ())]
    return replace(report, lines=lines, data={**report.data, "notes": every})


def head_report(
    repo: Repository,
    record: Verification | None,
    push: RefVerdict,
    shown: Sequence[CheckRun],
    *,
    is_partial: bool,
) -> Report:
    # The checks have their own rows just above.
    repeated = (Status.PASSED, Status.FAILING)
    findings = tuple(
        f for f in push.judgement.findings if f.kind != CHECK or f.status not in repeated
    )
    verdict = ref_report(push, "a push")
    judged = [verdict.lines[0], *judgement_lines(replace(push.judgement, findings=findings))]
    unchecked = ["comet: nothing was checked" if push.problem else NO_CHECKS]
    if push.judgement.verdicts or push.judgement.excused:
        unchecked = []  # A collection of Skills needs no checks.
    lines = [*(record_lines(repo, record, shown) if record else unchecked), *judged]
    data = {**verdict.data, "change": None, "verification": encode(record)}
    report = replace(verdict, lines=lines, data=data)
    if not record or not record.is_failure:
        # Whoever chooses some checks asks about those, and not about the push.
        return replace(report, exit=Exit.OK, error=None) if is_partial else report
    if not any(found.kind == CHECK for found in push.judgement.findings):
        lines.append("note: with gate.require_checks, a push would wait for the checks")
    return failed_report(report, record)


def worktree_report(
    repo: Repository, record: Verification | None, shown: Sequence[CheckRun]
) -> Report:
    data = {"change": None, "verification": encode(record), "preview": True}
    if record is None:
        return Report([NO_CHECKS], data)
    heading = f"comet: the checks {record.result} on the work tree; nothing is recorded"
    if not record.is_failure:
        heading += " until you commit these files and run `git comet verify`"
    report = Report([heading, *record_lines(repo, record, shown)[1:]], data)
    return failed_report(report, record) if record.is_failure else report


def flaky_lines(report: Report) -> list[str]:
    """Return a line for each check of a report that passed only after failures."""
    runs = (report.data["verification"] or {}).get("checks", ())
    flaky_runs = (run for run in runs if run.get("earlier_failures"))
    return [f"  check {run['id']}  {flaky(run['earlier_failures'])}" for run in flaky_runs]


def _result(checked: CheckedCommit) -> str:
    if checked.record:
        return str(checked.record.result)
    return "error" if checked.error else "none"


def _cells(checked: CheckedCommit) -> tuple[str, ...]:
    if checked.record is None:
        detail = one_line(checked.error.message, 60) if checked.error else "no checks"
    else:
        runs = checked.record.checks
        reused = sum(run.reused for run in runs)
        detail = some([run.id for run in runs if run.fails]) or count(len(runs), "check")
        if reused == len(runs):
            detail += ", reused"
        elif reused:
            detail += f", {reused} reused"
        if skipped := sum(run.skipped or 0 for run in runs):
            detail += f", {count(skipped, 'test')} skipped"
        if without := sorted({name for run in runs for name in run.without or ()}):
            detail += f", without {some(without)}"
        if flaky_ones := [run.id for run in runs if run.earlier_failures]:
            detail += f", flaky: {some(flaky_ones)}"
    return short(checked.commit), _result(checked), detail, one_line(checked.subject, 60)


def _commit_json(checked: CheckedCommit) -> dict[str, Any]:
    error = checked.error and {"code": checked.error.code, "message": checked.error.message}
    return {
        "commit": checked.commit,
        "subject": checked.subject,
        "result": _result(checked),
        "verification": encode(checked.record),
        "error": error,
    }


def revisions_report(repo: Repository, revision: str, commits: Sequence[CheckedCommit]) -> Report:
    results = list(map(_result, commits))
    words = {"passed": "passed", "failed": "failed", "error": "not checked", "none": "no checks"}
    totals = ", ".join(f"{results.count(r)} {word}" for r, word in words.items() if r in results)
    heading = f"comet: {revision}: {count(len(commits), 'commit')}"
    if totals:
        heading += f": {totals}"
    lines = [heading, *columns(list(map(_cells, commits)))]
    data: dict[str, Any] = {"commits": list(map(_commit_json, commits))}
    if len(commits) == 1:
        data |= {"commit": commits[0].commit, "verification": encode(commits[0].record)}
    report = Report(lines, data)
    failed = [checked.record for checked in commits if checked.record and checked.record.is_failure]
    errors = [(checked.commit, checked.error) for checked in commits if checked.error]
    if errors:
        commit, error = errors[0]
        lines.append(f"{short(commit)}: {error}")
    if failed:
        if len(commits) > 1:
            lines.append(f"the first to fail is {short(failed[0].commit)}")
        lines += failures_of(repo, failed[0])
        message = f"failed at {some([short(record.commit) for record in failed])}"
        # A range reuses a known failure, and a commit by itself is checked again.
        first = failed[0].commit[:12]
        look = shell(f"git show --stat {first}")
        if not any(checked.is_named for checked in commits if checked.record is failed[0]):
            look = comet("verify", "--rev", first)
        report = replace(report, next=look, exit=Exit.REJECTED, error=("failed", message))
    elif errors:
        look = error.next or shell(f"git show --stat {commit[:12]}")
        report = replace(report, next=look, exit=error.exit, error=(error.code, error.message))
    notes = dict.fromkeys(note for checked in commits for note in checked.notes)
    return with_notes(report, list(notes))


def failure_lines(repo: Repository, run: CheckRun) -> list[str]:
    lines = [f"check {run.id}:", *(f"    {line}" for line in run.detail.splitlines())]
    if run.log and (log := log_file(repo, run.log)).exists():
        lines.append(f"    full log: {log}")
    return lines


def failures_of(
    repo: Repository, record: Verification, shown: Sequence[CheckRun] = ()
) -> list[str]:
    """Return the excerpt of each failure, except of those that were `shown` already."""
    lines = []
    for run in record.checks:
        if run.fails and run not in shown:
            lines += failure_lines(repo, run)
    return lines


def record_lines(
    repo: Repository, record: Verification, shown: Sequence[CheckRun] = ()
) -> list[str]:
    rows = [(item.id, str(item.result), one_line(item.reason, 200)) for item in record.items]
    rows += [(f"check {run.id}", run.outcome, how_it_ran(run)) for run in record.checks]
    lines = [f"comet: {record.change or 'the checks'} {record.result} at {short(record.commit)}"]
    lines += columns(rows)
    lines += failures_of(repo, record, shown)
    lines += [f"risk: {risk}" for risk in record.risks]
    if record.change:
        lines.append(f"assurance: {ASSURANCE[record.assurance]}")
    return lines


def failed_report(report: Report, record: Verification) -> Report:
    failed = f"failed: {some([item.id for item in record.unresolved])}"
    return replace(report, exit=Exit.REJECTED, error=("failed", failed))


def how_it_ran(run: CheckRun) -> str:
    how = "reused" if run.reused else f"ran in {run.seconds:g} s"
    how += left_out(run.skipped, run.without)
    if run.earlier_failures:
        how += f", {flaky(run.earlier_failures)}"
    if run.confinement and run.confinement.exposure:
        how += f", {run.confinement.exposure}"
    return f"{how}, advisory" if run.advisory else how
