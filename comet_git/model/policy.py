"""The `gate` section of the config: what evidence is enough."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from fractions import Fraction


class Freshness(StrEnum):
    CONTENT = "content"
    COMMIT = "commit"


@dataclass(frozen=True)
class Policy:
    draft_refs: tuple[str, ...] = ("refs/heads/wip/**", "refs/heads/draft/**")
    freshness: Freshness = Freshness.CONTENT
    min_trials: int = 3
    min_pass_rate: Fraction = Fraction(4, 5)
    legacy: Mapping[str, str] = field(default_factory=dict)
    """Skill path to the digest that it had at `init --adopt`."""
    judged_tasks: bool = False
    baseline: str | None = None
    min_lift: Fraction | None = None
    min_pass_hat_k: Mapping[int, Fraction] = field(default_factory=dict)
    rubric_floors: Mapping[str, Fraction] = field(default_factory=dict)
    no_regression: bool = False
    require_change: tuple[str, ...] = ()
