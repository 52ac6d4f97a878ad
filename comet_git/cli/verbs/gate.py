import click

from comet_git.cli.options import finish, json_option, offline_option
from comet_git.gate.opening import judge_revision
from comet_git.git.repository import Repository
from comet_git.reports.verdicts import gate_report


@click.command()
@click.argument("revision", metavar="[REV]", default="HEAD")
@click.option(
    "--base",
    metavar="REV",
    help="Judge a merge into REV: take its policy, and excuse the Skills that did not change.",
)
@offline_option
@json_option
def command(revision: str, base: str | None, offline: bool, as_json: bool) -> None:
    """Judge a commit; exit 1 unless every Skill in it is allowed."""
    finish(gate_report(judge_revision(Repository(), revision, base, fetch=not offline)), as_json)
