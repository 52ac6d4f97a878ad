"""The one command that a refusal ends in."""

from collections.abc import Callable, Mapping, Sequence

from comet_git.model.commands import comet
from comet_git.model.verdict import INVALID_INPUTS, Finding, Verdict


def next_command(
    verdicts: Sequence[Verdict],
    findings: Sequence[Finding],
    options: Callable[[], Mapping[str, tuple[str, ...]]],
) -> str | None:
    refused = [verdict for verdict in verdicts if not verdict.status.allowed]
    if not refused:
        return next((each.next for each in findings if not each.status.allowed), None)
    remedies = [verdict.remedy for verdict in refused]
    # One `eval` serves every Skill that only lacks trials.
    unevaluated = [remedy[1] for remedy in remedies if remedy[0] == "eval" and len(remedy) == 2]
    broken = [verdict.remedy for verdict in refused if verdict.reason_code == INVALID_INPUTS]
    remedy = broken[0] if broken else ("eval", *unevaluated) if unevaluated else remedies[0]
    return comet(*remedy, *options().get(remedy[0], ()))
