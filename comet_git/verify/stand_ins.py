"""Find out which of the shell's variables a check's skipped tests need, and give away no value.

The check runs again with a made-up value for each variable that it did not get. If it then fails,
skips fewer tests or connects to a made-up address, bisection finds the variables that did that.
"""

import os
import re
import socketserver
import tempfile
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from comet_git.gate import ProjectCheck, SkipCauses, UnlistedVariables
from comet_git.model.change_records import CheckRecord
from comet_git.sandbox.base import Sandbox
from comet_git.verify.results import Result
from comet_git.verify.skips import skipped_in
from comet_git.verify.workspaces import Workspaces, log_file

_HOST = r"localhost|\d+(?:\.\d+){3}|::1|(?:[a-z][a-z\d-]*\.)+[a-z]{2,}"
_KINDS = {
    "switch": r"(?i:true|false|yes|no|on|off)|\d",
    "url": r"[A-Za-z][\w+.:-]{0,30}://[^/].*",
    "address": rf"(?:{_HOST}|[a-z][\w-]*):\d{{2,5}}",
    "host": _HOST,
    "port": r"[1-9]\d{3,4}",
    "number": r"\d+",
    "folder": r"/.*",
}
_LISTENING = ("url", "address")


class Shape(NamedTuple):
    """All that a stand-in keeps of a value."""

    kind: str
    kept: str = ""
    """A URL's scheme, or all of a switch such as `1` or `true`."""


class Effect(NamedTuple):
    """That a run with stand-ins failed, skipped fewer tests, or connected to one."""

    suspects: Sequence[str] = ()


Attempt = Callable[[Sequence[str]], Effect | None]


class Varies(Exception):
    """The check differs from run to run, so stand-ins can show nothing."""


def shape_of(value: str) -> Shape:
    kind = next((kind for kind, form in _KINDS.items() if re.fullmatch(form, value)), "text")
    if kind == "folder" and os.path.isfile(value):
        return Shape("file")
    return Shape(kind, value.partition("://")[0] if kind in ("switch", "url") else "")


def untried(
    variables: UnlistedVariables, workspaces: Workspaces, check: ProjectCheck, run: CheckRecord
) -> dict[str, Shape]:
    """Return the shell's variables whose stand-ins are yet to be tried on a pass's skips."""
    names = variables.wanted(variables.lacking(check, workspaces.loop.env)) if run.skipped else []
    if not names:
        return {}
    known = variables.skip_causes(check, run)
    tried = known.tried if known.code == variables.skipping_code and not workspaces.fresh else {}
    shapes = {name: shape_of(os.environ[name]) for name in names}
    return {name: shape for name, shape in shapes.items() if tried.get(name) != " ".join(shape)}


def try_stand_ins(
    variables: UnlistedVariables, workspaces: Workspaces, check: ProjectCheck, result: Result
) -> None:
    """Find and note the variables that a pass's skips depend on. Raise `Varies`."""
    # Some are needed together, so those that were tried before take part again.
    names = variables.wanted(variables.lacking(check, workspaces.loop.env))
    shapes = {name: shape_of(os.environ[name]) for name in names}
    listed = {name: shape_of(workspaces.env[name]) for name in variables.wanted(workspaces.env)}
    real = beyond_stand_ins(shapes, listed, can_listen=bool(workspaces.local_tools))
    others = [name for name in names if name not in real]
    found = causes(others, partial(_attempt, workspaces, check, result, shapes))
    step, known = f"the check {check.name}", variables.skip_causes(check, result.record)
    needed = {name: why for name, why in known.needed.items() if name not in names}
    needed |= dict.fromkeys(real, f"{step} skips tests that may need it to reach a service")
    needed |= dict.fromkeys(found, f"{step} skips tests but reacts to a made-up value for it")
    tried = known.tried if known.code == variables.skipping_code else {}
    tried = tried | {name: " ".join(shape) for name, shape in shapes.items()}
    variables.note_causes(check, result.record, SkipCauses(variables.skipping_code, tried, needed))


