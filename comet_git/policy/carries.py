"""What a carry makes of a verdict."""

from collections.abc import Sequence
from dataclasses import replace

from comet_git.model.evidence import CheckedCarry, Evidence
from comet_git.model.policy import Policy
from comet_git.model.verdict import SkillVerdict, Status, Tally
from comet_git.model.wording import count, short


def with_carries(
    policy: Policy, evidence: Evidence, refusal: SkillVerdict, tallies: Sequence[Tally]
) -> SkillVerdict:
    judged = [(each, carry_problem(policy, each, tallies)) for each in evidence.carries()]
    for each, problem in judged:
        if problem is None:
            record = each.carry.record
            reason = (
                f"not evaluated: {count(each.words, 'word')} changed since it passed at "
                f"{short(record.passed_at)}; by {each.carry.who}: {record.reason}"
            )
            return SkillVerdict(refusal.path, Status.CARRIED, "carried", reason)
    notes = dict.fromkeys(f"its carry does not count: {problem}" for _, problem in judged)
    return replace(refusal, notes=(*refusal.notes, *notes))


def carry_problem(policy: Policy, checked: CheckedCarry, tallies: Sequence[Tally]) -> str | None:
    """Return why a carry does not hold. `tallies` are the edited version's own."""
    if checked.carry.objection:
        return f"it is {checked.carry.objection.reason}"
    if checked.problem:
        return checked.problem
    limit = policy.allow_carry.max_words if policy.allow_carry else -1
    if checked.words > limit:
        since = short(checked.carry.record.passed_at)
        words = count(checked.words, "word")
        return f"{words} changed since it passed at {since}; gate.allow_carry.max_words is {limit}"
    if any(each.passed < each.trials for each in tallies):
        return "this version has failed a trial"
    return None
