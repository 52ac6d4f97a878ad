from pathlib import Path

import click

from comet_git.agents.secrets import redact_transcript
from comet_git.cli.options import finish, json_option, skills_argument
from comet_git.evaluation.commit_analysis import analyse_commit, eval_options_for, find_trial
from comet_git.evidence.transcripts import load_transcript
from comet_git.gate.context import open_context
from comet_git.gate.status import describe
from comet_git.git.repository import Repository
from comet_git.model.events import Transcript
from comet_git.model.records import Trial
from comet_git.reports.documents import deliver, format_for
from comet_git.reports.show import show_document, show_report
from comet_git.reports.trial import trial_report


@click.command()
@skills_argument
@click.option("--rev", "revision", metavar="REV", help="Report on this commit, not HEAD.")
@click.option("--baseline", metavar="REV", help="Hold the Skill against REV's, not the policy's.")
@click.option("--trial", metavar="ID", help="Show one trial: its checks, turns and tool calls.")
@click.option(
    "--format",
    "asked",
    type=click.Choice(["text", "markdown", "junit", "html"]),
    help="By default, what the output file's name suggests, or else text.",
)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    metavar="FILE",
    help="Write the report to this file.",
)
@click.option("--no-transcripts", is_flag=True, help="Leave out transcripts, as for sharing.")
@json_option
def command(
    skills: tuple[str, ...],
    revision: str | None,
    baseline: str | None,
    trial: str | None,
    asked: str | None,
    output: Path | None,
    no_transcripts: bool,
    as_json: bool,
) -> None:
    """Say whether a Skill helps, what failed and why, and where to invest next."""
    output = None if output == Path("-") else output
    kind = format_for(asked, output)
    if trial is not None and (output or kind != "text"):
        raise click.UsageError("--trial prints text or JSON; the HTML report holds every trial")
    if as_json and kind != "text" and not output:
        raise click.UsageError(f"--json and --format {kind} can only be combined with --output")
    repo = Repository()
    gate = open_context(repo, fetch=False).at(revision)
    project = gate.project
    if baseline:
        repo.resolve(baseline)
    judgement = describe(gate, skills)
    options = eval_options_for(gate) if revision else ()
    found = analyse_commit(gate, judgement, baseline=baseline, eval_options=options)

    def transcript(record: Trial) -> Transcript | None:
        local = None if no_transcripts else load_transcript(repo, record.transcript)
        return local and redact_transcript(local, project.config)

    if trial is not None:
        analysis, record = find_trial(found, trial)
        finish(trial_report(analysis, record, transcript(record)), as_json)
    report = show_report(found, ("--rev", project.commit[:12]) if revision else ())
    if output or kind != "text":
        report = deliver(show_document(kind, found, report, transcript), output, report)
    finish(report, as_json)
