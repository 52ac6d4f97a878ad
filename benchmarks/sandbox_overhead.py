"""What a sandbox costs: `python -m benchmarks.sandbox_overhead`, as root, from the checkout.

Docker is measured on the tests' private engine, in turns with a bare `docker run`.
"""

import os
import statistics
import subprocess
import time
from functools import partial

from comet_git.model.sandbox import SandboxConfig, SandboxKind
from comet_git.sandbox.base import Needs, Process
from comet_git.sandbox.hosts import sandbox_host
from tests.support.docker_engine import private_engine
from tests.support.sandboxes import BLOBS

ROUNDS = 15


def use(host, processes):
    with host.open(Needs(), BLOBS) as sandbox:
        for _ in range(processes):
            assert sandbox.run(Process(("true",), 60)).exit_code == 0


def medians(works):
    seconds = {name: [] for name in works}
    for _ in range(ROUNDS):
        for name, work in works.items():
            started = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(values) for name, values in seconds.items()}


def main():
    with private_engine() as engine:
        os.environ["DOCKER_HOST"] = engine.url
        local = sandbox_host(SandboxConfig(SandboxKind.LOCAL), None)
        docker = sandbox_host(SandboxConfig(SandboxKind.DOCKER, engine.image, "none"), None)
        bare = ["docker", "run", "--rm", "--network", "none", engine.image, "true"]
        results = medians(
            {
                "docker run": partial(subprocess.run, bare, check=True),
                "docker sandbox, one process": partial(use, docker, 1),
                "docker sandbox, two processes": partial(use, docker, 2),
                "local sandbox, one process": partial(use, local, 1),
            }
        )
    for name, seconds in results.items():
        print(f"{name:32}{seconds * 1000:7.0f} ms{seconds / results['docker run']:7.2f} x")


if __name__ == "__main__":
    main()
