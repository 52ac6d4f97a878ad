"""What the records of one project check, on one content, say about it."""

from collections.abc import Collection, Sequence

from comet_git.model.change_records import CheckRecord
from comet_git.model.evidence import AssessedRecord
from comet_git.model.records import FIRST_GRADING
from comet_git.model.sandbox import SandboxConfig
from comet_git.model.verdict import Status
from comet_git.model.wording import count, some

Records = Sequence[AssessedRecord[CheckRecord]]

LAX_PASS = "passed under a shell that went on after a failing command"


def without_first_passes(records: Records, except_at: str | None = None) -> Records:
    """Return the records without the first release's passes, and the failures they answered.

    What it recorded at the commit `except_at` stays.
    """
    # Old data: its shell went on after a failing command, and it did not watch what a check read.
    old = [found for found in records if found.record.grading == FIRST_GRADING]
    kept = {record.id for record in standing_failures(old)}
    kept |= {found.record.id for found in old if found.record.commit == except_at}
    return [r for r in records if r.record.grading != FIRST_GRADING or r.record.id in kept]


def failures_in(records: Records) -> int:
    """Return how often the check has failed on these files. A pass after any is flaky."""
    unrecorded = max((found.record.unrecorded_failures for found in records), default=0)
    return unrecorded + sum(found.record.is_failure for found in records)


def flaky(failures: int) -> str:
    return f"flaky: after {count(failures, 'failure')} on the same files"


def left_out(skipped: int | None, without: Sequence[str] | None) -> str:
    """Return the clauses, each after a comma, on a run's skips and the variables that it lacked."""
    clauses = f", {skipped} skipped" if skipped else ""
    return f"{clauses}, without {some(without)}" if without else clauses


def under_confinement(records: Records, sandbox: SandboxConfig | None) -> Records:
    """Return the records that count under this sandbox's confinement.

    A run that could see the work tree does not, unless the config still allows that. Nor does a
    failure that met a path which is open by now: any later pass would clear it anyway.
    """
    kept = []
    for found in records:
        had, denied = found.record.confinement, found.record.denied
        is_answered = had and denied and sandbox and sandbox.confinement.opens(denied)
        if not (is_answered or (had and had.exposure_beyond(sandbox))):
            kept.append(found)
    return kept


def standing_failures(records: Records) -> list[CheckRecord]:
    """Return the failures that are not cleared. Timestamps are not used.

    A trusted run must name a failure in its `answers`, and so must a run that had its variables.
    """
    answered = {id for assessed in records if assessed.trusted for id in assessed.record.answers}
    failures = [assessed.record for assessed in records if assessed.record.is_failure]
    return [f for f in failures if f.id not in answered or not _was_repeated(f, records)]


def _was_repeated(failure: CheckRecord, records: Records) -> bool:
    """Return whether a later pass had every variable that a failure had."""
    later = (found.record for found in records if failure.id in found.record.answers)
    return any(set(failure.variables or ()) <= set(run.variables or ()) for run in later)


def failures_needing_more(records: Records, variables: Collection[str]) -> list[CheckRecord]:
    """Return the failures that a pass with only these variables would not clear."""
    needing = []
    for failure in standing_failures(records):
        if set(failure.variables or ()) - set(variables) and not _was_repeated(failure, records):
            needing.append(failure)
    return needing


def has_pass_with(records: Records, variables: Collection[str], listed: Collection[str]) -> bool:
    """Return whether some pass lacked none of these variables. A test may skip itself for one."""
    passes = (found.record for found in records if not found.record.is_failure)
    return any(not record.without(variables, listed) for record in passes)


def standing(records: Records) -> tuple[Status, CheckRecord | None]:
    """Return the status, and the record that decides it."""
    if failures := standing_failures(records):
        return Status.FAILING, failures[-1]
    passes = [assessed for assessed in records if not assessed.record.is_failure]
    passes.sort(key=lambda assessed: len(assessed.record.variables or ()))
    if trusted := [assessed for assessed in passes if assessed.trusted]:
        return Status.PASSED, trusted[-1].record
    return (Status.UNTRUSTED, passes[-1].record) if passes else (Status.MISSING, None)
