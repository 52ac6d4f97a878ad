import click

from comet_git.cli.changes import answer, name_argument, open_change, progress
from comet_git.cli.options import json_option
from comet_git.loop.building import run_unattended


@click.command()
@name_argument
@json_option
def command(name: str | None, as_json: bool) -> None:
    """Run a Builder agent and the Verifier until the change passes or pauses."""
    change = open_change(name)
    answer(change, as_json, lambda: run_unattended(change, progress))
