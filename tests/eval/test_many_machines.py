import contextlib
import json
import os
import signal
import subprocess

import pytest

from tests.support.processes import is_running, lines_of, start_comet, wait_for
from tests.support.repos import GREETING_TASK, WORKING


def test_two_evals_in_one_repository_pay_for_each_trial_once(repo, calls, tmp_path):
    go = tmp_path / "go"
    repo.skill(step=f"echo >> {calls}; until [ -e {go} ]; do sleep 0.02; done; {WORKING}")
    repo.commit()
    with start_comet(repo, "eval", "--json") as first:
        wait_for(lambda: lines_of(calls), "the first eval's trials")
        with start_comet(repo, "eval", "--json") as second:
            assert any("another eval is running" in line for line in second.stderr)
            go.touch()
            results = [json.loads(run.communicate()[0]) for run in (first, second)]
    assert sum(result["ran"] for result in results) == 6
    assert [result["skills"][0]["status"] for result in results] == ["passed", "passed"]
    assert len(lines_of(calls)) == 3


def test_shards_in_separate_clones_add_up(repo, tmp_path):
    repo.write("skills/greet/evals/again/task.yaml", {**GREETING_TASK, "prompt": "Greet again."})
    repo.commit()
    remote = repo.add_remote()
    repo.push("origin", "main")

    def skill_cells(*options):
        cells = repo.comet("eval", "--plan", "--shard", "1/3", "--json", *options).json["plan"]
        return [each["cell"] for each in cells["cells"] if each["treatment"] == "skill"]

    assert skill_cells() == skill_cells("--no-control") != []
    ran = []
    for number in (1, 2, 3):
        clone = remote.clone(tmp_path / f"shard{number}", "--depth", "1")
        shard = clone.comet("eval", "--shard", f"{number}/3", "--json").json
        ran.append(shard["ran"])
        clone.run("sh", "-c", shard["next"])
    assert sorted(ran) == [3, 3, 6]
    assert "evidence sync` fetches" in repo.comet("status").text
    assert "6/6 trials, +100 points" in repo.comet("gate").stdout
    assert "expected I/N" in repo.comet("eval", "--shard", "4/3", code=2).stderr


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two worker processes on loopback. Only the workers have the token."""
    address_file = tmp_path / "scheduler.json"
    loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            process = subprocess.Popen(
                ["dask", *arguments, *loopback, "--scheduler-file", address_file],
                cwd=tmp_path,
                env={**os.environ, "SERVICE_TOKEN": "the-workers-own"},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        workers = [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        wait_for(lambda: address_file.exists() and "}" in address_file.read_text(), "a scheduler")
        yield json.loads(address_file.read_text())["address"], workers


def ancestors(pid):
    while pid > 1:
        yield pid
        pid = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(pid)]))


def test_killing_a_dask_worker_loses_nothing_and_counts_nothing_twice(
    repo, cluster, calls, tmp_path
):
    address, workers = cluster
    stuck = tmp_path / "stuck"
    hang = f"mkdir {stuck} && echo $$ > {stuck}/pid && exec sleep 600"
    step = f"echo $SERVICE_TOKEN >> {calls}; [ $(wc -l < {calls}) -ge 3 ] && {hang}; {WORKING}"
    repo.skill(step=step)
    repo.configure(
        agent={"kind": "command", "command": ["sh", "agent.sh"], "env": ["SERVICE_TOKEN"]}
    )
    repo.commit()
    repo.env["SERVICE_TOKEN"] = "the-authors-own"

    with start_comet(repo, "eval", "--scheduler", address, "--trials", "5", "--json") as run:
        wait_for(lambda: (stuck / "pid").exists() and lines_of(stuck / "pid"), "a stuck agent")
        agent = int(lines_of(stuck / "pid")[0])
        victim = next(worker for worker in workers if worker.pid in ancestors(agent))
        victim.send_signal(signal.SIGKILL)
        result = json.loads(run.communicate()[0])

    metrics = result["skills"][0]["metrics"]
    assert (metrics["skill"]["passed"], metrics["skill"]["trials"]) == (5, 5)
    assert metrics["control"]["trials"] == 5
    assert lines_of(calls) == ["the-workers-own"] * 6
    wait_for(lambda: not is_running(agent), "the killed worker's agent to end")
