"""`eval --scheduler`, through a real scheduler and real workers on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from docker.errors import APIError

from tests.support.processes import is_running, lines_of, start_comet, wait_for
from tests.support.repos import WORKING

pytestmark = pytest.mark.slow

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
ONE_RETRY = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}

IMPATIENT_COMET = """
from comet_git.cli.main import main
from comet_git.evaluation import cluster
cluster.CONNECT_SECONDS = cluster.WAIT_FOR_WORKER_SECONDS = 2
main()
"""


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

    def add_worker(self, threads=1):
        self._workers.append(self._start("worker", "--nthreads", str(threads), "--no-nanny"))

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
            env={**os.environ, **ONE_RETRY, "SERVICE_TOKEN": "the-workers-own"},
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


@pytest.fixture
def agent(repo, calls):
    """The Skill's agents never end. Waits for the one of this number, and gives its pid."""
    repo.skill(step=f"echo $$ >> {calls}; exec sleep 600")
    repo.commit()
    return lambda number: int(wait_for(lambda: lines_of(calls)[number - 1 :], "an agent")[0])


def wait_for_end(agent):
    wait_for(lambda: not is_running(agent), "the agent to end")


def test_agents_end_with_their_eval_and_the_worker_serves_the_next(repo, cluster, agent):
    cluster.add_worker()
    for number, ending in enumerate((signal.SIGKILL, signal.SIGINT), 1):
        with cluster.eval(repo, "--no-control") as run:
            running = agent(number)
            run.send_signal(ending)
            wait_for_end(running)
            assert run.wait() == (130 if ending is signal.SIGINT else -ending)


@pytest.mark.docker
def test_containers_end_with_their_eval_and_the_worker_serves_the_next(
    repo, cluster, docker_engine
):
    def sleeping():
        with contextlib.suppress(APIError):  # A container may be starting or ending.
            tables = [docker_engine.client.api.top(each) for each in docker_engine.containers()]
            return "sleep 600" in str(tables)

    cluster.add_worker()
    repo.configure(sandbox=docker_engine.sandbox)
    repo.skill(step="exec sleep 600")
    repo.commit()
    with cluster.eval(repo, "--no-control") as run:
        wait_for(sleeping, "an agent")
        run.kill()
        wait_for(lambda: not docker_engine.containers(), "its container to go")
    repo.skill(step=WORKING)
    repo.commit()
    assert "3/3 trials" in repo.comet("eval", "--scheduler", cluster.address, "--no-control").text


def test_a_worker_that_is_told_to_stop_ends_its_agent_and_the_trial_moves(repo, cluster, agent):
    cluster.add_worker()
    cluster.add_worker()
    with cluster.eval(repo, "--no-control", "--max-trials", "1"):
        first = agent(1)
        cluster.worker_of(first).terminate()
        assert is_running(agent(2))
        wait_for_end(first)


def test_a_lost_scheduler_is_named_and_the_agents_end(repo, cluster, agent):
    cluster.add_worker()
    with cluster.eval(repo, "--no-control", "--json") as run:
        running = agent(1)
        cluster.scheduler.kill()
        stdout, stderr = run.communicate()
    result = json.loads(stdout)
    assert (run.returncode, result["error"]["code"]) == (3, "cluster_failed")
    assert f"lost the scheduler at {cluster.address}" in result["error"]["message"]
    assert "distributed" not in stderr
    wait_for_end(running)


def test_eval_waits_aloud_for_a_first_worker_and_for_one_to_replace_the_last(repo, cluster, agent):
    with cluster.eval(repo, "--no-control") as run:
        for number in (2, 4):
            assert any("for a worker to join" in line for line in run.stderr)
            # No agent ends, so the second one shows that both threads are used.
            cluster.add_worker(threads=2)
            cluster.worker_of(agent(number)).kill()


def test_eval_gives_up_without_a_worker_and_its_next_command_resumes(repo, cluster):
    impatient = (sys.executable, "-c", IMPATIENT_COMET)
    refusal = repo.run(*impatient, "eval", "--scheduler", cluster.address, "--json", code=3)
    assert refusal.json["error"]["code"] == "no_cluster"
    assert "has had no worker" in refusal.json["error"]["message"]
    cluster.add_worker()
    assert "3/3 trials" in repo.run("sh", "-c", refusal.json["next"]).text


def test_a_further_eval_is_offered_on_the_cluster(repo, cluster):
    cluster.add_worker()
    short = repo.comet("eval", "--scheduler", cluster.address, "--trials", "1", code=1)
    assert short.next == f"git comet eval greet --scheduler {cluster.address}"
    assert "3/3 trials" in repo.follow(short).text


def test_eval_says_that_it_shares_the_cluster(repo, cluster, agent):
    cluster.add_worker()
    with cluster.eval(repo, "--no-control"):
        agent(1)
        with cluster.eval(repo, "--treatment", "control") as queued:
            assert any("has other work too" in line for line in queued.stderr)


def test_a_trial_that_workers_keep_dying_with_is_named(repo, cluster, agent):
    with cluster.eval(repo, "--no-control", "--max-trials", "1") as run:
        for number in (1, 2):
            cluster.add_worker()
            cluster.worker_of(agent(number)).kill()
        stdout, stderr = run.communicate()
    assert run.returncode == 3
    assert "2 workers died while given a trial of skills/greet" in stdout + stderr
    assert "other work" not in stderr


def test_an_address_without_a_scheduler_is_refused(repo):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        arguments = ("eval", "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
        refusal = repo.run(sys.executable, "-c", IMPATIENT_COMET, *arguments, code=3)
    assert "no scheduler answers" in refusal.text
    assert refusal.next == f"git comet {' '.join(arguments)}"


@pytest.mark.parametrize("address", ["tpc://127.0.0.1:1", "tcp://127.0.0.1:port"])
def test_a_malformed_address_is_bad_input(repo, address):
    refusal = repo.comet("eval", "--scheduler", address, code=2)
    assert "not a scheduler's address" in refusal.text
    assert "--scheduler" in repo.follow(refusal).stdout
