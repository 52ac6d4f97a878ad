import click

from comet_git.cli.options import finish, json_option
from comet_git.git.repository import Repository
from comet_git.reports.setup import doctor_report
from comet_git.setup.doctor import examine


@click.command()
@click.option("--offline", is_flag=True, help="Try neither the remote nor a turn of the agent.")
@json_option
def command(offline: bool, as_json: bool) -> None:
    """Check the config, tasks, hook, remote and sandbox, and one turn of the agent."""
    finish(doctor_report(examine(Repository(), offline=offline)), as_json)
