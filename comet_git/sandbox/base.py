"""The interface that both sandbox kinds meet."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import field
from pathlib import Path
from typing import Protocol

from comet_git.model.agent import AgentConfig
from comet_git.model.files import Blobs, Files
from comet_git.model.sandbox import ContainerLayout, Resources
from comet_git.model.values import immutable


class Stopped(Exception):
    """The host was stopped while this process ran, so its result means nothing."""


class Stdin(Protocol):
    def write(self, text: str) -> None: ...

    def close(self) -> None: ...


@immutable
class Process:
    argv: tuple[str, ...]
    timeout: float
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the sandbox's own HOME, TMPDIR and locale, and to what `user_shell` gives."""
    stdin: str = ""
    keep_stdin_open: bool = False
    """Leave it to `on_line` to write more and to close stdin."""
    on_line: Callable[[str, Stdin], None] | None = None
    """Called with each line of stdout. An over-long line is cut."""
    log: Path | None = None
    """A file of this machine that gets stdout and stderr, up to a limit."""
    as_root: bool = False
    """For the tests and the oracle of a task with a container layout, which install packages."""


@immutable
class Finished:
    exit_code: int | None
    """None if it could not start or timed out; negative if a signal killed it."""
    seconds: float
    stdout: str = ""
    """Only the end of it."""
    stderr: str = ""
    """Only the end of it."""
    timed_out: bool = False
    start_error: str | None = None
    suspended: bool = False
    """The machine slept while it ran."""


@immutable
class SandboxRequest:
    """What one sandbox must offer."""

    agent: AgentConfig | None = None
    """The agent whose program must be runnable inside."""
    image: str | None = None
    build: Files = field(default_factory=dict)
    container: ContainerLayout | None = None
    resources: Resources = field(default_factory=Resources)
    workspace: Path | None = None
    home: Path | None = None
    """These two stand in for fresh folders. They are the caller's, and outlive the sandbox."""


class Sandbox(Protocol):
    """Three fresh folders outside the user's repository, and a way to run processes on them.

    The paths are this machine's; `inside` gives the name that a process knows them by.
    """

    @property
    def workspace(self) -> Path:
        """The working folder of every process."""

    @property
    def home(self) -> Path: ...

    @property
    def harness(self) -> Path:
        """Our own files. Read-only to processes where the sandbox kind can enforce that."""

    @property
    def image(self) -> str | None:
        """Its image's id, which names the content. None for the local kind."""

    def inside(self, path: Path) -> str: ...

    def run(self, process: Process) -> Finished:
        """Returns once the process and all its children are gone.

        Raises `Stopped`, or `CannotCheck` if the sandbox itself broke.
        """

    def place(self, source: Path | None, target: str) -> None:
        """Replaces the folder `target` of the container with a copy of `source`; None empties it.

        Only for a sandbox opened with a container layout. Processes may write to the copy.
        """

    def fetch(self, path: str) -> bytes | None:
        """A small regular file of the container, or None. Only with a container layout."""


class SandboxHost(Protocol):
    """Opens sandboxes of one kind. Safe to share between threads."""

    def open(self, needs: SandboxRequest, blobs: Blobs) -> AbstractContextManager[Sandbox]:
        """Raises `CannotCheck` if no sandbox can be had; never falls back to another kind."""

    def require_ready(self) -> None:
        """Raises `CannotCheck` where no sandbox could be opened, for want of an engine."""

    def stop(self) -> None:
        """Ends every running process, and refuses new ones."""
