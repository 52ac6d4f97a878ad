"""Find out which of the shell's variables a check's skipped tests need, and give away no value.

The check runs again with a made-up value for each variable that it did not get.
"""

import os
import re
import socketserver
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from comet_git.gate import ProjectCheck, UnlistedVariables
from comet_git.policy.stand_ins import LISTENING, Effect, causes, related, shape_of, unheard
from comet_git.sandbox.base import Sandbox
from comet_git.verify.results import Result
from comet_git.verify.skips import skipped_in
from comet_git.verify.workspaces import Workspaces, log_file


def try_stand_ins(
    variables: UnlistedVariables, workspaces: Workspaces, check: ProjectCheck, result: Result
) -> None:
    """Find and note the variables that a pass's skips may depend on. Raise `Varies`."""
    shapes = variables.shapes(check, workspaces.loop.env)
    known = {
        name: shape_of(name, workspaces.env[name]) for name in variables.wanted(workspaces.env)
    }
    hosts = unheard(shapes, can_listen=bool(workspaces.local_tools))
    known |= {name: shapes[name] for name in hosts}
    # A made-up login would open no service, and might lock an account.
    others = sorted(shapes.keys() - related(list(shapes), known))
    found = causes(others, _Attempts(workspaces, check, result).run)
    known |= {name: shapes[name] for name in found}
    skips = f"the check {check.name} skipped tests"
    needed = dict.fromkeys(
        related(list(shapes), known),
        f"{skips}, and its name goes with a variable that they may need",
    )
    needed |= dict.fromkeys(hosts, f"{skips} that may need this address")
    needed |= dict.fromkeys(found, f"{skips}, and runs differently with a made-up value for it")
    variables.note_causes(check, result.record, shapes, needed)


class _Attempts:
    """Further runs of a check that passed with skips. None is its result."""

    def __init__(self, workspaces: Workspaces, check: ProjectCheck, result: Result) -> None:
        self._workspaces, self._name = workspaces, check.name
        self._skipped = result.record.skipped or 0
        # A stand-in may leave the check waiting for a service.
        self._check = replace(
            check.check, timeout=min(check.check.timeout, 60 + 5 * result.seconds)
        )

    def run(self, given: Sequence[str]) -> Effect | None:
        """Run the check with stand-ins for these variables, and with no cache."""
        workspaces, called = self._workspaces, set[str]()
        which = given[0] if len(given) == 1 else f"{len(given)} of your variables"
        how = f"with made-up values for {which}" if given else "as it was"
        workspaces.progress(f"running the check {self._name} again {how}, to see why it skips")
        with workspaces.set_up() as ready, ExitStack() as stack:
            ready.checkout.forgo_caches()
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ready.sandbox.home)))
            env = {}
            for name in given:
                listens = shape_of(name, os.environ[name]).kind in LISTENING
                port = stack.enter_context(_listening(partial(called.add, name))) if listens else 0
                env[name] = _stand_in(name, ready.sandbox, folder, port)
            ran = workspaces.run(ready._replace(env={**env, **ready.env}), self._check)
        output = log_file(workspaces.repo, ran.log).read_text(errors="replace")
        skipped = skipped_in(output)
        if ran.result.passed and not given:
            self._skipped = skipped  # The first run may have skipped what it had cached.
        if ran.result.passed and not called and skipped >= self._skipped:
            return None
        return Effect(sorted(called or set(given).intersection(re.findall(r"\w+", output))))


def _stand_in(name: str, sandbox: Sandbox, folder: Path, port: int) -> str:
    """Return a made-up value. Where it can, it has the variable's name, for an error to show."""
    kind, kept = shape_of(name, os.environ[name])
    if kind == "path":
        path = folder / name
        path.touch() if os.path.isfile(os.environ[name]) else path.mkdir()
        return sandbox.inside(path)
    return {
        "switch": kept,
        "login": f"{kept}://made-up:made-up@127.0.0.1:{port}/{name}",
        "url": f"{kept}://127.0.0.1:{port}/{name}",
        "socket": f"tcp://127.0.0.1:{port}",  # As `DOCKER_HOST` takes it.
        "address": f"127.0.0.1:{port}",
        "port": str(port),
        "number": "1",
        "text": f"made-up-{name}",
    }[kind]


@contextmanager
def _listening(on_call: Callable[[], None]) -> Iterator[int]:
    """Yield a port on loopback that hangs up at once."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            on_call()

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
