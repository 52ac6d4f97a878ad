"""The block that `eval` ends with, and `show` begins with."""

from comet_git.evaluation.analysis import Analysis
from comet_git.model.skill import BASELINE, CONTROL, SKILL
from comet_git.reports.answers import (
    answers,
    difference_text,
    judge_label,
    judge_lines,
    notes,
    trigger_text,
)
from comet_git.reports.figures import NOT_APPLICABLE, Table, arms_table, mark, one_line
from comet_git.reports.report import columns

MOST_ADVICE = 3


def table_lines(table: Table, indent: str = "  ") -> list[str]:
    rows = [[one_line(cell) for cell in row] for row in table.rows]
    return columns([table.header, *rows], indent) if rows else []


def heading_line(analysis: Analysis) -> str:
    verdict = analysis.verdict
    return f"{verdict.path}  {verdict.status}  {verdict.reason}"


def summary_lines(analysis: Analysis, most_advice: int | None = MOST_ADVICE) -> list[str]:
    rows = [(each.question, f"{each.word}: {each.detail}") for each in answers(analysis)]
    if triggers := trigger_text(analysis):
        rows.append(("Triggers", triggers))
    rows += [
        ("Also", difference_text(found, name))
        for name, found in analysis.comparisons.items()
        if name not in (CONTROL, BASELINE) and found.interval
    ]
    lines = [heading_line(analysis), *columns([(q, one_line(a, 400)) for q, a in rows])]
    lines += table_lines(arms_table(analysis), "    ")
    lines += [f"  {line}" for line in rubric_lines(analysis)]
    if judged := judge_lines(analysis):
        lines += [f"  judge: {judge_label(analysis)}", *(f"  {line}" for line in judged)]
    for each in analysis.advice[:most_advice]:
        lines += [f"  advice: {each.text}", f"    evidence: {one_line(each.evidence, 400)}"]
    return lines + [f"  note: {one_line(note, 2000)}" for note in notes(analysis)]


def rubric_lines(analysis: Analysis) -> list[str]:
    lines = []
    for rubric in analysis.rubrics:
        found = rubric[SKILL]
        if found.total is None:
            continue
        worst = {miss.dimension: miss for miss in reversed(found.misses)}
        for name, score in found.dimensions.items():
            if score is not None:
                miss = worst.get(name)
                why = miss and f" - '{one_line(miss.check, 80)}' failed {miss.failed} of {miss.ran}"
                lines.append(f"[RUBRIC] {name}: {mark(score)}{why or ''}")
        if unmeasured := [name for name, score in found.dimensions.items() if score is None]:
            lines.append(f"[RUBRIC] {', '.join(unmeasured)}: {NOT_APPLICABLE}")
        lines.append(
            f"[RUBRIC] total: {mark(found.total)} - weighted, profile {found.profile.name}"
        )
    return lines
