"""One trial to run, as plain values: a worker with no checkout can be sent it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from comet_git.model.cell import Cell
from comet_git.model.events import Transcript
from comet_git.model.records import Trial
from comet_git.model.rubric import Profile


@dataclass(frozen=True)
class Order:
    id: str
    """Becomes the trial's id."""
    run: str
    commit: str
    skill: str
    cell: Cell
    profile: Profile
    author: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    """For the agent and the validators, such as trace context. Never credentials."""


@dataclass(frozen=True)
class Delivery:
    trial: Trial
    """Redacted and ready for the ledger, but for the transcript's digest."""
    transcript: Transcript
