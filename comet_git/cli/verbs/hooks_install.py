import click

from comet_git.cli.options import finish, json_option
from comet_git.git.repository import Repository
from comet_git.reports.report import Report
from comet_git.setup.hooks import install


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Install the pre-push hook, or pre-receive in a bare repository. Other hooks keep running."""
    hook = install(Repository())
    lines = [f"Installed the {hook.name} hook: {hook.path}", *filter(None, [hook.remark])]
    finish(Report(lines, {"hook": hook.name, "path": str(hook.path)}), as_json)
