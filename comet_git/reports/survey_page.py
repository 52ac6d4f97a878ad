"""A commit's analysis as one HTML page."""

from collections import Counter
from collections.abc import Callable

from comet_git.evaluation.analysis import Analysis
from comet_git.evaluation.commit_analysis import CommitAnalysis
from comet_git.model.events import Transcript
from comet_git.model.records import Cause, Outcome, Trial
from comet_git.model.skill import BASELINE, CONTROL, SKILL
from comet_git.reports import answers, charts, failures, figures, trial
from comet_git.reports.page import render_page

MOST_TEXT = 4000
"""Characters of one message, input or result."""
MOST_TRANSCRIPT_TEXT = 10_000_000
"""Characters over the whole page, which a phone must still open."""

Loader = Callable[[Trial], Transcript | None]


def survey_page(found: CommitAnalysis, next_command: str | None, load: Loader) -> str:
    return render_page(
        "survey.html",
        judgement=found.judgement,
        totals=figures.status_totals(found.judgement),
        analyses=found.analyses,
        next_command=next_command,
        transcripts=_transcripts(found, load),
        words=answers,
        charts=charts,
        failures=failures,
        figures=figures,
        trial_words=trial,
        causes=_causes,
        colour=_colour,
        clip=_clip,
    )


def _clip(text: str) -> str:
    """The end of a long output often holds the error, so the middle goes."""
    if (excess := len(text) - MOST_TEXT) <= 0:
        return text
    return f"{text[: MOST_TEXT // 2]}\n[{excess:,} characters left out]\n{text[-MOST_TEXT // 2 :]}"


def _size(transcript: Transcript) -> int:
    texts = [turn.message for turn in transcript.turns]
    texts += [text for e in transcript.events for text in (e.text, e.input, e.result)]
    markup = 30
    return sum(min(len(text), MOST_TEXT) + markup for text in texts)


def _transcripts(found: CommitAnalysis, load: Loader) -> dict[str, Transcript]:
    """By trial id. The Skill's own failures have the first claim on the room."""
    trials = [
        (treatment != SKILL, each.outcome is Outcome.PASSED, each)
        for analysis in found.analyses.values()
        for treatment in analysis.trials
        for each in analysis.trials_of(treatment)
    ]
    kept, room = {}, MOST_TRANSCRIPT_TEXT
    for _, _, each in sorted(trials, key=lambda entry: entry[:2]):
        transcript = load(each)
        if transcript and (size := _size(transcript)) <= room:
            kept[each.id], room = transcript, room - size
    return kept


def _causes(analysis: Analysis) -> list[tuple[Cause, int]]:
    blamed = (analysis.attributions.get(each.id) for each in analysis.trials_of(SKILL))
    return Counter(blame.cause for blame in blamed if blame).most_common()


def _colour(analysis: Analysis, treatment: str) -> str:
    """A class of the page's style. A treatment's own name is the user's text."""
    if treatment in (SKILL, CONTROL, BASELINE):
        return treatment
    others = [name for name in analysis.arms if name not in (SKILL, CONTROL, BASELINE)]
    return f"other{others.index(treatment) % 3}"
