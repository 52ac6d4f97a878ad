"""The optional bars that a Skill must clear once its pass rate is enough."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from comet_git.model.policy import Policy
from comet_git.model.records import Trial
from comet_git.model.skill import SKILL
from comet_git.model.verdict import Status
from comet_git.model.wording import percent
from comet_git.scoring.metrics import pass_hat_k, tally

Arms = Mapping[str, Mapping[str, Sequence[Trial]]]
"""Treatment, then task, to the trials that count."""


class Shortfall(NamedTuple):
    status: Status
    """`failing`, or `incomplete` where more trials are needed to tell."""
    reason_code: str
    reason: str


def trials_wanted(policy: Policy) -> int:
    """Valid trials per cell, for every bar to be measurable."""
    return max([policy.min_trials, *policy.min_pass_hat_k])


def first_shortfall(policy: Policy, arms: Arms) -> Shortfall | None:
    tallies = [tally(task, trials) for task, trials in arms[SKILL].items()]
    for k, least in sorted(policy.min_pass_hat_k.items()):
        found = pass_hat_k(tallies, k)
        if found is None:
            return Shortfall(Status.INCOMPLETE, "too_few_trials", f"pass^{k} needs {k} trials")
        if found < least:
            reason = f"pass^{k} is {percent(found)}; the policy asks for {percent(least)}"
            return Shortfall(Status.FAILING, "low_pass_hat_k", reason)
    return None
