import click

from comet_git.cli.group import invoke, root


def _complete_verb(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    named: click.Command | None = root()
    for word in ctx.params["verb"] or ():
        named = named.get_command(ctx, word) if isinstance(named, click.Group) else None
    items = named.shell_complete(click.Context(named), typed) if named else []
    return [item.value for item in items]


@click.command()
@click.argument("verb", nargs=-1, shell_complete=_complete_verb)
def command(verb: tuple[str, ...]) -> None:
    """Explain a verb. Git itself takes `git comet --help` for a man page."""
    invoke([*verb, "--help"])
