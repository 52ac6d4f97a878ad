import click

from comet_git.cli.group import invoke


@click.command()
@click.argument("verb", nargs=-1)
def command(verb: tuple[str, ...]) -> None:
    """Explain a verb. Git itself takes `git comet --help` for a man page."""
    invoke([*verb, "--help"])
