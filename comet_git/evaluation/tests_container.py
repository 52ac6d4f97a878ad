"""Harbor's separate verifier: the tests get a fresh container, and only the task's artifacts."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from comet_git.checks.text import Unjudgeable
from comet_git.evaluation.task_sandbox import mishap
from comet_git.model.errors import BadInput
from comet_git.model.files import Blobs
from comet_git.model.task import Task, TestsContainer
from comet_git.sandbox.base import Process, Sandbox, SandboxHost, SandboxRequest

COPY_SECONDS = 600

# Follow links while packing, so that none can point at the answers in the tests' container.
_PACK = """
archive=$1; shift
command -v tar >/dev/null || exit 127
for path; do
    shift
    case $path in /*) ;; *) path=$PWD/$path ;; esac
    if [ -e "$path" ]; then set -- "$@" ".$path"; echo "$path"; fi
done
tar -chf "$archive" -C / "$@" >&2
"""
_UNPACK = """
archive=$1; shift
for path; do if [ -d "$path" ]; then find "$path" -mindepth 1 -delete; fi; done
tar -xmf "$archive" -C / --no-same-owner --no-same-permissions
"""


def tests_sandbox(
    task: Task, host: SandboxHost, blobs: Blobs
) -> Callable[[Sandbox], AbstractContextManager[Sandbox]]:
    """Return a function that opens, from the agent's sandbox, the one that the tests run in."""
    if task.tests_container is None:
        return nullcontext
    return partial(_separate_sandbox, task.tests_container, host, blobs)


@contextmanager
def _separate_sandbox(
    wanted: TestsContainer, host: SandboxHost, blobs: Blobs, agents: Sandbox
) -> Iterator[Sandbox]:
    needs = SandboxRequest(
        None, wanted.image, wanted.build, wanted.layout, resources=wanted.resources
    )
    with host.open(needs, blobs) as fresh:
        archive = fresh.harness / "artifacts.tar"
        with tempfile.TemporaryDirectory(dir=agents.home) as folder:
            packed = Path(folder, archive.name)
            found = _run(agents, _PACK, packed, wanted.artifacts).splitlines()
            if found and packed.is_file():
                shutil.move(packed, archive, shutil.copyfile)
        if archive.exists():
            _run(fresh, _UNPACK, archive, tuple(found))
        yield fresh


def _run(sandbox: Sandbox, script: str, archive: Path, paths: tuple[str, ...]) -> str:
    """Run a script that packs or unpacks artifacts, and return its output.

    As in Harbor, what cannot be copied is left out, and the tests find it missing.
    """
    argv = ("sh", "-c", script, "sh", sandbox.inside(archive), *paths)
    finished = sandbox.run(Process(argv, COPY_SECONDS, as_root=True))
    if finished.exit_code == 127 or finished.start_error:
        raise BadInput("no_tar", "the task's images need `tar`, to pass its artifacts to the tests")
    if finished.timed_out:
        raise Unjudgeable(f"copying the artifacts {mishap(finished)}")
    return finished.stdout
