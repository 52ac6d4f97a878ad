"""Processes on this machine, confined to fresh folders, in an environment built from nothing."""

import os
import secrets
import selectors
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from comet_git.model.errors import CannotCheck
from comet_git.model.files import Blobs
from comet_git.model.sandbox import Confinement, Denial, SandboxConfig, SandboxKind
from comet_git.sandbox import process_tree
from comet_git.sandbox.base import Finished, Given, Process, Sandbox, SandboxRequest, Stopped
from comet_git.sandbox.boundary import Boundary
from comet_git.sandbox.confiners.base import Confiner
from comet_git.sandbox.confiners.choice import proven_confiner
from comet_git.sandbox.denials import denial_in
from comet_git.sandbox.folders import Folders, fresh_folders, remove_leftovers
from comet_git.sandbox.places import Places
from comet_git.sandbox.streams import CHUNK_BYTES, LAUNCH, Input, Streams
from comet_git.sandbox.user_shell import local_variables

LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"

# More than a pipe holds. It bounds the reading if a writer could not be ended.
LAST_CHUNKS = 64

# A test runner prints a mark for each test, and waking for each one would slow it.
MARK_BYTES, MARK_PAUSE_SECONDS = 32, 0.01

_DEFAULTS = SandboxConfig(SandboxKind.LOCAL)


class LocalHost:
    def __init__(
        self, config: SandboxConfig = _DEFAULTS, places: Callable[[], Places] = Places
    ) -> None:
        self._config, self._places = config, places
        self.confiner: Confiner | None = None
        """How it confines, once `require_ready` has proven that. None under `confine: false`."""
        self.stopped = False
        self._lock = threading.RLock()
        self._trees: set[tuple[int, int]] = set()
        self._watchdog: subprocess.Popen[bytes] | None = None

    @cached_property
    def boundary(self) -> Boundary:
        return Boundary(self._config, self._places())

    @property
    def confinement(self) -> Confinement:
        return self.boundary.confinement

    def denial(self, texts: Iterable[str]) -> Denial | None:
        return denial_in(texts, self.boundary) if self._config.confine else None

    @contextmanager
    def open(self, needs: SandboxRequest, blobs: Blobs) -> Iterator[Sandbox]:
        if needs.container:
            raise _needs_docker()
        with self._lock:
            if self.stopped:
                raise Stopped
            self.require_ready()
            opened = self.boundary.listed
            if self._watchdog is None:
                remove_leftovers(opened=opened)
                self._watchdog = self._start_watchdog()
        with fresh_folders(needs.workspace, needs.home, opened=opened) as folders:
            yield LocalSandbox(self, folders, needs.given)

    def require_ready(self) -> None:
        with self._lock:
            if self._config.confine and self.confiner is None:
                with fresh_folders(opened=self.boundary.listed) as folders:
                    self.confiner = proven_confiner(folders)

    def stop(self) -> None:
        with self._lock:
            self.stopped = True
            trees = list(self._trees)
        for tree in trees:
            process_tree.end_tree(*tree)

    @contextmanager
    def watching(self, tree: tuple[int, int]) -> Iterator[None]:
        """Within the block, end this process tree if `stop` is called or this process dies."""
        with self._lock:
            if self.stopped:
                raise Stopped
            self._trees.add(tree)
            self._tell_watchdog(tree)
        try:
            yield
        finally:
            with self._lock:
                self._trees.remove(tree)
                self._tell_watchdog(tree)

    def _start_watchdog(self) -> subprocess.Popen[bytes]:
        watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", process_tree.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            start_new_session=True,
        )
        weakref.finalize(self, watchdog.communicate)
        return watchdog

    def _tell_watchdog(self, tree: tuple[int, int]) -> None:
        assert self._watchdog and self._watchdog.stdin
        with suppress(BrokenPipeError, ValueError):
            self._watchdog.stdin.write(b"%d %d\n" % tree)


