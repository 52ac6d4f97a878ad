"""The one command that a refusal ends in."""

from collections.abc import Sequence

from comet_git.model.verdict import INVALID_INPUTS, SkillVerdict


def remedy_for(verdicts: Sequence[SkillVerdict]) -> tuple[str, ...]:
    """The arguments of that command; none where every Skill is allowed."""
    refused = [verdict for verdict in verdicts if not verdict.status.allowed]
    if not refused:
        return ()
    remedies = [verdict.remedy for verdict in refused]
    # One `eval` serves every Skill that only lacks trials.
    unevaluated = [remedy[1] for remedy in remedies if remedy[0] == "eval" and len(remedy) == 2]
    broken = [verdict.remedy for verdict in refused if verdict.reason_code == INVALID_INPUTS]
    return broken[0] if broken else ("eval", *unevaluated) if unevaluated else remedies[0]
