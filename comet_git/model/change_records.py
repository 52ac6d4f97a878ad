"""The records of checks and verifications. Fields are only ever added, and with a default."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum

from msgspec import Struct, field

from comet_git.model.check import CheckOutcome
from comet_git.model.codec import Finite
from comet_git.model.events import Usage
from comet_git.model.records import FIRST_GRADING, Grading, Record
from comet_git.model.sandbox import Confinement

CHECK_PREFIX = "check:"


class Result(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    BLOCKED = "blocked"


class Route(StrEnum):
    BUILD = "build"
    SHAPE = "shape"
    NEW_CHANGE = "new-change"
    USER = "user"


class ItemResult(Struct, frozen=True):
    id: str
    result: Result
    reason: str = ""
    route: Route | None = None


class Assurance(StrEnum):
    INDEPENDENT = "independent"
    """comet-git started the Verifier."""
    UNPROVEN = "unproven"
    """The reply came from a file."""
    ACCEPTED = "accepted"
    """The reply came from a file, and the user accepted it."""
    CHECKS_ONLY = "checks-only"


class CheckRun(Struct, frozen=True):
    id: str
    outcome: CheckOutcome
    command: str = ""
    detail: str = ""
    seconds: Finite = 0.0
    reused: bool = False
    advisory: bool = False
    log: str | None = None
    """The SHA-256 of the full log, which stays local."""
    confinement: Confinement | None = None
    denied: tuple[str, ...] | None = None
    grading: Grading = FIRST_GRADING
    earlier_failures: int = 0
    """For a pass, how often the check has failed on the same files. With any, it is flaky."""
    without: tuple[str, ...] | None = None
    """The variables that it may have wanted and ran without, if any."""
    skipped: int | None = None
    """For a pass, how many tests it reported as skipped, if any."""

    @property
    def fails(self) -> bool:
        return self.outcome is not CheckOutcome.PASSED and not self.advisory


class Verification(Record, frozen=True, kw_only=True):
    KIND = "verification"

    result: Result
    assurance: Assurance
    change: str | None = None
    """The change's name; None where only the project's checks ran."""
    candidate: str | None = None
    contract: str | None = None
    execution: str | None = None
    clone: str = ""
    """A random id of the clone that made it."""
    iteration: int = 0
    attempt: int = 0
    items: tuple[ItemResult, ...] = ()
    checks: tuple[CheckRun, ...] = ()
    requested_checks: tuple[CheckRun, ...] = ()
    risks: tuple[str, ...] = ()
    paths: Mapping[str, str] = field(default_factory=dict)
    """Each path that the change touched, to its mode and blob id; empty where it was deleted."""
    verifier: str | None = None
    model: str | None = None
    usage: Usage | None = None
    answers: int | None = None
    """How many answers of the user's the Verifier had beside the brief, if any."""

    @property
    def key(self) -> str:
        return change_key(self.change) if self.change else commit_key(self.commit)

    @property
    def is_failure(self) -> bool:
        return self.result is Result.FAILED

    @property
    def unresolved(self) -> tuple[ItemResult, ...]:
        return unresolved_in(self.items, self.checks)


class CheckRecord(Record, frozen=True, kw_only=True):
    """One run of a project's check, filed by content so that it outlives a rebase."""

    KIND = "check"

    name: str
    definition: str
    """A digest of the check and its setup."""
    outcome: CheckOutcome
    inputs: str | None = None
    """The digest of the files that it checked. None in the extra copy of the check's first run,
    which tells a stale check from a missing one.
    """
    reads: Mapping[str, str] = field(default_factory=dict)
    """The paths that it or the setup read beyond the inputs, each with what the path held."""
    history: str | None = None
    """If it asked Git about the history, the last commit beside a change's bookkeeping."""
    unrecorded_failures: int = 0
    """How often it had failed on the same files before they were committed."""
    answers: tuple[str, ...] = ()
    """The ids of the failures on the same files that this run came after."""
    variables: tuple[str, ...] | None = None
    """The names of `loop.env` that had a value. None if it lists none, and in old data."""
    withheld: tuple[str, ...] | None = None
    """Those that it may have wanted and did not get, beyond its own `loop.env`."""
    skipped: int | None = None
    """For a pass, how many tests it reported as skipped, if any."""
    confinement: Confinement | None = None
    denied: tuple[str, ...] | None = None
    """This and `confinement` are as in a trial."""
    grading: Grading = FIRST_GRADING

    @property
    def key(self) -> str:
        return check_key(self.definition, self.inputs)

    @property
    def is_failure(self) -> bool:
        return self.outcome is not CheckOutcome.PASSED

    def without(self, names: Iterable[str], listed: Iterable[str]) -> tuple[str, ...]:
        """Return those of these variables that the run lacked. `listed` is its own `loop.env`."""
        had = listed if self.variables is None else self.variables
        return tuple(sorted(set(names) - set(had)))

    def lacked(self, listed: Sequence[str]) -> tuple[str, ...]:
        """Return all the variables that it may have wanted, and did not get."""
        return tuple(sorted({*self.without(listed, listed), *(self.withheld or ())}))


def check_key(definition: str, inputs: str | None) -> str:
    return f"{definition}/{inputs or 'first'}"


def change_key(name: str) -> str:
    return f"change/{name}"


def commit_key(commit: str) -> str:
    return f"commit/{commit}"


def unresolved_in(
    items: Iterable[ItemResult], checks: Iterable[CheckRun]
) -> tuple[ItemResult, ...]:
    return (
        *(item for item in items if item.result is not Result.PASSED),
        *(ItemResult(CHECK_PREFIX + c.id, Result.FAILED, c.detail) for c in checks if c.fails),
    )


def derive_result(items: Iterable[ItemResult], checks: Iterable[CheckRun]) -> Result:
    results = {item.result for item in unresolved_in(items, checks)}
    if Result.FAILED in results:
        return Result.FAILED
    return Result.BLOCKED if Result.BLOCKED in results else Result.PASSED


def failure_of(records: Sequence[Verification], candidate: str) -> Verification | None:
    failures = (r for r in records if r.candidate == candidate and r.result is Result.FAILED)
    return next(failures, None)


def passes(records: Sequence[Verification]) -> list[Verification]:
    """Return the passed verifications, except those of a candidate that has ever failed."""
    failed = {record.candidate for record in records if record.result is Result.FAILED}
    return [r for r in records if r.result is Result.PASSED and r.candidate not in failed]
