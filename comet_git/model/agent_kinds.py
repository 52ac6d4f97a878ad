"""The table of agent kinds: all that is known of each program without starting it.

A kind is its entry here, and the adapter and reader that the entry names. Everything else, from
the schema to the folders that checks skip, derives from this table.
"""

import re
from collections.abc import Container, Mapping

from comet_git.model.agent import AgentConfig, AgentKind
from comet_git.model.values import immutable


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
    strict: bool = False
    """It refuses a byte order mark, other encodings than UTF-8, tabs and over-long names."""

    @property
    def at_home(self) -> tuple[str, ...]:
        return (*self.folders, *(each for each in self.elsewhere if each[0] != "/"))


@immutable
class AgentSpec:
    adapter: str
    """The class that drives it, as `module.Class` below `comet_git.agents`."""
    skills: SkillLoading
    instructions: tuple[str, ...]
    """The workspace's instruction files, of which it reads the first that exists."""
    new_instructions: str = "AGENTS.md"
    """The one to create where none exists."""
    program: str = ""
    package: str = ""
    """The npm package that installs the program."""
    keys: tuple[str, ...] = ()
    """Secrets, any one of which signs the program in."""
    addresses: tuple[str, ...] = ()
    """Variables that say where its model is."""
    sign_in: str = ""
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


KINDS: Mapping[AgentKind, AgentSpec] = {
    AgentKind.CLAUDE_CODE: AgentSpec(
        adapter="claude.ClaudeCode",
        skills=SkillLoading(
            (".claude/skills",), ("/etc/claude-code/.claude/skills",), personal=(".claude/skills",)
        ),
        instructions=("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"),
        new_instructions="CLAUDE.md",
        program="claude",
        package="@anthropic-ai/claude-code",
        keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
        addresses=("ANTHROPIC_BASE_URL",),
        sign_in="Export ANTHROPIC_API_KEY or, with a Claude subscription, run `claude setup-token` "
        "and export the token as CLAUDE_CODE_OAUTH_TOKEN.",
        retries=6,
        tested=("2.1.274", "2.1.358"),
    ),
    AgentKind.CODEX: AgentSpec(
        adapter="codex.Codex",
        skills=SkillLoading(
            (".agents/skills", ".codex/skills"),
            ("/etc/codex/skills",),
            personal=(".agents/skills", ".codex/skills"),
            requires=("description",),
            strict=True,
        ),
        instructions=("AGENTS.override.md", "AGENTS.md"),
        program="codex",
        package="@openai/codex",
        keys=("CODEX_API_KEY", "OPENAI_API_KEY"),
        addresses=("OPENAI_BASE_URL",),
        sign_in="Export OPENAI_API_KEY or CODEX_API_KEY. "
        "A ChatGPT subscription's login cannot be used.",
        tokens_only=True,
        retries=7,
        tested=("0.177.3",),
    ),
    AgentKind.GEMINI: AgentSpec(
        adapter="gemini.Gemini",
        skills=SkillLoading(
            (".agents/skills", ".gemini/skills"),
            personal=(".agents/skills", ".gemini/skills"),
            requires=("name", "description"),
        ),
        instructions=("GEMINI.md",),
        new_instructions="GEMINI.md",
        program="gemini",
        package="@google/gemini-cli",
        keys=("GEMINI_API_KEY",),
        addresses=("GOOGLE_GEMINI_BASE_URL",),
        sign_in="Export GEMINI_API_KEY. A Google account's login cannot be used.",
        tokens_only=True,
        retries=3,
        tested=("0.72.0",),
    ),
    AgentKind.COMMAND: AgentSpec(
        adapter="command.CommandAgent",
        # It is handed its Skills apart, but may well wrap a program that reads these.
        skills=SkillLoading(
            (".agents/skills", ".claude/skills", ".codex/skills", ".gemini/skills"),
            ("/etc/claude-code/.claude/skills", "/etc/codex/skills"),
        ),
        instructions=("AGENTS.md",),
    ),
}

INSTALL_FOLDERS = frozenset(kind.skills.folders[0] for kind in KINDS.values())
"""Where a trial's Skills are in its workspace, under one kind or another."""
SKILL_FOLDERS = frozenset(folder for kind in KINDS.values() for folder in kind.skills.folders)
INSTRUCTION_FILES = frozenset(name for kind in KINDS.values() for name in kind.instructions)


def command_of(config: AgentConfig) -> tuple[str, ...]:
    return config.command or (KINDS[config.kind].program,)


def untested_version(kind: str, version: str | None) -> str | None:
    """Return a line of warning for a program that is older or newer than those tested."""
    spec = next((each for name, each in KINDS.items() if name == kind), None)
    if not (spec and spec.tested and version):
        return None
    oldest, newest = spec.tested[0], spec.tested[-1]
    if _numbers(oldest) <= _numbers(version) <= _numbers(newest):
        return None
    tested = " to ".join(dict.fromkeys((oldest, newest)))
    return (
        f"warning: {spec.program} {version} is untested (tested: {tested}); "
        f"if counts look wrong, try `{spec.install_command}`"
    )


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"[0-9]{1,9}", version)[:3]]
