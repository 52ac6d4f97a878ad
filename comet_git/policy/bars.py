"""The optional bars that a Skill must clear once its pass rate is enough."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from comet_git.model.policy import Policy
from comet_git.model.records import Trial
from comet_git.model.skill import BASELINE, CONTROL, SKILL
from comet_git.model.verdict import Status
from comet_git.model.wording import count, percent
from comet_git.scoring.comparison import Comparison, Conclusion, compare
from comet_git.scoring.metrics import pass_hat_k, tallies_of
from comet_git.scoring.rubric import dimension_scores

Arms = Mapping[str, Mapping[str, Sequence[Trial]]]
"""Treatment, then task, to the trials that count."""


class Shortfall(NamedTuple):
    status: Status
    """`failing`; `incomplete` while trials are due; `missing` where no trial could tell."""
    reason_code: str
    reason: str
    options: tuple[str, ...] = ()

    def remedy(self, handle: str) -> tuple[str, ...]:
        return ("eval" if self.status is Status.INCOMPLETE else "show", handle, *self.options)


def trials_wanted(policy: Policy) -> int:
    """Valid trials per cell, for every bar to be measurable."""
    return max([policy.min_trials, *policy.min_pass_hat_k])


def treatments_wanted(policy: Policy) -> set[str]:
    """The treatments whose trials a verdict depends on."""
    needed = {SKILL: True, CONTROL: policy.min_lift is not None, BASELINE: policy.no_regression}
    return {name for name, wanted in needed.items() if wanted}


def first_shortfall(policy: Policy, arms: Arms) -> Shortfall | None:
    """A bar that is missed comes first: trials for the others would be paid for in vain."""
    bars = (_reliability, _rubric, _lift, _regression)
    found = [shortfall for bar in bars for shortfall in bar(policy, arms)]
    order = (Status.FAILING, Status.MISSING, Status.INCOMPLETE)
    return min(found, key=lambda shortfall: order.index(shortfall.status), default=None)


def _reliability(policy: Policy, arms: Arms) -> Iterator[Shortfall]:
    tallies = tallies_of(arms[SKILL])
    for k, least in sorted(policy.min_pass_hat_k.items()):
        found = pass_hat_k(tallies, k)
        if found is None:
            reason = f"pass^{k} needs {k} valid trials of each task"
            yield Shortfall(Status.INCOMPLETE, "too_few_trials", reason)
        elif found < least:
            reason = f"pass^{k} is {percent(found)}; the policy asks for {percent(least)}"
            yield Shortfall(Status.FAILING, "low_pass_hat_k", reason)


def _rubric(policy: Policy, arms: Arms) -> Iterator[Shortfall]:
    if not policy.rubric_floors:
        return
    scores = dimension_scores([trial for trials in arms[SKILL].values() for trial in trials])
    for name, least in policy.rubric_floors.items():
        if name not in scores and least:
            reason = (
                f"gate.rubric_floors names {name}, which no check measured; "
                f"tag a task's check with `dimension: {name}`"
            )
            yield Shortfall(Status.MISSING, "rubric_unmeasured", reason)
        elif scores.get(name, 0) < least:
            found = f"{name} scores {float(scores[name]):.2f}"
            reason = f"{found}; the policy asks for {float(least):.2f}"
            yield Shortfall(Status.FAILING, "low_rubric_score", reason)


def _lift(policy: Policy, arms: Arms) -> Iterator[Shortfall]:
    if policy.min_lift is None:
        return
    found = compare(arms[SKILL], arms.get(CONTROL, {}))
    if found.due(policy.min_trials):
        yield _trials_due(policy, found, CONTROL, "gate.min_lift")
    elif found.difference is None:
        reason = "gate.min_lift needs a task that can run without the Skill"
        yield Shortfall(Status.MISSING, "lift_unmeasured", reason)
    elif found.difference < policy.min_lift:
        lift, least = round(found.difference * 100), round(policy.min_lift * 100)
        reason = f"{lift:+d} points over control; the policy asks for {least:+d}"
        yield Shortfall(Status.FAILING, "low_lift", reason)


def _regression(policy: Policy, arms: Arms) -> Iterator[Shortfall]:
    if not policy.no_regression or BASELINE not in arms:
        return
    found = compare(arms[SKILL], arms[BASELINE])
    if not arms[BASELINE]:
        reason = "gate.no_regression needs the baseline, which this clone lacks or cannot read"
        yield Shortfall(Status.MISSING, "baseline_unavailable", reason)
    elif found.due(policy.min_trials):
        yield _trials_due(policy, found, BASELINE, "gate.no_regression")
    elif found.conclusion is Conclusion.WORSE and found.difference:
        reason = f"{round(-found.difference * 100)} points below the baseline, beyond chance"
        yield Shortfall(Status.FAILING, "regression", reason)


def _trials_due(policy: Policy, found: Comparison, treatment: str, key: str) -> Shortfall:
    if found.set_aside:
        reason = f"{key} compares on one model, and {treatment} ran on another"
        options = ("--trials", str(found.top_up_to(policy.min_trials)))
        return Shortfall(Status.INCOMPLETE, "models_differ", reason, options)
    due = count(found.due(policy.min_trials), f"valid {treatment} trial")
    return Shortfall(Status.INCOMPLETE, "too_few_trials", f"{due} still due for {key}")
