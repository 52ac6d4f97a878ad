"""What can happen to a change. `policy/loop.py` says what each event does."""

from dataclasses import dataclass

from comet_git.model.change import Execution, Handoff
from comet_git.model.change_records import Verification


@dataclass(frozen=True)
class Confirmed:
    contract: str
    highest_item: int = 0


@dataclass(frozen=True)
class BriefEdited:
    pass


@dataclass(frozen=True)
class Submitted:
    candidate: str
    handoff: Handoff | None


@dataclass(frozen=True)
class CodeChanged:
    pass


@dataclass(frozen=True)
class VerifierStarted:
    execution: Execution


@dataclass(frozen=True)
class ChecksRequested:
    pass


@dataclass(frozen=True)
class ExecutionFailed:
    reason: str


@dataclass(frozen=True)
class VerifierUnavailable:
    reason: str


@dataclass(frozen=True)
class Failed:
    record: Verification
    max_failures: int


@dataclass(frozen=True)
class ItemsBlocked:
    record: Verification


@dataclass(frozen=True)
class Passed:
    record: Verification


@dataclass(frozen=True)
class Accepted:
    verification: str
    by: str


@dataclass(frozen=True)
class Interrupted:
    pass


@dataclass(frozen=True)
class PassNotFromHere:
    pass


@dataclass(frozen=True)
class FailureFound:
    record: Verification


@dataclass(frozen=True)
class OrderNeeded:
    reason: str


@dataclass(frozen=True)
class Resumed:
    by: str
    max_failures: int


@dataclass(frozen=True)
class Moved:
    branch: str
    by: str


@dataclass(frozen=True)
class Archived:
    pass


@dataclass(frozen=True)
class Reopened:
    pass


@dataclass(frozen=True)
class Cancelled:
    by: str


Event = (
    Confirmed
    | BriefEdited
    | Submitted
    | CodeChanged
    | VerifierStarted
    | ChecksRequested
    | ExecutionFailed
    | VerifierUnavailable
    | Failed
    | ItemsBlocked
    | Passed
    | Accepted
    | Interrupted
    | PassNotFromHere
    | FailureFound
    | OrderNeeded
    | Resumed
    | Moved
    | Archived
    | Reopened
    | Cancelled
)
