import click

from comet_git.cli.options import finish, json_option
from comet_git.git.repository import Repository
from comet_git.reports.report import Report
from comet_git.setup.hooks.install import uninstall
from comet_git.setup.hooks.stop import uninstall_stop


@click.command()
@click.option("--stop", type=click.Choice(["claude-code"]), help="Remove the Stop hook instead.")
@json_option
def command(stop: str | None, as_json: bool) -> None:
    """Remove our hook, and restore what was there before it."""
    path = (uninstall_stop if stop else uninstall)(Repository())
    line = f"Removed the hook from {path}" if path else "No hook of ours is installed."
    finish(Report([line], {"removed": path is not None}), as_json)
