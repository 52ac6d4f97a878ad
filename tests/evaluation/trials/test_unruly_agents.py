"""Agents that hang, fork or flood their output, through `git comet eval`."""

import os
import sys

import pytest

from tests.support.sandboxes import ESCAPE, is_locked
from tests.support.trials import recorded_trials, scenario

pytestmark = pytest.mark.slow

PEAK_KILOBYTES = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak // 1024 if sys.platform == "darwin" else peak)
"""
ONE_TRIAL = ("eval", "--trials", "1", "--no-control")


@pytest.fixture(autouse=True)
def one_trial_decides(repo):
    repo.configure(gate={"min_trials": 1})


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux finds a child that left its group")
def test_one_that_forks_and_hangs_fails_and_leaves_nothing_running(repo, tmp_path):
    scenario(repo, f"invoke greet; cd {tmp_path}\n{ESCAPE}trap '' TERM; sleep 120", timeout=3)
    repo.comet(*ONE_TRIAL, code=1)
    (trial,) = recorded_trials(repo)
    assert (trial.outcome, trial.ending) == ("failed", "timed_out")
    assert not is_locked(tmp_path / "held")
    assert os.listdir(os.environ["TMPDIR"]) == []


def test_one_that_prints_a_gigabyte_is_judged_in_flat_memory(repo):
    def peak(lines):
        flood = f"yes $(printf '%09999d' 0) | head -n {lines}"
        scenario(repo, f"{flood}; {flood} >&2; invoke greet; echo hello > greeting.txt")
        measured = repo.run(sys.executable, "-c", PEAK_KILOBYTES, "git-comet", *ONE_TRIAL)
        return int(measured.stdout)

    assert peak(100_000) < peak(1) + 50_000
