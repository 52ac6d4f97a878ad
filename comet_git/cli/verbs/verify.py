import click

from comet_git.cli.options import finish, json_option, offline_option
from comet_git.gate.opening import judge_push_of_head, open_gate
from comet_git.git.repository import Repository
from comet_git.reports.verdicts import ref_report


@click.command()
@offline_option
@json_option
def command(offline: bool, as_json: bool) -> None:
    """Say what a push of HEAD would meet."""
    opened = open_gate(Repository(), fetch=not offline)
    finish(ref_report(judge_push_of_head(opened), "a push"), as_json)
