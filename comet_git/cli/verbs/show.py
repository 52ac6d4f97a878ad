import click

from comet_git.cli.options import finish, json_option, skills_argument
from comet_git.evaluation.survey import find_trial, survey
from comet_git.evidence.transcripts import load_transcript
from comet_git.gate.opening import open_gate
from comet_git.gate.status import choose_project, describe
from comet_git.git.repository import Repository
from comet_git.reports.show import show_report
from comet_git.reports.trial import trial_report


@click.command()
@skills_argument
@click.option("--rev", "revision", metavar="REV", help="Report on this commit, not HEAD.")
@click.option("--baseline", metavar="REV", help="Hold the Skill against REV's, not the policy's.")
@click.option("--trial", metavar="ID", help="Show one trial: its checks, turns and tool calls.")
@json_option
def command(
    skills: tuple[str, ...],
    revision: str | None,
    baseline: str | None,
    trial: str | None,
    as_json: bool,
) -> None:
    """Say whether a Skill helps, what failed and why, and where to invest next."""
    repo = Repository()
    gate = open_gate(repo, fetch=False).gate
    project = choose_project(gate, revision, worktree=False)
    if baseline:
        repo.resolve(baseline)
    found = survey(gate, project, describe(gate, project, skills), baseline=baseline)
    if trial is not None:
        analysis, record = find_trial(found, trial)
        finish(trial_report(analysis, record, load_transcript(repo, record.transcript)), as_json)
    finish(show_report(found, ("--rev", project.commit[:12]) if revision else ()), as_json)
