"""The shape of an entry in the table of agent kinds."""

from collections.abc import Container, Mapping
from dataclasses import field
from enum import Enum

from comet_git.model.frontmatter import MAX_DESCRIPTION, MAX_NAME
from comet_git.model.values import immutable


class Flaw(Enum):
    """What some programs forgive in a SKILL.md, and how to mend it."""

    ENCODING = "is not valid UTF-8. Save it as UTF-8."
    BYTE_ORDER_MARK = "starts with a byte order mark. Save it as UTF-8 without one."
    LONG_NAME = f"has a name of over {MAX_NAME} characters. Shorten it."
    LONG_DESCRIPTION = f"has a description of over {MAX_DESCRIPTION} characters. Shorten it."
    TAB = "indents its frontmatter with a tab. Use spaces."
    COLON = "has ': ' inside a value of its frontmatter. Put that value in quotes."


@immutable
class SkillLoading:
    """Where a program finds Skills, and which SKILL.md files it passes over."""

    folders: tuple[str, ...]
    """Below the workspace, the folders above it, and HOME. Trials install in the first."""
    elsewhere: tuple[str, ...] = ()
    """Further folders: absolute, or else below HOME."""
    personal: tuple[str, ...] = ()
    """Where users install Skills, below HOME. A trial's Skills are linked from there."""
    requires: tuple[str, ...] = ()
    """Frontmatter keys without which it does not load a Skill."""
    refuses: tuple[Flaw, ...] = ()

    @property
    def at_home(self) -> tuple[str, ...]:
        return (*self.folders, *(each for each in self.elsewhere if each[0] != "/"))


@immutable
class Variables:
    """Names of the user's variables that a program needs."""

    secrets: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    """Those that name a file, each with the place that the file has where the variable is unset."""

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.secrets, *self.settings, *self.files)


@immutable
class AgentSpec:
    adapter: str
    """The class that drives it, as `module.Class` below `comet_git.agents`."""
    skills: SkillLoading
    instructions: tuple[str, ...]
    """The workspace's instruction files, of which it reads at least the first that exists."""
    new_instructions: str = "AGENTS.md"
    """The one to create where none exists."""
    program: str = ""
    package: str = ""
    """The npm package that installs the program."""
    sign_in: Variables = field(default_factory=Variables)
    """Any one of them signs the program in, or names a service that may need no key."""
    providers: Mapping[str, Variables] = field(default_factory=dict)
    """By the variable that switches each on or, ending in `/`, the prefix of its models."""
    connection: Variables = field(default_factory=Variables)
    """What a gateway may ask for besides."""
    listed_keys: tuple[str, ...] = ()
    """Patterns for variables that sign it in too, but are forwarded only from `agent.env`."""
    sign_in_advice: str = ""
    model_advice: str = ""
    """Set where the config must name a model."""
    names_model: bool = False
    """It reports which model an alias, or its default, stands for before it has an answer."""
    downloads: tuple[str, ...] = ()
    """Programs that it downloads into HOME, and so in every trial, unless they are on PATH."""
    tokens_only: bool = False
    """It reports no cost."""
    retries: int = 0
    """Repeats of a failed request, which at the program's own pace take about half a minute."""
    tested: tuple[str, ...] = ()
    """The versions that the tests have driven, oldest first."""

    def instruction_file(self, present: Container[str]) -> str:
        """Return the file to add instructions to, so that none of those `present` is hidden."""
        return next((name for name in self.instructions if name in present), self.new_instructions)

    @property
    def install_command(self) -> str:
        return f"npm install -g {self.package}@{self.tested[-1]}"
