"""The record of a published Skill version."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from comet_git.model.policy import Policy
from comet_git.model.records import Record
from comet_git.model.verdict import Status


@dataclass(frozen=True)
class Ruling:
    """A verdict, without its figures."""

    status: Status
    reason_code: str
    reason: str


@dataclass(frozen=True)
class Archive:
    name: str
    sha256: str


@dataclass(frozen=True, kw_only=True)
class Release(Record):
    KIND = "release"

    skill: str
    version: str
    tag: str
    inputs: str = ""
    """`Inputs.digest`."""
    policy: Policy = field(default_factory=Policy)
    policy_commit: str | None = None
    """The commit whose config supplied the policy."""
    ledger: str | None = None
    """The ledger commit that the verdict was drawn from."""
    verdict: Ruling | None = None
    archive: Archive | None = None
    approvals: tuple[str, ...] = ()
    """The ids of the approvals that allowed it."""
    cells: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Treatment, then task, to cell fingerprint."""

    @property
    def key(self) -> str:
        return self.skill
