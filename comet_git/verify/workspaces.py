"""Where a commit's checks and agents run: a checkout with the setup done, or a bare copy."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from comet_git.agents.secrets import redact
from comet_git.checks.context import CheckContext
from comet_git.checks.runner import run_checks
from comet_git.git.materialize import write_files
from comet_git.git.repository import Repository
from comet_git.git.store import CHECK_LOGS, Store
from comet_git.model.agent import AgentConfig
from comet_git.model.change import is_loop_path
from comet_git.model.check import Check, CheckResult
from comet_git.model.codec import encode
from comet_git.model.commands import comet
from comet_git.model.config import LoopConfig, LoopSetup
from comet_git.model.errors import CannotCheck
from comet_git.model.files import SUBMODULE, covers
from comet_git.model.fingerprint import fingerprint
from comet_git.model.records import GRADING
from comet_git.model.sandbox import Denial, SandboxConfig, SandboxKind
from comet_git.model.scripts import depends_on_strictness
from comet_git.model.wording import some
from comet_git.output.report import tell
from comet_git.project.check_inputs import EVERYTHING, CheckInputs
from comet_git.project.project import Project
from comet_git.sandbox.base import Given, Sandbox, SandboxRequest
from comet_git.sandbox.boundary import paths_in
from comet_git.sandbox.folders import remove_folder
from comet_git.sandbox.hosts import sandbox_host
from comet_git.sandbox.local import LocalHost
from comet_git.sandbox.streams import LOG_BYTES
from comet_git.sandbox.user_shell import DOWNLOADS
from comet_git.verify import reads
from comet_git.verify.checkout import CannotReset, Checkout, checkout_folder
from comet_git.verify.checkout_git import COMMIT, TAGS, History
from comet_git.verify.excerpts import excerpt
from comet_git.verify.following import following
from comet_git.verify.local_tools import LocalTools

LAYOUT = 1
"""The version of a checkout's layout. A checkout with another is made anew."""
EXCERPT_BYTES = 2000
MAX_DETAIL = EXCERPT_BYTES + 600

Progress = Callable[[str], None]


class SetupFailed(CannotCheck):
    def __init__(self, message: str, log: Path | None = None) -> None:
        super().__init__("setup_failed", message, comet("verify"))
        self.log = log


class Ready(NamedTuple):
    """A checkout, open in its sandbox."""

    sandbox: Sandbox
    checkout: Checkout
    env: Mapping[str, str]


class Ran(NamedTuple):
    result: CheckResult
    log: str
    """The digest by which `log_file` finds its log."""
    denial: Denial | None


