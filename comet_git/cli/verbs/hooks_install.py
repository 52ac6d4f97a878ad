import click

from comet_git.cli.options import finish, json_option
from comet_git.git.repository import Repository
from comet_git.reports.setup import install_report
from comet_git.setup.hooks.install import install


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Install the pre-push hook, or pre-receive in a bare repository. Other hooks keep running."""
    finish(install_report(install(Repository())), as_json)
