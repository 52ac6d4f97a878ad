"""Throw-away copies of a candidate, with the cached result of `loop.setup`."""

import hashlib
import os
import shutil
import sys
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from comet_git.checks.commands import output_tail
from comet_git.git.committing import ignored_in
from comet_git.git.locks import locked
from comet_git.git.materialize import write_files
from comet_git.loop.clone_state import clone_id
from comet_git.model.agent import AgentConfig
from comet_git.model.codec import encode
from comet_git.model.commands import comet
from comet_git.model.errors import CannotCheck
from comet_git.model.files import EXECUTABLE, REGULAR, SUBMODULE, SYMLINK, covers
from comet_git.model.fingerprint import fingerprint
from comet_git.model.sandbox import SandboxConfig, SandboxKind
from comet_git.project.candidates import candidate_files
from comet_git.project.generated_files import is_litter
from comet_git.project.project import Project
from comet_git.sandbox.base import Process, Sandbox, SandboxRequest
from comet_git.sandbox.hosts import sandbox_host

SETUPS_KEPT = 3


class Content(NamedTuple):
    mode: str
    data: bytes


class Workspaces:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.repo = project.projects.repo
        self.blobs = project.projects.objects
        self.loop = project.config.loop
        self.files = candidate_files(project.snapshot)
        self.configured = self.loop.sandbox or project.config.sandbox
        """Agents, and the commands that they ask for, run in no other."""
        self.sandbox = self.configured or SandboxConfig(SandboxKind.LOCAL)
        self.host = sandbox_host(self.sandbox, self.repo.state_dir)
        self.env = {name: os.environ[name] for name in self.loop.env if name in os.environ}
        self._intact: set[Path] = set()

    def key(self, command: str, inputs: Sequence[str]) -> list[Any]:
        """All that a command's result depends on, as far as we can know."""
        named = {path: entry for path, entry in self.files.items() if covers(path, inputs)}
        machine: list[Any] = []
        if self.sandbox.kind is SandboxKind.LOCAL:
            programs = filter(None, (shutil.which(w) for w in command.split() if os.sep not in w))
            machine = [sys.platform, os.environ.get("PATH"), *map(os.path.getmtime, programs)]
        # Patterns that name nothing are a slip, and must not make a result last for ever.
        return [command, named or self.files, self.env, encode(self.sandbox), machine]

    @property
    def setup_key(self) -> list[Any]:
        setup = self.loop.setup
        return self.key(setup.run, setup.inputs) if setup else []

    @contextmanager
    def bare(self, agent: AgentConfig) -> Iterator[Sandbox]:
        with self.host.open(SandboxRequest(agent=agent), self.blobs) as sandbox:
            write_files(self.files, self.blobs, sandbox.workspace)
            yield sandbox

    @contextmanager
    def set_up(self, agent: AgentConfig | None = None) -> Iterator[Sandbox]:
        """Always at one path, which virtual environments and the like write into their files."""
        needs = SandboxRequest(agent=agent, name=f"loop-{clone_id(self.repo)[:12]}")
        with self.host.open(needs, self.blobs) as sandbox:
            if self.loop.setup:
                self._set_up(sandbox)
            write_files(self.files, self.blobs, sandbox.workspace)
            yield sandbox

    def _set_up(self, sandbox: Sandbox) -> None:
        folder = self.repo.state_dir / "setups"
        folder.mkdir(parents=True, exist_ok=True)
        key = fingerprint([self.setup_key, sandbox.inside(sandbox.workspace)])[:32]
        with locked(self.repo, "setup"):
            saved = next((path for path in folder.glob(f"{key}-*") if self._is_intact(path)), None)
            if saved:
                saved.touch()
                with tarfile.open(saved) as tar:
                    # We wrote it, following no link. Debian's Python 3.11 lacks `filter=`.
                    tar.extraction_filter = lambda member, folder: member
                    tar.extractall(sandbox.workspace)
                return
            self._run_setup(sandbox, folder / "setup.log")
            draft = folder / "draft"
            with tarfile.open(draft, "w") as tar:
                for path in sorted(present(sandbox.workspace, folders=True) - self.files.keys()):
                    tar.add(sandbox.workspace / path, path, recursive=False)
            self._intact.add(draft.replace(folder / f"{key}-{_digest(draft)}.tar"))
            for old in sorted(folder.glob("*.tar"), key=os.path.getmtime)[:-SETUPS_KEPT]:
                old.unlink()

    def _is_intact(self, saved: Path) -> bool:
        if saved in self._intact or saved.stem.endswith(_digest(saved)):
            self._intact.add(saved)
        return saved in self._intact

    def _run_setup(self, sandbox: Sandbox, log: Path) -> None:
        setup = self.loop.setup
        assert setup
        write_files(self.files, self.blobs, sandbox.workspace)
        done = sandbox.run(Process(("sh", "-c", setup.run), setup.timeout, self.env, log=log))
        if done.exit_code != 0:
            how = "timed out" if done.timed_out else done.start_error or f"exit {done.exit_code}"
            raise CannotCheck(
                "setup_failed", f"loop.setup failed: {how}{output_tail(done, 300)}", comet("verify")
            )

    def edits(self, workspace: Path, before: set[str]) -> dict[str, Content | None]:
        """How a copy differs from the candidate. `before` is what it held at the start."""
        now = present(workspace)
        new = {path for path in now - before - self.files.keys() if not is_litter(path)}
        new -= ignored_in(self.repo, workspace, new)
        found: dict[str, Content | None] = {path: _content(workspace / path) for path in new}
        for path, entry in self.files.items():
            content = _content(workspace / path) if path in now else None
            if entry.mode != SUBMODULE and content != (entry.mode, self.blobs.blob(entry.id)):
                found[path] = content
        return found


def present(workspace: Path, *, folders: bool = False) -> set[str]:
    """Every file and link, outside any `.git`. Links are not followed."""
    found = set()
    for parent, subfolders, names in os.walk(workspace):
        subfolders[:] = [name for name in subfolders if name != ".git"]
        for path in (Path(parent, name) for name in (*subfolders, *names) if name != ".git"):
            if path.is_symlink() or path.is_file() or (folders and path.is_dir()):
                found.add(path.relative_to(workspace).as_posix())
    return found


def _content(path: Path) -> Content:
    if path.is_symlink():
        return Content(SYMLINK, os.fsencode(os.readlink(path)))
    return Content(EXECUTABLE if path.stat().st_mode & 0o100 else REGULAR, path.read_bytes())


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