class LocalSandbox:
    image = None

    def __init__(self, host: LocalHost, folders: Folders, given: Given) -> None:
        self._host, self._folders, self._given = host, folders, given
        self.is_confined = host.confiner is not None
        self.workspace = folders.workspace
        self.home = folders.home
        self.harness = folders.harness

    def inside(self, path: Path) -> str:
        return str(path)

    def place(self, source: Path | None, target: str) -> None:
        raise _needs_docker()

    def fetch(self, path: str) -> bytes | None:
        raise _needs_docker()

    def run(self, process: Process) -> Finished:
        try:
            child = self._start(process)
        except (OSError, ValueError) as error:
            return Finished(None, 0.0, start_error=str(error))
        tree = (child.pid, secrets.randbits(61) | 1 << 61)
        process_tree.mark_tree(*tree)
        with child, self._host.watching(tree):
            finished = _follow(child, tree, process)
        if self._host.stopped:
            raise Stopped
        stdout = finished.stdout if finished.exit_code != 0 else ""
        denial = self._host.denial((stdout, finished.stderr, finished.start_error or ""))
        finished = replace(finished, denial=denial)
        if finished.start_error:
            return replace(finished, start_error=finished.start_error + finished.denial_line)
        return finished

    def _start(self, process: Process) -> subprocess.Popen[bytes]:
        env = {
            "HOME": str(self.home),
            **local_variables(),
            "TMPDIR": str(self._folders.tmp),
            "LANG": LOCALE,
            **process.env,
        }

        def start(argv: Sequence[str]) -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self.workspace,
                env=env,
                start_new_session=True,
            )

        # The program is held back until it is marked and the watchdog knows of it.
        argv = ("/bin/sh", "-c", LAUNCH, "sh", *process.argv)
        if self._host.confiner is None:
            return start(argv)
        given = (self._given, process.given)
        rules = self._host.boundary.for_process(self._folders, given, read_only=process.read_only)
        return self._host.confiner.start(rules, argv, start)


def _follow(child: subprocess.Popen[bytes], tree: tuple[int, int], process: Process) -> Finished:
    assert child.stdin and child.stdout and child.stderr
    stdin = _input_to(child.stdin)
    child.stdin = None  # The writing thread owns it now.
    has_exited = threading.Event()
    with Streams(process, stdin) as streams, selectors.DefaultSelector() as selector:
        selector.register(child.stdout, selectors.EVENT_READ, streams.take_stdout)
        selector.register(child.stderr, selectors.EVENT_READ, streams.take_stderr)
        try:
            with _exit_signal(child, has_exited) as exited:
                selector.register(exited, selectors.EVENT_READ, None)
                while child.returncode is None and streams.seconds_left > 0:
                    output = _read(selector, min(streams.seconds_left, 3600))
                    if output and len(output) <= MARK_BYTES and b"\n" not in output:
                        has_exited.wait(MARK_PAUSE_SECONDS)
                exit_code = child.returncode
                if exited in selector.get_map():
                    selector.unregister(exited)
        finally:
            process_tree.end_tree(*tree)
        for _ in range(LAST_CHUNKS):
            if not _read(selector, 0):
                break
        return streams.finish(exit_code)


def _input_to(pipe: IO[bytes]) -> Input:
    def send(data: bytes) -> None:
        pipe.write(data)
        pipe.flush()

    return Input(send, pipe.close)


@contextmanager
def _exit_signal(child: subprocess.Popen[bytes], event: threading.Event) -> Iterator[int]:
    """When the child exits, set `event` and close the yielded pipe. Its own may stay open."""
    reader, writer = os.pipe()

    def wait() -> None:
        child.wait()
        event.set()
        os.close(writer)

    threading.Thread(target=wait, daemon=True).start()
    try:
        yield reader
    finally:
        os.close(reader)


def _read(selector: selectors.BaseSelector, timeout: float) -> bytes:
    """Pass on a chunk of each stream that is ready, and return those chunks."""
    output = b""
    for key, _ in selector.select(timeout):
        if chunk := os.read(key.fd, CHUNK_BYTES):
            key.data(chunk)
            output += chunk
        else:
            selector.unregister(key.fd)
    return output


def _needs_docker() -> CannotCheck:
    return CannotCheck(
        "needs_docker",
        "this task expects its own container, which the local sandbox cannot give; "
        "set `sandbox: {kind: docker}` in .comet-git/config.yaml",
    )
