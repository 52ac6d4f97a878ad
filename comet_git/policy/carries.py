"""When a carry holds, and how it changes a verdict.

Words are counted from the last version that really passed, so carries do not add up. One word can
reverse an instruction, so a carry is its author's judgement and no evidence: it allows a push, but
no release.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from comet_git.model.evidence import CheckedCarry, EarlierVersion, Evidence
from comet_git.model.grants import Carry
from comet_git.model.policy import Policy
from comet_git.model.skill import SkillKind
from comet_git.model.verdict import Status, Tally, Verdict
from comet_git.model.wording import count, short, some
from comet_git.policy.versions import since_last_pass


def with_carries(
    policy: Policy, evidence: Evidence, refusal: Verdict, tallies: Sequence[Tally]
) -> Verdict:
    notes = []
    for checked in evidence.carries:
        if problem := carry_problem(policy, evidence, checked, tallies):
            notes.append(f"its carry does not count: {problem}")
            continue
        record = checked.carry.record
        reason = (
            f"not evaluated: {count(checked.words, 'word')} changed {checked.since}; "
            f"by {checked.carry.who}: {record.reason}"
        )
        carried = Verdict(SkillKind.SKILL, refusal.name, Status.CARRIED, "carried", reason)
        if not checked.unseen:
            return carried
        note = f"the earlier {some(checked.unseen)} is not here, so the edit is as its record says"
        return replace(carried, notes=(note,))
    return replace(refusal, notes=(*refusal.notes, *dict.fromkeys(notes)))


def carry_problem(
    policy: Policy, evidence: Evidence, checked: CheckedCarry, tallies: Sequence[Tally]
) -> str | None:
    """Return why a carry does not hold. `tallies` are the edited version's own."""
    if checked.carry.objection:
        return f"it is {checked.carry.objection.reason}"
    if checked.problem:
        return checked.problem
    limit = policy.allow_carry.max_words if policy.allow_carry else -1
    if checked.words > limit:
        words = count(checked.words, "word")
        return f"{words} changed {checked.since}; gate.allow_carry.max_words is {limit}"
    if any(tally.passed < tally.trials for tally in tallies):
        return "this version has failed a trial"
    # Otherwise an edit that failed could be carried by changing one more word.
    for version in failed_before(evidence.versions, checked.carry.record):
        if version.run.id not in checked.apart_from:
            return (
                f"an earlier edit has failed a trial, at {short(version.run.commit)}"
                ", and this edit cannot be told apart from that one's change"
            )
    return None


def failed_before(versions: Sequence[EarlierVersion], carry: Carry) -> list[EarlierVersion]:
    """Return the versions between the last pass and a carry that failed a trial."""
    failed = []
    for version in since_last_pass(versions, carry.created)[0]:
        if any(trial.is_failure for trials in version.trials for trial in trials):
            failed.append(version)
    return failed
