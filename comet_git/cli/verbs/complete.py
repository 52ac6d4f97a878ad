import click
from click.shell_completion import ShellComplete

from comet_git.cli.group import PROGRAM, root


@click.command(hidden=True, context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, required=True, type=click.UNPROCESSED)
def command(words: tuple[str, ...]) -> None:
    """For the completion scripts: what the last of these words could become, one on each line."""
    for item in ShellComplete(root(), {}, PROGRAM, "").get_completions(list(words[:-1]), words[-1]):
        if item.type == "plain":
            click.echo(item.value)
