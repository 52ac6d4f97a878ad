"""Small phrases that many messages share."""

from collections.abc import Sequence
from fractions import Fraction


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def percent(rate: Fraction | float) -> str:
    return f"{float(rate):.0%}"


def short(commit: str) -> str:
    return commit[:7]


def some(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
