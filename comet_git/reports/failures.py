"""Which checks failed, and why, in words that every format shares."""

from typing import NamedTuple

from comet_git.evaluation.agent_text import is_placeholder
from comet_git.evaluation.analysis import Analysis
from comet_git.model.records import Cause, Outcome, Trial
from comet_git.model.wording import count
from comet_git.reports.figures import one_line
from comet_git.scoring.arms import Failure
from comet_git.scoring.attribution import describe

SECRETS_WARNING = "This report quotes what the agent said or left behind, which may hold secrets."
MOST_FAILURES = 10
MOST_CHECKS = 5
CAUSES = {
    Cause.WORKFLOW: "the Skill's instructions",
    Cause.MODEL: "the model's work",
    Cause.TASK: "the task itself",
    Cause.HARNESS: "the set-up around the trial",
}


class Explanation(NamedTuple):
    title: str
    lines: list[str]
    trial: Trial
    """The latest trial that failed in this way."""


def short_id(trial: Trial) -> str:
    return trial.id[:8]


def explain(failure: Failure) -> Explanation:
    trial = failure.latest
    verb = "ended in an error" if trial.outcome is Outcome.ERROR else "failed"
    title = f"{failure.task}: {len(failure.trials)} of {count(failure.among, 'trial')} {verb}"
    checks = [describe(check) for check in failure.checks]
    lines = checks[:MOST_CHECKS]
    if len(checks) > MOST_CHECKS:
        lines.append(f"and {count(len(checks) - MOST_CHECKS, 'more check')}")
    if blame := failure.attribution:
        # The reason often opens with a check that has just been named, if with its name cut short.
        own = (trial.attribution or blame).reason
        named = own if any(own[:60] == check[:60] for check in checks) else ""
        reason = blame.reason.removeprefix(named).removeprefix("; ")
        lines.append(f"cause: {blame.cause} ({CAUSES[blame.cause]}){reason and '; '}{reason}")
        lines += [f"try: {blame.advice}"] if blame.advice else []
    if trial.summary.strip() and not is_placeholder(trial.summary):
        lines.append(f"the agent said: {one_line(trial.summary)}")
    return Explanation(one_line(title), [one_line(line, 600) for line in lines], trial)


def chief_reason(analysis: Analysis) -> str | None:
    """Return the most frequent failure in one line."""
    if not analysis.failures:
        return None
    failure = analysis.failures[0]
    blame = failure.latest.attribution
    is_told = blame and not is_placeholder(blame.reason)
    why = blame.reason if blame and is_told else "; ".join(map(describe, failure.checks[:1]))
    return one_line(": ".join(filter(None, [explain(failure).title, why])), 400)


def explanations(analysis: Analysis) -> tuple[list[Explanation], str | None]:
    """Return explanations of the most frequent failures, and a remark on any others."""
    more = len(analysis.failures) - MOST_FAILURES
    remark = f"and {count(more, 'rarer failure')}, which --json lists" if more > 0 else None
    return [explain(failure) for failure in analysis.failures[:MOST_FAILURES]], remark