def beyond_stand_ins(
    shapes: Mapping[str, Shape], listed: Mapping[str, Shape], *, can_listen: bool
) -> list[str]:
    """Return the variables of which a made-up value would show nothing.

    Nothing of ours can listen at a bare host's unknown port, or on a container's own loopback. And
    only a real login opens a service, whose variables begin alike: `PGHOST` and `PGUSER`.
    """
    unheard = ("host",) if can_listen else ("host", *_LISTENING)
    services = [name for name, shape in shapes.items() if shape.kind in unheard]
    services += [name for name, shape in listed.items() if shape.kind in ("host", *_LISTENING)]
    starts = tuple(name[: name.find("_", 1) + 1 or 2] for name in services)
    return [name for name in shapes if name.startswith(starts)]


def causes(names: Sequence[str], attempt: Attempt) -> list[str]:
    """Return the names that have an effect, alone or together. The others have none."""
    found: list[str] = []
    while (rest := [name for name in names if name not in found]) and (effect := attempt(rest)):
        if not found and attempt(()):
            raise Varies
        # A suspect is quicker to confirm than to find by bisection.
        if 0 < len(effect.suspects) < len(rest) and attempt(effect.suspects):
            found += _least(effect.suspects, attempt) if effect.suspects[1:] else effect.suspects
        elif attempt(rest):  # Else the effect was chance.
            found += _least(rest, attempt)
        else:
            break
    return found


def _least(names: Sequence[str], attempt: Attempt) -> list[str]:
    """Of names that have an effect, return some that have it too, and of which none is spare."""
    group: list[str] = []
    while names:
        starts = [[*names[:end], *group] for end in range(1, len(names))]
        last = bisect_left(starts, True, key=lambda given: attempt(given) is not None)
        names, group = names[:last], [names[last], *group]
        if attempt(group):
            return group
    raise Varies


def _attempt(
    workspaces: Workspaces,
    check: ProjectCheck,
    result: Result,
    shapes: Mapping[str, Shape],
    given: Sequence[str],
) -> Effect | None:
    """Run the check with stand-ins for the `given` variables. That is never its result."""
    which = given[0] if len(given) == 1 else f"{len(given)} of your variables"
    how = f"with made-up values for {which}" if given else "as it was"
    workspaces.progress(f"running the check {check.name} again {how}, to see why it skips tests")
    # A stand-in may leave the check waiting for a service.
    bounded = replace(check.check, timeout=min(check.check.timeout, 30 + 5 * result.seconds))
    called: set[str] = set()
    with workspaces.set_up() as ready, ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ready.sandbox.home)))
        env = {}
        for name in given:
            listens = shapes[name].kind in (*_LISTENING, "port")
            port = stack.enter_context(_listening(partial(called.add, name))) if listens else 0
            env[name] = _stand_in(shapes[name], ready.sandbox, folder / name, port)
        ran = workspaces.run(ready._replace(env={**env, **ready.env}), bounded)
    output = log_file(workspaces.repo, ran.log).read_text(errors="replace")
    if ran.result.passed and not called and skipped_in(output) >= (result.record.skipped or 0):
        return None
    return Effect(sorted(called or set(given).intersection(re.findall(r"\w+", output))))


def _stand_in(shape: Shape, sandbox: Sandbox, path: Path, port: int) -> str:
    """Return a made-up value. Where it can, it has the variable's name, for an error to show."""
    if shape.kind == "file":
        path.touch()
    elif shape.kind == "folder":
        path.mkdir()
    values = {
        "switch": shape.kept,
        "url": f"{shape.kept}://made-up:made-up@127.0.0.1:{port}/{path.name}",
        "address": f"127.0.0.1:{port}",
        "port": str(port),
        "number": "1",
        "text": f"made-up-{path.name}",
    }
    return values.get(shape.kind) or sandbox.inside(path)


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
