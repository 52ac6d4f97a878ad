"""What `show` says, in each format."""

from dataclasses import replace

from comet_git.evaluation.analysis import Analysis
from comet_git.evaluation.commit_analysis import CommitAnalysis
from comet_git.model.commands import comet
from comet_git.model.errors import Exit
from comet_git.model.skill import SKILL
from comet_git.model.verdict import Status
from comet_git.model.wording import count, short
from comet_git.reports.analysis_json import survey_json
from comet_git.reports.answers import doubts
from comet_git.reports.failures import explanations, short_id
from comet_git.reports.figures import one_line, runs_table, tasks_table, versions_table
from comet_git.reports.markdown import survey_markdown
from comet_git.reports.report import Report, printable
from comet_git.reports.summary import heading_line, summary_lines, table_lines
from comet_git.reports.survey_junit import survey_junit
from comet_git.reports.survey_page import Loader, survey_page
from comet_git.reports.verdicts import invalid_inputs


def show_report(found: CommitAnalysis, options: tuple[str, ...]) -> Report:
    """`options` make a further `show` speak of the same commit."""
    lines: list[str] = []
    for verdict in found.judgement.verdicts:
        analysis = found.analyses.get(verdict.path)
        block = _skill_lines(analysis) if analysis else [heading_line(verdict)]
        lines += [*block, ""] if len(block) > 1 else block
    if not lines:
        place = short(found.judgement.commit)
        lines = [f"No Skills at {place}. A Skill is a folder with a SKILL.md."]
    lines += [f"note: {one_line(note, 2000)}" for note in found.judgement.notes]
    report = Report(lines if lines[-1] else lines[:-1], survey_json(found), _next(found, options))
    problem = invalid_inputs(found.judgement)
    return replace(report, exit=Exit.BAD_INPUT, error=problem) if problem else report


def show_document(kind: str, found: CommitAnalysis, report: Report, load: Loader) -> str:
    if kind == "markdown":
        return survey_markdown(found, report.next)
    if kind == "junit":
        return survey_junit(found)
    if kind == "html":
        return survey_page(found, report.next, load)
    return printable("\n".join(report.lines))


def _next(found: CommitAnalysis, options: tuple[str, ...]) -> str | None:
    """The gate's way out, unless that is to come here."""
    wanted = found.judgement.next
    if wanted is None or not wanted.startswith(comet("show")):
        return wanted
    for analysis in found.analyses.values():
        if analysis.verdict.status is Status.FAILING and analysis.failures:
            trial = short_id(analysis.failures[0].latest)
            return comet("show", analysis.inputs.handle, *options, "--trial", trial)
    return None


def _skill_lines(analysis: Analysis) -> list[str]:
    failed, remark = explanations(analysis)
    failures = [
        line
        for each in failed
        for line in (
            f"  {each.title} (latest: trial {one_line(short_id(each.trial))})",
            *(f"    {line}" for line in each.lines),
        )
    ]
    versions = table_lines(versions_table(analysis)) if analysis.has_history else []
    older = [f"  and {count(analysis.older_versions, 'older one')}"]
    sections = {
        "What failed": failures + ([f"  {remark}"] if remark else []),
        "What the judge doubts, which fails no trial": [f"  {each}" for each in doubts(analysis)],
        "Tasks": table_lines(tasks_table(analysis)) if analysis.trials_of(SKILL) else [],
        "Runs": table_lines(runs_table(analysis)),
        "Versions": versions + (older if analysis.older_versions else []),
    }
    lines = summary_lines(analysis)
    for title, body in sections.items():
        lines += ["", title, *body] if body else []
    return lines
