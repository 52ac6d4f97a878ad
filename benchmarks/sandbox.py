"""What one more trivial trial adds to `eval`, ledger included, beside a bare `docker run`."""

import os
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import Seconds, medians, show, timed
from tests.support.docker_engine import private_engine
from tests.support.repos import GREETING_TASK, Repo

ROUNDS, TRIALS = 5, 10
RUN_CHECK = {**GREETING_TASK, "checks": [{"run": "grep -q hello greeting.txt"}]}


def one_docker_run(folder: Path, image: str) -> Seconds:
    argv = ["docker", "run", "--rm", "--network", "none", image, "true"]
    runs = [timed(folder, *argv) for _ in range(TRIALS)]
    return Seconds(*(sum(each) / TRIALS for each in zip(*runs, strict=True)))


def one_trial(folder: Path, sandbox: object, task: object) -> Seconds:
    repo = Repo.create(Path(tempfile.mkdtemp(dir=folder), "repo"))
    repo.configure(sandbox=sandbox, gate={"min_trials": 1})
    repo.skill(task=task)
    repo.commit()
    top_up_to = partial(
        timed, repo.path, "git", "comet", "eval", "--jobs=1", "--no-control", "--trials"
    )
    top_up_to(1)
    pairs = zip(top_up_to(2), top_up_to(TRIALS + 3), strict=True)
    return Seconds(*((many - one) / TRIALS for one, many in pairs))


def main(folder: Path) -> None:
    with private_engine() as engine:
        os.environ["DOCKER_HOST"] = engine.url
        docker = {**engine.sandbox, "network": "none"}
        contenders = {
            "docker run": partial(one_docker_run, folder, engine.image),
            "docker trial, a file check": partial(one_trial, folder, docker, GREETING_TASK),
            "docker trial, a run check": partial(one_trial, folder, docker, RUN_CHECK),
            "local trial, a run check": partial(one_trial, folder, {"kind": "local"}, RUN_CHECK),
        }
        show(medians(contenders, ROUNDS), "docker run")
