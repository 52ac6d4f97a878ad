"""Where agents and checks run."""

from enum import StrEnum

from comet_git.model.values import immutable


class SandboxKind(StrEnum):
    LOCAL = "local"
    DOCKER = "docker"


@immutable
class SandboxConfig:
    kind: SandboxKind
    image: str | None = None
    network: str = "bridge"
    memory: str = "4g"
    cpus: float = 2.0
    processes: int = 512


@immutable
class ContainerLayout:
    """Paths that a task written for another harness expects inside its container."""

    workdir: str | None = None
    """None keeps the image's own working folder."""
    tests: str = "/tests"
    solution: str = "/solution"
