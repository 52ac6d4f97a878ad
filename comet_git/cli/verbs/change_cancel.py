import click

from comet_git.cli.changes import answer, name_argument, open_change
from comet_git.cli.options import json_option
from comet_git.loop.steps import cancel


@click.command()
@name_argument
@json_option
def command(name: str | None, as_json: bool) -> None:
    """Close a change unfinished. Its code stays as it is."""
    change = open_change(name)
    answer(change, as_json, lambda: cancel(change))
