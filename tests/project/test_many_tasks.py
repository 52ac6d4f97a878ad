"""The work of reading a Skill's tasks is in proportion to their number."""

import sys

from comet_git.git.repository import Repository
from comet_git.project.project import Projects
from tests.support.repos import GREETING_TASK


def lines_run(repo, tasks):
    """Count the lines of Python that reading the Skill takes, once its files have been parsed."""
    for n in range(tasks):
        repo.write(f"skills/greet/evals/t{n}/task.yaml", {**GREETING_TASK, "prompt": f"Greet {n}"})
    commit, git, count = repo.commit(), Repository(repo.path), [0]
    Projects(git).at(commit).inputs("skills/greet")

    def trace(*event):
        count[0] += 1
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        assert len(Projects(git).at(commit).inputs("skills/greet").tasks) == tasks + 1
    finally:
        sys.settrace(earlier)
        git.close()
    return count[0]


def test_four_times_the_tasks_take_four_times_the_steps(repo):
    few = lines_run(repo, 50)
    assert lines_run(repo, 200) < 4.2 * few
