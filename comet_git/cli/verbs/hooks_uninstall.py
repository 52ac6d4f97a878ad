import click

from comet_git.cli.options import finish, json_option
from comet_git.git.repository import Repository
from comet_git.reports.report import Report
from comet_git.setup.hooks.install import uninstall


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Remove our hook, and restore what was there before it."""
    path = uninstall(Repository())
    line = f"Removed the hook from {path}" if path else "No hook of ours is installed."
    finish(Report([line], {"removed": path is not None}), as_json)
