"""What each agent program is called, and which of the user's variables it gets."""

from collections.abc import Mapping

from comet_git.model.agent import AgentConfig, AgentKind
from comet_git.model.values import immutable


@immutable
class AgentSpec:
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


KINDS: Mapping[AgentKind, AgentSpec] = {
    AgentKind.CLAUDE_CODE: AgentSpec(
        "claude",
        "@anthropic-ai/claude-code",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
        ("ANTHROPIC_BASE_URL",),
        "Export ANTHROPIC_API_KEY or, with a Claude subscription, run `claude setup-token` "
        "and export the token as CLAUDE_CODE_OAUTH_TOKEN.",
    ),
    AgentKind.CODEX: AgentSpec(
        "codex",
        "@openai/codex",
        ("CODEX_API_KEY", "OPENAI_API_KEY"),
        ("OPENAI_BASE_URL",),
        "Export OPENAI_API_KEY or CODEX_API_KEY. A ChatGPT subscription's login cannot be used.",
        tokens_only=True,
    ),
    AgentKind.GEMINI: AgentSpec(
        "gemini",
        "@google/gemini-cli",
        ("GEMINI_API_KEY",),
        ("GOOGLE_GEMINI_BASE_URL",),
        "Export GEMINI_API_KEY. A Google account's login cannot be used.",
        tokens_only=True,
    ),
    AgentKind.COMMAND: AgentSpec(),
}


def command_of(config: AgentConfig) -> tuple[str, ...]:
    return config.command or (KINDS[config.kind].program,)
