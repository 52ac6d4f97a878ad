"""A trial that `eval` began and never ended is recorded, however `eval` was stopped."""

import signal

import pytest

from tests.support.processes import lines_of, start_comet, wait_for
from tests.support.pushes import edit_skill, evaluate, refused_everywhere
from tests.support.repos import GREETING_TASK, WORKING

pytestmark = pytest.mark.slow


def stuck_at(counter, *calls):
    counter.touch()
    which = "|".join(map(str, calls))
    return f"echo >> {counter}; case $(wc -l < {counter}) in {which}) sleep 300;; esac; {WORKING}"


def stop_at(repo, counter, call, number, *options):
    process = start_comet(repo, "eval", "--no-control", *options)
    wait_for(lambda: len(lines_of(counter)) >= call, "the stuck trial")
    process.send_signal(number)
    process.communicate(timeout=60)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_time_limit_cannot_drop_a_slow_failure(governed, tmp_path, number):
    repo, counter = governed(confidence={}), tmp_path / "calls"
    edit_skill(repo, "slow", step=stuck_at(counter, 5))
    stop_at(repo, counter, 5, number, "--jobs", "1")
    evaluate(repo, "--trials", "8", code=1)
    assert "1 trial cut off, and counted against it" in refused_everywhere(repo).text
    assert evaluate(repo, "--json").json["ran"] == 3
    assert "11/11 trials" in repo.push().text


def test_a_regrade_takes_it_along(governed, tmp_path):
    repo, counter = governed(confidence={}), tmp_path / "calls"
    edit_skill(repo, "slow", step=stuck_at(counter, 3))
    stop_at(repo, counter, 3, signal.SIGKILL, "--jobs", "1")
    repo.write(
        "skills/greet/evals/hello/task.yaml",
        {**GREETING_TASK, "checks": [{"file": "greeting.txt"}]},
    )
    repo.commit()
    said = evaluate(repo, "--regrade").text
    assert "2/2 pass, with no agent run" in said and "1 trial cut off" in said


def test_a_trial_that_is_still_running_is_not_cut_off(governed, tmp_path):
    repo, counter = governed(confidence={}), tmp_path / "calls"
    edit_skill(repo, "slow", step=stuck_at(counter, 1))
    process = start_comet(repo, "eval", "--no-control", "--jobs", "1")
    wait_for(lambda: lines_of(counter), "the stuck trial")
    assert "cut off" not in repo.comet("status").text
    process.terminate()
    process.communicate(timeout=60)
    assert "1 trial cut off" in repo.comet("status").text
