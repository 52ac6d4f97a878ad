"""What the user chooses for `init`: by its options, or by answers on the terminal."""

import click
from msgspec import Struct

from comet_git.agents.start import likely_agent
from comet_git.model.agent import AgentKind
from comet_git.model.sandbox import SandboxKind
from comet_git.model.wording import some
from comet_git.project.project import Project
from comet_git.setup.guide_files import ungated_guide_files
from comet_git.setup.usual_checks import PRE_COMMIT_CONFIG


class Choices(Struct):
    """None is no choice: a first run then takes the default, and a later one changes nothing."""

    agent: AgentKind | None = None
    model: str | None = None
    command: str | None = None
    """The command line that starts the agent."""
    sandbox: SandboxKind | None = None
    adopt: bool | None = None
    hook: bool = True
    ci: tuple[str, ...] = ()
    loop_skill: bool | None = None
    guides: bool | None = None
    checks: bool | None = None
    pre_commit: bool = False
    env: tuple[str, ...] = ()
    ci_env: tuple[str, ...] = ()
    """A CI job's variables, as `A,B`, or as `A,B:PLACE` if the project names them there."""
    judged_tasks: bool | None = None
    """None keeps the config's choice, or else turns it on where a task has deciding prose."""

    @property
    def need_agent(self) -> bool:
        return bool(self.agent or self.model or self.command or self.loop_skill or self.guides)


def ask(choices: Choices, project: Project, check_rows: list[str], *, needs_agent: bool) -> None:
    """Fill in the choices that are open."""
    if check_rows and choices.checks is None:
        click.echo("\n".join(check_rows))
        choices.checks = click.confirm("Check each commit with these?", default=True)
    if project.snapshot.peek(PRE_COMMIT_CONFIG) and not choices.pre_commit:
        choices.pre_commit = click.confirm("Require your pre-commit hooks to pass on all files?")
    if choices.guides is None and (files := ungated_guide_files(project)):
        choices.guides = click.confirm(f"Gate edits of {some(files)}? That takes an agent")
    if not (needs_agent or choices.need_agent):
        return
    if not choices.agent:
        agents = click.Choice([kind.value for kind in AgentKind])
        choices.agent = AgentKind(click.prompt("Agent", likely_agent().value, type=agents))
    if choices.agent is AgentKind.COMMAND and not choices.command:
        choices.command = click.prompt("Command line that starts it")
    if not choices.sandbox:
        sandboxes = click.Choice([kind.value for kind in SandboxKind])
        choices.sandbox = SandboxKind(click.prompt("Sandbox", "local", type=sandboxes))
    if choices.adopt is None and (project.all_skills or choices.guides):
        choices.adopt = click.confirm("Allow what is already here until it is edited?", True)
    if choices.loop_skill is None:
        choices.loop_skill = click.confirm("Install the Skill that teaches coding agents the loop?")
