"""`eval --scheduler`, through a real scheduler and real workers on loopback."""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from tests.support.processes import is_running, lines_of, start_comet, wait_for
from tests.support.repos import WORKING

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


class Cluster:
    """It starts with no worker. Only its processes have the token."""

    def __init__(self, folder, stack):
        self._file = folder / "scheduler.json"
        self._stack = stack
        self._workers = []
        self.scheduler = self._start("scheduler", "--port", "0")

    @property
    def address(self):
        wait_for(lambda: self._file.exists() and "}" in self._file.read_text(), "a scheduler")
        return json.loads(self._file.read_text())["address"]

    def add_worker(self, nanny="--no-nanny"):
        self._workers.append(self._start("worker", "--nthreads", "1", nanny))

    def worker_of(self, agent):
        return next(worker for worker in self._workers if worker.pid in ancestors(agent))

    @contextlib.contextmanager
    def eval(self, repo, *arguments):
        with start_comet(repo, "eval", "--scheduler", self.address, *arguments) as run:
            try:
                yield run
            finally:
                run.kill()

    def _start(self, *arguments):
        process = subprocess.Popen(
            ["dask", *arguments, *LOOPBACK, "--scheduler-file", self._file],
            cwd=self._file.parent,
            env={**os.environ, "SERVICE_TOKEN": "the-workers-own"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def cluster(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Cluster(tmp_path, stack)


def ancestors(pid):
    while pid > 1:
        yield pid
        pid = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(pid)]))


def test_killing_a_worker_loses_nothing_and_counts_nothing_twice(repo, cluster, calls, tmp_path):
    cluster.add_worker()
    cluster.add_worker()
    stuck = tmp_path / "stuck"
    hang = f"mkdir {stuck} && echo $$ > {stuck}/pid && exec sleep 600"
    step = f"echo $SERVICE_TOKEN >> {calls}; [ $(wc -l < {calls}) -ge 3 ] && {hang}; {WORKING}"
    repo.skill(step=step)
    repo.configure(
        agent={"kind": "command", "command": ["sh", "agent.sh"], "env": ["SERVICE_TOKEN"]}
    )
    repo.commit()
    repo.env["SERVICE_TOKEN"] = "the-authors-own"

    with cluster.eval(repo, "--trials", "5", "--json") as run:
        wait_for(lambda: (stuck / "pid").exists() and lines_of(stuck / "pid"), "a stuck agent")
        agent = int(lines_of(stuck / "pid")[0])
        cluster.worker_of(agent).kill()
        result = json.loads(run.communicate()[0])

    metrics = result["skills"][0]["metrics"]
    assert (metrics["skill"]["passed"], metrics["skill"]["trials"]) == (5, 5)
    assert metrics["control"]["trials"] == 5
    assert lines_of(calls) == ["the-workers-own"] * 6
    wait_for(lambda: not is_running(agent), "the killed worker's agent to end")
