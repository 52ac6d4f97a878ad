import sys
from typing import Any

import click

from comet_git.cli.options import finish, json_option
from comet_git.git.repository import Repository
from comet_git.model.agent import AgentKind
from comet_git.model.codec import decode
from comet_git.model.sandbox import SandboxKind
from comet_git.setup import (
    CI_FILES,
    Choices,
    initialize,
)

_AGENTS = click.Choice([kind.value for kind in AgentKind])
_SANDBOXES = click.Choice([kind.value for kind in SandboxKind])


@click.command()
@click.option("--agent", type=_AGENTS, help="The agent program. Default: the one on your PATH.")
@click.option("--model", help="The model that it should use.")
@click.option("--command", metavar="LINE", help="The command line that starts it.")
@click.option("--sandbox", type=_SANDBOXES, help="Where it runs. Default: local.")
@click.option(
    "--adopt/--no-adopt",
    default=None,
    help="Allow today's Skills until each is edited. Default: on the first run.",
)
@click.option(
    "--checks/--no-checks",
    default=None,
    help="Find the project's checks, and require them for a push. Default: on the first run.",
)
@click.option("--pre-commit", is_flag=True, help="Require the project's pre-commit hooks too.")
@click.option(
    "--env",
    metavar="NAME",
    multiple=True,
    help="Give the checks this variable; - asks which. By itself, it changes nothing else.",
)
@click.option(
    "--ci-env",
    metavar="NAMES",
    multiple=True,
    help="Ask which of a CI job's variables the checks need. The job prints this flag.",
)
@click.option("--hook/--no-hook", default=True, help="Install the pre-push hook (the default).")
@click.option("--ci", type=click.Choice(list(CI_FILES)), multiple=True, help="Write a CI gate.")
@click.option(
    "--loop-skill/--no-loop-skill",
    default=None,
    help="Install the Skill that teaches a coding agent the acceptance loop.",
)
@click.option(
    "--guides/--no-guides",
    default=None,
    help="Gate AGENTS.md, CLAUDE.md and their like, or stop gating them.",
)
@click.option(
    "--judged-tasks/--no-judged-tasks",
    default=None,
    help="Let a model grade the checks in prose. Default: if a task has any.",
)
@click.option("--yes", "-y", is_flag=True, help="Ask nothing; take the defaults.")
@json_option
def command(yes: bool, as_json: bool, **given: Any) -> None:
    """Write the config and install the hook. Run again with a flag, it applies that flag."""
    may_ask = not (yes or as_json) and sys.stdin.isatty()
    finish(initialize(Repository(), decode(Choices, given), may_ask=may_ask), as_json)
