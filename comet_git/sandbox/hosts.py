"""The choice of a host for the configured sandbox kind."""

from pathlib import Path

from comet_git.model.sandbox import SandboxConfig, SandboxKind
from comet_git.sandbox.base import SandboxHost
from comet_git.sandbox.local import LocalHost


def sandbox_host(config: SandboxConfig, state_dir: Path | None) -> SandboxHost:
    """Return a host, which does nothing until a sandbox opens. Build logs go in `state_dir`."""
    if config.kind is SandboxKind.LOCAL:
        return LocalHost()
    from comet_git.sandbox.docker.host import DockerHost  # The SDK is slow to import.

    return DockerHost(config, state_dir)
