import click

from comet_git.cli.changes import answer, name_argument, open_change
from comet_git.cli.options import json_option
from comet_git.loop.archive import archive


@click.command()
@name_argument
@json_option
def command(name: str | None, as_json: bool) -> None:
    """Merge a passed change's specs into the project's, and close it."""
    change = open_change(name)
    answer(change, as_json, lambda: archive(change))
