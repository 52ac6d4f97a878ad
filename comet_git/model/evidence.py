"""The records that bear on one Skill's verdict, and how far each is trusted."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Generic, NamedTuple

from msgspec import Struct, field

from comet_git.model.grants import Carry, Void, Waiver
from comet_git.model.records import Choice, R, Run, Trial, WorthTerms
from comet_git.model.verdict import Status, Tally, Worth
from comet_git.model.wording import short


class Signature(NamedTuple):
    """What checking one signature showed. The policy has no part in it."""

    key_data: str
    """The public key, in base64."""
    fingerprint: str
    valid: bool


class Objection(NamedTuple):
    code: str
    reason: str
    """A phrase that completes "the record is ..."."""


class AssessedRecord(NamedTuple, Generic[R]):
    record: R
    signer: str | None = None
    """The policy's name for the key, or else its fingerprint. None without a valid signature."""
    objection: Objection | None = None

    @property
    def trusted(self) -> bool:
        return self.objection is None

    @property
    def who(self) -> str:
        """Return the signer, or else the author that the record names, which is unverified."""
        return self.signer or self.record.author or "an unnamed author"


class EarlierVersion(Struct, frozen=True):
    """Other inputs that the Skill was evaluated with."""

    run: Run
    """The first run with these inputs."""
    status: Status
    """By its trials alone, since its commit may be in no clone."""
    trials: Sequence[Sequence[Trial]]
    """The trials of each deciding task that are trusted and not voided."""
    was_tried: bool = True
    """Whether its own runs gave it a chance to pass. Those of others may share its cells."""
    worth: Worth = field(default_factory=Worth)
    tally: Tally = field(default_factory=lambda: Tally("", 0, 0))
    """Of all its tasks together, as its last run left them."""


class NearestRun(Struct, frozen=True):
    """The run of other inputs that a stale Skill is compared with."""

    commit: str
    changes: Sequence[str]
    """What differs from it. Empty if it had the same inputs in another commit."""
    is_later: bool = False
    """Its commit is newer than the one being judged."""
    only_checks_changed: bool = False


class CheckedCarry(Struct, frozen=True):
    carry: AssessedRecord[Carry]
    words: int = 0
    problem: str | None = None
    """Why the carry does not hold, as a phrase that follows "its carry does not count:"."""
    unseen: tuple[str, ...] = ()
    """The files whose earlier text this clone lacks, so that their edit is as the record says."""
    is_from_adoption: bool = False
    apart_from: tuple[str, ...] = ()
    """The first runs of the failed versions whose change this edit does not hold."""

    @property
    def since(self) -> str:
        """Return the phrase that names the version that it starts from."""
        event = "was adopted" if self.is_from_adoption else "passed"
        return f"since it {event} at {short(self.carry.record.passed_at)}"


class Evidence(Struct, frozen=True, dict=True):
    """All that `decide` knows of the ledger and of Git.

    The fields after `now` are costly to find, and a pass needs none of them. So the gate fills them
    in only for a Skill that did not pass.
    """

    trials: Mapping[str, Sequence[Trial]] = field(default_factory=dict)
    """The trials that are trusted and not voided, by cell fingerprint."""
    versions: Sequence[EarlierVersion] = ()
    """The other versions that can raise the bar or stop a carry, oldest first."""
    runs: Sequence[Run] = ()
    """This version's own trusted runs, oldest first."""
    choices: Mapping[str, Choice] = field(default_factory=dict)
    """For each tested set that was changed after a failure was seen."""
    worth: WorthTerms | None = None
    """None until a run has set out to measure this version's worth."""
    needs_worth: bool = False
    """`gate.require_help` applies, since the Skill is new or is being released."""
    is_release: bool = False
    """The Skill is being released, so no carry counts, nor an adoption of a text that failed."""
    damaged: tuple[str, ...] = ()
    """One line for each record that could not be used."""
    untrusted: Mapping[str, Sequence[AssessedRecord[Trial]]] = field(default_factory=dict)
    """The trials that the policy does not trust, by cell fingerprint."""
    voids: Sequence[AssessedRecord[Void]] = ()
    """The voids of the runs that these trials belong to."""
    waivers: Sequence[AssessedRecord[Waiver]] = ()
    now: str = ""
    """The time that a waiver's expiry is compared with."""

    was_started: bool = False
    """A run of these inputs was recorded, perhaps with no trial."""
    nearest_run: NearestRun | None = None
    carries: Sequence[CheckedCarry] = ()
    is_unedited: bool = False
    """Only the config has changed since the Skill was last as it was adopted."""
    past_failure: str | None = None
    """How another version failed, where that stands against this adopted text."""

    @cached_property
    def has_denials(self) -> bool:
        """Return whether any trial met a path that confinement closes."""
        return any(trial.denied for trials in self.trials.values() for trial in trials)
