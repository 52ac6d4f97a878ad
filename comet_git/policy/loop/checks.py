"""What the records of one project check, on one content, say about it."""

from collections.abc import Sequence

from comet_git.model.change_records import CheckRecord
from comet_git.model.evidence import AssessedRecord
from comet_git.model.verdict import Status

Records = Sequence[AssessedRecord[CheckRecord]]


def standing_failures(records: Records) -> list[CheckRecord]:
    """Return the failures that no trusted run names in its `answers`. Timestamps are not used."""
    answered = {id for each in records if each.trusted for id in each.record.answers}
    return [e.record for e in records if e.record.is_failure and e.record.id not in answered]


def standing(records: Records) -> tuple[Status, CheckRecord | None]:
    """Return the status, and the record that decides it."""
    if failures := standing_failures(records):
        return Status.FAILING, failures[-1]
    passes = [each for each in records if not each.record.is_failure]
    if trusted := [each for each in passes if each.trusted]:
        return Status.PASSED, trusted[-1].record
    return (Status.UNTRUSTED, passes[-1].record) if passes else (Status.MISSING, None)
