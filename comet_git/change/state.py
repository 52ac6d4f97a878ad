"""A change's state, and the file `comet-state.yaml` that holds it."""

import re
from enum import StrEnum
from typing import Any

import yaml
from msgspec import Struct
from msgspec.structs import replace

from comet_git.change.brief import CONFLICT
from comet_git.change.spending import Spent
from comet_git.model.change_records import ItemResult
from comet_git.model.codec import decode, encode
from comet_git.model.commands import comet
from comet_git.model.errors import BadInput
from comet_git.project.documents import read_yaml

_HEADER = "# Written by `git comet`. The ledger, not this file, says whether the change passed.\n"


class Phase(StrEnum):
    SHAPE = "shape"
    BUILD = "build"
    VERIFY = "verify"
    ARCHIVE = "archive"


class Activity(StrEnum):
    ACTIVE = "active"
    AWAIT_USER = "await-user"
    BLOCKED = "blocked"
    DONE = "done"
    CANCELLED = "cancelled"


class PauseReason(StrEnum):
    """Why a change waits."""

    TOO_MANY_FAILURES = "too_many_failures"
    NO_PROGRESS = "no_progress"
    EXECUTION_FAILURES = "execution_failures"
    INTERRUPTIONS = "interruptions"
    CHECK_ROUNDS = "check_rounds"
    ITEMS_BLOCKED = "items_blocked"
    RESHAPE = "reshape"
    NEW_CHANGE = "new_change"
    USER_DECISION = "user_decision"
    QUESTION = "question"
    VERIFIER_UNAVAILABLE = "verifier_unavailable"
    VARIABLE_NEEDED = "variable_needed"
    NEEDS_ACCEPTANCE = "needs_acceptance"
    NEEDS_ORDER = "needs_order"
    SPEC_CONFLICT = "spec_conflict"
    WRONG_BRANCH = "wrong_branch"


QUESTIONS = (PauseReason.QUESTION, PauseReason.ITEMS_BLOCKED, PauseReason.USER_DECISION)
"""The pauses in which an agent waits for an answer."""


class Claim(Struct, frozen=True):
    id: str
    done: bool = False
    evidence: str = ""


class Handoff(Struct, frozen=True):
    """The Builder's own review. It guides the Verifier, and is never evidence."""

    summary: str
    approach: str = ""
    items: tuple[Claim, ...] = ()
    checks: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()
    question: str | None = None
    """What the user must decide first. A handoff with one submits nothing."""


class Pause(Struct, frozen=True):
    code: PauseReason
    reason: str


class Execution(Struct, frozen=True):
    """One start of a Verifier."""

    id: str
    external: bool = False
    """Whether the request was printed, for a Verifier that comet-git does not start."""
    check_rounds: int = 0


class ChangeState(Struct, frozen=True, kw_only=True):
    version: int = 1
    name: str
    id: str | None = None
    """Tells it from another change of its name, in this clone's own files. Old data has none."""
    branch: str
    phase: Phase = Phase.SHAPE
    status: Activity = Activity.ACTIVE
    pause: Pause | None = None
    unanswered: str | None = None
    """A question that the user went past, so that a later answer is stored with it."""
    iteration: int = 0
    attempt: int = 0
    no_progress_count: int = 0
    failed_iteration_count: int = 0
    execution_failure_count: int = 0
    interruption_count: int = 0
    unresolved: tuple[ItemResult, ...] = ()
    last_failure: tuple[str, ...] = ()
    """The unresolved ids of the last failed iteration, which progress is measured against."""
    contract: str | None = None
    """The digest of the brief, specs and answers as they were confirmed."""
    highest_item: int = 0
    """The highest item number so far, so that a deleted item's id is not given to a new one."""
    goes_first: bool = False
    """Whether the user let it be archived ahead of other changes to its capabilities."""
    spec_base: str | None = None
    """The project's specs that the change's own were written against: see `spec_base.py`."""
    candidate: str | None = None
    execution: Execution | None = None
    verification: str | None = None
    """The id of the record that decided the candidate. Only the ledger says what it holds."""
    handoff: Handoff | None = None
    spent: Spent | None = None
    history: tuple[str, ...] = ()

    @property
    def waiting(self) -> bool:
        return self.status in (Activity.AWAIT_USER, Activity.BLOCKED)

    @property
    def closed(self) -> bool:
        return self.status in (Activity.DONE, Activity.CANCELLED)

    @property
    def last_event(self) -> str:
        """Return the history's last line, without its iteration and attempt."""
        return self.history[-1].partition(" ")[2] if self.history else ""

    def waits_for(self, *codes: PauseReason) -> bool:
        return self.pause is not None and self.pause.code in codes


def dump_state(state: ChangeState) -> bytes:
    return (_HEADER + as_yaml(_without_empty(encode(state)))).encode()


def as_yaml(fields: Any) -> str:
    # Written as they are, Unicode's own line breaks would be read back as spaces.
    as_typed = not re.search(r"\\(x85|u2028|u2029)", ascii(fields))
    return yaml.safe_dump(fields, sort_keys=False, allow_unicode=as_typed, width=100)


def _without_empty(value: Any) -> Any:
    """Return JSON data without the fields that are false or an empty list."""
    if isinstance(value, list):
        return [_without_empty(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {}
    for key, item in value.items():
        if item is not False and item != []:
            fields[key] = _without_empty(item)
    return fields


def load_state(data: bytes | None, source: str, name: str) -> ChangeState:
    rebuild = comet("change", "resume", name, "--rebuild")
    if data is None or CONFLICT.search(data.decode(errors="replace")):
        problem = "is missing" if data is None else "has unresolved merge conflicts"
        raise BadInput("broken_state", f"{source} {problem}", rebuild)
    try:
        state = decode(ChangeState, read_yaml(data, source, "change-state"))
    except BadInput as error:
        raise BadInput("broken_state", error.message, rebuild) from error
    return replace(state, name=name)
