"""What a trial's sandbox costs: `python -m benchmarks.sandbox_overhead`, as root, in the checkout.

Each figure is what one more trivial trial adds to `git comet eval`, ledger included. Docker is the
tests' private engine, measured in turns with a bare `docker run`.
"""

import os
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.conftest import GIT_CONFIG
from tests.support.docker_engine import private_engine
from tests.support.programs import SEALED_PATH
from tests.support.repos import GREETING_TASK, Repo

ROUNDS = 5
TRIALS = 10
RUN_CHECK = {**GREETING_TASK, "checks": [{"run": "grep -q hello greeting.txt"}]}


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def one_docker_run(image):
    argv = ["docker", "run", "--rm", "--network", "none", image, "true"]
    return timed(lambda: [subprocess.run(argv, check=True) for _ in range(TRIALS)]) / TRIALS


def one_trial(folder, sandbox, task):
    repo = Repo.create(Path(tempfile.mkdtemp(dir=folder), "repo"))
    repo.configure(sandbox=sandbox, gate={"min_trials": 1})
    repo.skill(task=task)
    repo.commit()
    top_up_to = partial(repo.comet, "eval", "--jobs", "1", "--no-control", "--trials")
    start_and_one = timed(partial(top_up_to, 1))
    return (timed(partial(top_up_to, TRIALS + 2)) - start_and_one) / TRIALS


def main():
    with private_engine() as engine, tempfile.TemporaryDirectory() as home:
        Path(home, ".gitconfig").write_text(GIT_CONFIG)
        os.environ.clear()
        os.environ.update(HOME=home, PATH=SEALED_PATH, DOCKER_HOST=engine.url)
        docker = {**engine.sandbox, "network": "none"}
        works = {
            "docker run": partial(one_docker_run, engine.image),
            "docker trial, a file check": partial(one_trial, home, docker, GREETING_TASK),
            "docker trial, a run check": partial(one_trial, home, docker, RUN_CHECK),
            "local trial, a run check": partial(one_trial, home, {"kind": "local"}, RUN_CHECK),
        }
        rounds = [[work() for work in works.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for name, seconds in zip(works, medians, strict=True):
        print(f"{name:30}{seconds * 1000:7.0f} ms{seconds / medians[0]:7.2f} x")


if __name__ == "__main__":
    main()
