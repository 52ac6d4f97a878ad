"""A commit's analysis as Markdown, to fit in one comment on a pull request."""

from comet_git.evaluation.analysis import Analysis
from comet_git.evaluation.commit_analysis import CommitAnalysis
from comet_git.model.skill import SKILL
from comet_git.model.verdict import SkillVerdict
from comet_git.model.wording import count, short
from comet_git.reports.answers import (
    answers,
    doubts,
    further_answers,
    judge_label,
    judge_lines,
    notes,
)
from comet_git.reports.failures import explanations
from comet_git.reports.figures import arms_table, status_totals, tasks_table, versions_table
from comet_git.reports.markdown_text import (
    blocks,
    bullet,
    code,
    fenced,
    folded,
    inline,
    prose,
    table,
)
from comet_git.reports.summary import rubric_lines

MOST_CHARACTERS = 60_000
"""GitHub refuses a comment of more than 65,536."""


def survey_markdown(found: CommitAnalysis, next_command: str | None) -> str:
    """Refused Skills come first. Where space runs out, a Skill keeps only its verdict."""
    judgement = found.judgement
    verdicts = sorted(judgement.verdicts, key=lambda verdict: verdict.status.allowed)
    sections, room = [], MOST_CHARACTERS
    for verdict in verdicts:
        room -= len(heading := _heading(verdict)) + 4
        if room < 0:
            break
        sections.append(heading)
    room, cut = max(room, 0), len(verdicts) - len(sections)
    for place, verdict in enumerate(verdicts[: len(sections)]):
        details = _details(found.analyses[verdict.path]) if verdict.path in found.analyses else ""
        if len(details) <= room:
            room -= len(details)
            sections[place] = blocks(sections[place], details)
        else:
            cut += 1
    title = f"## {count(len(verdicts), 'Skill')} at {code(short(judgement.commit))}"
    return blocks(
        f"{title}: {status_totals(judgement)}" if verdicts else title,
        *sections,
        f"Cut to fit in a comment: `git comet show` has more on {count(cut, 'Skill')}."
        if cut
        else "",
        "\n".join(map(bullet, judgement.notes)),
        f"Next: {code(next_command)}" if next_command else "",
    )


def _heading(verdict: SkillVerdict) -> str:
    return f"### {code(verdict.path)}: {verdict.status}\n\n**Verdict:** {prose(verdict.reason)}"


def _details(analysis: Analysis) -> str:
    tried = bool(analysis.trials_of(SKILL))
    said = [(each.question, f"{each.word}: {each.detail}") for each in answers(analysis)]
    advice = [
        f"- {prose('Advice: ' + a.text)}\n  - Evidence: {inline(a.evidence)}"
        for a in analysis.advice
    ]
    judged = judge_lines(analysis)
    return blocks(
        "\n".join(
            f"- **{label}** {prose(text)}" for label, text in said + further_answers(analysis)
        ),
        table(arms_table(analysis)) if tried else "",
        "\n".join([*advice, *(bullet(f"Note: {note}") for note in notes(analysis))]),
        folded("What failed", _failures(analysis)),
        folded("Tasks", table(tasks_table(analysis)) if tried else ""),
        folded("Rubric", fenced(rubric_lines(analysis))),
        folded(
            "Judge",
            blocks(
                f"These are {inline(judge_label(analysis))}." if judged else "",
                fenced([*judged, *doubts(analysis)]),
            ),
        ),
        folded("Versions", table(versions_table(analysis)) if analysis.has_history else ""),
    )


def _failures(analysis: Analysis) -> str:
    failed, remark = explanations(analysis)
    return blocks(*(fenced([each.title, *each.lines]) for each in failed), remark or "")
