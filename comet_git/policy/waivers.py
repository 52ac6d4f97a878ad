"""When a waiver is in force."""

from datetime import datetime, timedelta

from comet_git.model.evidence import Examined
from comet_git.model.grants import Waiver
from comet_git.model.policy import Policy

CLOCK_SKEW = timedelta(hours=1)


def waiver_problem(policy: Policy, examined: Examined[Waiver], now: str) -> str | None:
    """Reads on from "the waiver is"."""
    if not policy.allow_waivers:
        return "not taken: gate.allow_waivers is off"
    if examined.objection:
        return examined.objection.reason
    waiver = examined.record
    try:
        created, expires, today = map(datetime.fromisoformat, (waiver.created, waiver.expires, now))
        left, length, age = expires - today, expires - created, today - created
    except (ValueError, TypeError):
        return "not properly dated"
    if left <= timedelta(0):
        return f"expired since {waiver.expires[:10]}"
    if age < -CLOCK_SKEW:
        return "dated in the future"
    if length > timedelta(days=policy.max_waiver_days):
        return f"longer than gate.max_waiver_days ({policy.max_waiver_days})"
    return None
