"""A rubric profile: weighted dimensions, each made of binary checks."""

from collections.abc import Mapping
from dataclasses import field
from fractions import Fraction

from comet_git.model.check import Check
from comet_git.model.values import immutable


@immutable
class Dimension:
    weight: Fraction
    checks: tuple[Check, ...] = ()
    task_checks: tuple[str, ...] = ()
    """The kinds of a task's untagged checks that count here too."""
    advice: str = ""
    """What to try when it scores low."""


@immutable
class Anchors:
    """What earns 1.0, 0.5 and 0.0 on one of the judge's dimensions."""

    full: str
    half: str
    none: str


@immutable
class Profile:
    name: str
    dimensions: Mapping[str, Dimension] = field(default_factory=dict)
    judge: Mapping[str, Anchors] = field(default_factory=dict)
