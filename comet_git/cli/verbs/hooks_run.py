import click

from comet_git.cli.hook_entry import HOOKS, run_hook


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("name", type=click.Choice(list(HOOKS)))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(name: str, arguments: tuple[str, ...]) -> None:
    """Run a hook, with the arguments and the input that Git gives it."""
    raise click.exceptions.Exit(run_hook(name, arguments))
