"""Where agents and checks run."""

from dataclasses import dataclass
from enum import StrEnum


class SandboxKind(StrEnum):
    LOCAL = "local"
    DOCKER = "docker"


@dataclass(frozen=True)
class SandboxConfig:
    kind: SandboxKind
    image: str | None = None
    network: str = "bridge"
    memory: str = "4g"
    cpus: float = 2.0
    processes: int = 512


@dataclass(frozen=True)
class ContainerLayout:
    """Paths that a task written for another harness expects inside its container."""

    workdir: str | None = None
    """None keeps the image's own working folder."""
    tests: str = "/tests"
    solution: str = "/solution"
