"""The records that bear on one Skill's verdict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from comet_git.model.records import Run, Trial


@dataclass(frozen=True)
class Evidence:
    trials: Mapping[str, Sequence[Trial]] = field(default_factory=dict)
    """By cell fingerprint."""
    runs: Callable[[], Sequence[Run]] = tuple
    """The Skill's runs. Called only to explain a refusal, since they grow with its history."""
    damaged: tuple[str, ...] = ()
    """One line for each record that could not be used."""
