"""The `loop` section of the config."""

from dataclasses import dataclass

from comet_git.model.agent import AgentConfig
from comet_git.model.check import Check


@dataclass(frozen=True)
class LoopSetup:
    run: str
    inputs: tuple[str, ...] = ()
    timeout: float = 1800.0


@dataclass(frozen=True)
class LoopConfig:
    setup: LoopSetup | None = None
    checks: tuple[Check, ...] = ()
    verifier: AgentConfig | None = None
    builder: AgentConfig | None = None
    max_verify_failures: int = 5
