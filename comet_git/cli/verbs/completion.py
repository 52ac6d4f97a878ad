import click

from comet_git.project.bundled import bundled


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the completion script for a shell.

    \b
    bash, zsh: eval "$(git comet completion bash)"
    fish:      git comet completion fish | source
    """
    click.echo(bundled("hooks", f"completion.{shell}").read_text(), nl=False)
