"""A rubric profile: weighted dimensions, each made of binary checks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from comet_git.model.check import Check


@dataclass(frozen=True)
class Dimension:
    weight: Fraction
    checks: tuple[Check, ...] = ()


@dataclass(frozen=True)
class Profile:
    name: str
    dimensions: Mapping[str, Dimension] = field(default_factory=dict)
