"""A Skill, and the treatments that put Skills in front of an agent."""

from collections.abc import Mapping
from dataclasses import field

from comet_git.model.files import Files
from comet_git.model.values import immutable

SKILL = "skill"
CONTROL = "control"
BASELINE = "baseline"


@immutable
class Skill:
    path: str
    name: str
    """The folder name that it is installed under."""
    files: Files
    """All that is installed for it, relative to the agent's Skills folder: `plan/SKILL.md`, a
    needed `review/SKILL.md`, a needed `../shared/style.md`. At most two leading `..`."""
    installed: tuple[str, ...]
    """The names of the Skills in `files`, its own first."""
    digest: str
    manifest: Mapping[str, str]
    plugins: Mapping[str, Files] = field(default_factory=dict)
    """Whole plugins that it needs, by name."""
    explicit_only: bool = False
    """It sets `disable-model-invocation`, so tasks call it by name."""
    warnings: tuple[str, ...] = ()


@immutable
class Treatment:
    name: str
    files: Files = field(default_factory=dict)
    """As `Skill.files`."""
    installed: tuple[str, ...] = ()
    plugins: Mapping[str, Files] = field(default_factory=dict)
    entry: str | None = None
    """The Skill that a task's `invoke` speaks of; None for control."""
    requires: tuple[str, ...] = ()
    """Further Skills whose invocation must be proven."""
    explicit_only: bool = False
    contract: str | None = None
    """Text for the agent's instructions file and the first message."""
    guard: str | None = None
    """A script among `files`, run before each file write."""
    distractors: Mapping[str, str] = field(default_factory=dict)
    """For a trigger task: each rival SKILL.md among `files`, to the digest of its frontmatter."""

    @property
    def identity(self) -> Mapping[str, object]:
        """`files` for a fingerprint. An agent chooses by frontmatter, so a rival counts by that."""
        return {**self.files, **self.distractors}