class Workspaces:
    def __init__(
        self,
        project: Project,
        progress: Progress = lambda text: None,
        loop: LoopConfig | None = None,
        *,
        commit: str | None = None,
        apart: str = "",
        fresh: bool = False,
        verbose: bool = False,
    ) -> None:
        """Prepare to run a project's checks and agents.

        `loop` replaces the project's own section, and `commit` holds a preview's files. Checkouts
        with different names in `apart` share nothing.
        """
        self.project, self.progress = project, progress
        self.repo = project.projects.repo
        self.blobs = project.projects.objects
        self.loop = loop or project.config.loop
        self.config = replace(project.config, loop=self.loop)
        self.inputs = CheckInputs(project.snapshot)
        self.history = History(self.repo, commit or project.commit)
        configured = self.loop.sandbox or project.config.sandbox
        self.sandbox = configured or SandboxConfig(SandboxKind.LOCAL)
        self.host = sandbox_host(self.sandbox, self.repo)
        self.env = {name: os.environ[name] for name in self.loop.env if name in os.environ}
        self.variables = tuple(sorted(name for name, value in self.env.items() if value))
        """The names of those that have a value. In CI, a missing secret is empty."""
        self.files = self.inputs.files
        self._apart = apart
        self._fresh, self._verbose, self._set_up_now = fresh, verbose, set[Path]()

    @cached_property
    def local_tools(self) -> LocalTools | None:
        """Return what a check gets of this machine, or None in a container."""
        if self.sandbox.kind is not SandboxKind.LOCAL:
            return None
        commands = [step.run for step in (self.loop.setup, *self.loop.checks) if step and step.run]
        found = LocalTools(self.project, commands, self.env)
        if not self.project.is_preview:
            found.require_no_other_copy()
        return found

    def key(self, command: str) -> list[Any]:
        """Return what a command's result depends on beside the files, as far as we can know."""
        commands = f"{self.loop.setup.run if self.loop.setup else ''} {command}"
        machine = self.local_tools and self.local_tools.key(commands)
        return [commands, self.env, self._sandbox_key, machine]

    @property
    def _sandbox_key(self) -> dict[str, Any]:
        """Return the sandbox's settings, without unused ones that stored results do not name."""
        settings: dict[str, Any] = encode(self.sandbox)
        if not self.sandbox.confinement.openings:
            for name in ("confine", "read", "write"):
                del settings[name]
        return settings

    def stamp(self, read: str) -> str:
        return self.history.stamp(read) if is_history(read) else self.inputs.stamp(read)

    def changed(self, reads: Mapping[str, str]) -> list[str]:
        return [read for read, was in reads.items() if self.stamp(read) != was]

    @contextmanager
    def bare(self, agent: AgentConfig) -> Iterator[Sandbox]:
        with self.host.open(SandboxRequest(agent=agent), self.blobs) as sandbox:
            write_files(self.files, self.blobs, sandbox.workspace)
            yield sandbox

    @contextmanager
    def set_up(self, agent: AgentConfig | None = None, *, bytecode: bool = True) -> Iterator[Ready]:
        """Yield a clean checkout with the setup done, open in its sandbox.

        Its path stays the same, since virtual environments and the like write it into their files.
        """
        is_own = self.loop.setup == self.project.config.loop.setup
        label = self._apart + ("" if is_own else "other")
        mounted = self.sandbox.kind is not SandboxKind.LOCAL
        opened = self.host.boundary.listed if isinstance(self.host, LocalHost) else ()
        with checkout_folder(self.repo, label, mounted=mounted, opened=opened) as base:
            files = self.project.snapshot.files()
            checkout = Checkout(base, files, self.blobs, self.history, mounted=mounted)
            checkout.home.mkdir(exist_ok=True)
            self._prepare(checkout, bytecode)
            with self._open(checkout, agent) as ready:
                yield ready

    def run(self, ready: Ready, check: Check, *, with_env: bool = True) -> Ran:
        sandbox, checkout, env = ready
        if not with_env:
            env = {name: value for name, value in env.items() if name not in self.env}
        if self.local_tools and check.run:
            run = self.local_tools.command(check.run, checkout.base, checkout.workspace)
            check = replace(check, run=run)
        with tempfile.TemporaryDirectory() as folder:
            written = Path(folder, "log")
            context = CheckContext(
                sandbox, self.blobs, env=env, given=self._named_in(env), pipefail=True, log=written
            )
            show = partial(self._show_output, check.id)
            with following(written, show) if self._verbose else nullcontext():
                (result,) = run_checks([check], context)
            log = (written.read_bytes() if written.exists() else b"") or result.detail.encode()
        digest = Store(self.repo.state_dir, CHECK_LOGS).add(log)
        how, has_output, end = result.detail.partition("\n")
        if has_output:
            # Both streams, interleaved: taken apart, warnings on one would crowd out the cause on
            # the other. A log that was cut lacks the end, which the result has.
            output = log.decode(errors="replace") + (end if len(log) >= LOG_BYTES else "")
            shown = excerpt(output, EXCERPT_BYTES, self._blank)
            result = replace(result, detail=f"{how}\n{shown}")
        denial = None if result.passed else self.host.denial([log.decode(errors="replace")])
        if denial and denial.sentence not in result.detail:
            # In the first line, which is shown however long the output is.
            how, newline, end = result.detail.partition("\n")
            result = replace(result, detail=f"{how}; {denial.sentence}{newline}{end}")
        return Ran(result, digest, denial)

    def _blank(self, text: str) -> str:
        return redact(text, self.config)

    def _show_output(self, name: str | None, text: str) -> None:
        label = f"[{name}] " if name and self.loop.jobs > 1 else ""
        tell("\n".join(label + line for line in self._blank(text).split("\n")))

    def _named_in(self, env: Mapping[str, str]) -> Given:
        """Return the paths in the variables of `loop.env`. A package manager may fill its cache."""
        names = [name for name in self.env if name in env]
        caches = paths_in(env[name] for name in names if name in DOWNLOADS)
        return Given(paths_in(env[name] for name in names), caches)

    @contextmanager
    def _open(self, checkout: Checkout, agent: AgentConfig | None = None) -> Iterator[Ready]:
        # An agent's home holds its login, so it is never the one that is reused.
        home = None if agent else checkout.home
        mirrors = str(checkout.base / "environments")
        # What the setup made may lead to each of these, as to a Python that it downloaded.
        read = [mirrors, str(checkout.git.objects), str(checkout.home)]
        read += self.local_tools.environments if self.local_tools else ()
        given = Given(tuple(read), () if agent else (mirrors,))
        needs = SandboxRequest(agent=agent, workspace=checkout.workspace, home=home, given=given)
        with self.host.open(needs, self.blobs) as sandbox:
            env = {name: sandbox.inside(sandbox.home / name.lower()) for name in DOWNLOADS}
            env |= self.env
            if self.local_tools:
                env |= self.local_tools.variables(checkout.base, checkout.workspace)
            yield Ready(sandbox, checkout, env)

    def _setup_key(self) -> str:
        """Return the digest of what a checkout is good for. One with another is made anew."""
        own: list[Any] | None = None
        machine = None
        if setup := self.loop.setup:
            own = [encode(setup), self.inputs.digest(setup.inputs)]
            if depends_on_strictness(setup.run):
                own.append(GRADING)  # One that a lax shell made may be half done.
            if self.local_tools:
                machine = self.local_tools.setup_key(setup.run)
        env, caches = self.env, self.loop.caches
        return fingerprint([LAYOUT, own, env, self._sandbox_key, machine, caches])

    def _prepare(self, checkout: Checkout, bytecode: bool) -> None:
        """Reset the checkout if its setup still holds, or else make it anew."""
        setup, saved = self.loop.setup, checkout.setup
        key, why = self._setup_key(), ""
        if saved.get("key") == key and (checkout.base in self._set_up_now or not self._fresh):
            if changed := self.changed(saved["reads"]):
                why = f" again: {_why_again(changed)}"
            else:
                try:
                    return self._reset(checkout, bytecode)
                except CannotReset as error:
                    why = f" again: {error}"
        checkout.start_over()
        self._make_mirrors(checkout)
        found = self._run_setup(checkout, why) if setup else []
        checkout.save_setup({"key": key, "reads": {read: self.stamp(read) for read in found}})
        self._set_up_now.add(checkout.base)
        try:
            if setup:
                checkout.reset(self.loop.caches, bytecode=bytecode)
        except CannotReset as error:
            raise SetupFailed(f"loop.setup: {error}") from error

    def _reset(self, checkout: Checkout, bytecode: bool) -> None:
        checkout.reset(self.loop.caches, bytecode=bytecode)
        # With a setup they stay, since it may have installed into them.
        if not self.loop.setup:
            self._make_mirrors(checkout)

    def _make_mirrors(self, checkout: Checkout) -> None:
        if (mirrors := checkout.base / "environments").exists():
            remove_folder(mirrors)
        if self.local_tools:
            self.local_tools.make_mirrors(checkout.base, checkout.workspace)

    def _run_setup(self, checkout: Checkout, why: str) -> list[str]:
        """Run the setup, and return the paths that it read beyond its inputs."""
        setup, root = self.loop.setup, checkout.workspace
        assert setup
        self.progress(f"running the setup{why}")
        files = [path for path, entry in self.files.items() if entry.mode != SUBMODULE]
        paths = [*files, *(f"{name}/" for name in checkout.folders if not is_loop_path(name))]
        with self._open(checkout) as ready:
            shows_reads = reads.shows_reads(ready.sandbox)
            reads.watch(root, (*paths, *reads.HISTORY, reads.INDEX))
            result, log, _ = self.run(ready, Check(run=setup.run, timeout=setup.timeout))
            found = reads.were_read(root, paths)
            read_history = not shows_reads or reads.were_read(root, reads.HISTORY)
            read_index = not setup.history and reads.were_read(root, [reads.INDEX])
        if not result.passed:
            end = redact(result.detail, self.config, MAX_DETAIL)
            message = f"loop.setup failed: {end}\nfull log: {log_file(self.repo, log)}"
            raise SetupFailed(message, log_file(self.repo, log))
        if not shows_reads:
            self.progress(f"note: {root.parent.parent} does not show which files are read")
        needed = (
            [EVERYTHING]
            if read_index or not shows_reads
            else self._beyond_inputs(setup, checkout, found)
        )
        if read_history:
            needed.append(TAGS if setup.history else COMMIT)
        return needed

    def _beyond_inputs(self, setup: LoopSetup, checkout: Checkout, read: list[str]) -> list[str]:
        """Return what the setup read or may have looked for, without its declared inputs."""
        scripts = [reads.script_text(self.files, self.blobs, path) for path in read]
        sought = reads.looked_for(setup.run, scripts, self.files, checkout.folders)
        paths = dict.fromkeys((*reads.with_package_searches(read), *sought))
        return [path for path in paths if not covers(path.rstrip("/"), setup.inputs)]


def is_history(read: str) -> bool:
    return read.startswith("/")


def _why_again(changed: list[str]) -> str:
    if COMMIT in changed:
        return "it asks Git about the commit. If that is only for a version, set `history: tags`"
    if TAGS in changed:
        return "the tags changed"
    if EVERYTHING in changed:
        return "it may read any file"
    return f"it read {some([read.partition('//')[0] for read in changed])}, which changed"


def log_file(repo: Repository, digest: str) -> Path:
    return Store(repo.state_dir, CHECK_LOGS).path(digest)
