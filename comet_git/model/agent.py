"""Which agent program to run, and in what role."""

from dataclasses import dataclass
from enum import StrEnum


class AgentKind(StrEnum):
    CLAUDE_CODE = "claude-code"
    CODEX = "codex"
    GEMINI = "gemini"
    COMMAND = "command"


class Role(StrEnum):
    SUBJECT = "subject"
    SIMULATOR = "simulator"
    JUDGE = "judge"
    BUILDER = "builder"
    VERIFIER = "verifier"


@dataclass(frozen=True)
class AgentConfig:
    kind: AgentKind
    model: str | None = None
    command: tuple[str, ...] = ()
    """Empty means the kind's usual program."""
    env: tuple[str, ...] = ()
    """Names of variables to forward, beside the kind's own credentials."""
