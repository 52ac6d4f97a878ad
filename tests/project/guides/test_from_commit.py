"""Tasks that start from the repository's own history."""

import json
import pickle

import pytest
import yaml

from comet_git.git.repository import Repository
from comet_git.project.project import Projects
from comet_git.setup.toolchains import test_command as command_for
from tests.support.guides import GUIDED_AGENT, MEND, TEST
from tests.support.pushes import listed
from tests.support.repos import local_sandbox

pytestmark = pytest.mark.slow

TASK = ".comet-git/tasks/agents/fix-sums-issue-7"


def init(repo, *options):
    repo.write("agent.sh", GUIDED_AGENT)
    repo.commit("Add the agent")
    return repo.comet(
        "init", "--command", "sh agent.sh", "--guides", "--no-adopt", "--no-checks", *options
    )


def test_from_init_to_an_accepted_push_by_next_lines_alone(project):
    project.write("Makefile", "test:\n\tpython3 -m unittest tests/test_calc.py\n")
    project.add_remote()
    project.push()
    project.follow(init(project))
    refusals = []
    while (step := project.push(code=None)).code and len(refusals) < 3:
        refusals.append((listed(step), step.next.split()[2]))
        while "next: " in step.text and not step.next.startswith("git push"):
            step = project.follow(step)
    assert refusals == [({"agents": "missing"}, "task"), ({"agents": "missing"}, "eval")]
    [guide] = project.comet("status", "--json").json["skills"]
    assert (guide["path"], guide["kind"], guide["status"]) == ("agents", "guide", "passed")


def test_a_fix_becomes_a_sound_task_that_gives_nothing_away(project, tmp_path):
    fix = project.head
    project.follow(init(project))
    made = project.comet("task", "new", "agents", "--from-commit", "HEAD~2", cwd="tests")
    task = yaml.safe_load((project.path / TASK / "task.yaml").read_text())
    assert task["commit"] == project.git("rev-parse", f"{fix}^")
    assert task["prompt"].endswith("Fix sums: issue #7\n\nThey came out too small.\n")
    checked = project.follow(made, cwd="tests")
    assert "sound" in checked.text
    project.follow(checked, cwd="tests")
    look = "git log --all --format=%s; git ls-files; git status --short; cat AGENTS.md tests/*.py"
    project.write("agent.sh", f"({look}) > {tmp_path}/seen-$(ls AGENTS.md) 2>&1\n{GUIDED_AGENT}")
    project.configure(sandbox=local_sandbox())
    project.commit()
    [guide] = project.comet("eval", "--jobs", "1", "--json").json["skills"]
    assert [guide["metrics"][arm]["pass_rate"] for arm in ("skill", "control")] == [1, 0]
    with_guide, control = ((tmp_path / f"seen-{name}").read_text() for name in ("AGENTS.md", ""))
    assert control.startswith("Start\ncalc.py\ntests/test_calc.py\ncat: AGENTS.md: No such file")
    assert MEND in with_guide
    for seen in (with_guide, control):
        assert "add(1, 0)" in seen
        assert "add(1, 2)" not in seen
        assert "An old guide" not in seen


def test_a_commit_that_proves_nothing_is_passed_over_for_one_that_does(project):
    project.write("calc.py", "def add(a, b):\n    return b + a\n")
    project.write("tests/test_more.py", TEST.format("2, 2", 4))
    project.commit("Tidy up")
    init(project)
    assert project.comet("task", "new", "agents", "--json").json["folders"] == [TASK]
    again = project.comet("task", "new", "agents").text
    assert "was trivial" in again
    made = sorted(each.name for each in (project.path / TASK).parent.iterdir())
    assert made == ["fix-sums-issue-7", "typical-request"]


def test_a_skills_task_lacks_the_skill_and_handles_odd_files(repo):
    repo.skill(".claude/skills/helper", task=None)
    repo.write("data [1].bin", b"\xff\x00old")
    repo.write("tests/old_test.sh", "exit 1\n")
    repo.commit()
    repo.write("data [1].bin", b"\xff\x00new")
    repo.write("dos.txt", b"caf\xe9\r\nno end")
    repo.git("rm", "-q", "tests/old_test.sh")
    repo.write(
        "tests/test_data.sh", "grep -aq new data* && grep -aq caf dos.txt && ! ls tests/old*"
    )
    repo.skill(step="an edit that is no part of the fix")
    repo.commit("Renew the data")
    repo.git("config", "core.autocrlf", "input")
    repo.write(".git/info/exclude", "test_*\n")
    made = repo.comet("task", "new", "greet", "renew", "--from-commit", "HEAD")
    repo.follow(repo.follow(made))
    git = Repository(repo.path)
    [task] = (
        each
        for each in Projects(git).at(repo.head).inputs("skills/greet").tasks
        if each.id == "renew"
    )
    shipped = pickle.loads(pickle.dumps(task.workspace))
    git.close()
    assert sorted(shipped) == ["agent.sh", "data [1].bin", "tests/old_test.sh"]


def test_a_shallow_clone_is_judged_without_the_commit_and_told_what_a_trial_lacks(
    project, tmp_path
):
    project.follow(init(project))
    project.comet("task", "new", "fix", "--from-commit", "HEAD~2")
    project.commit()
    clone = project.clone(tmp_path / "shallow", "--depth=1")
    assert clone.statuses() == {"agents": "missing"}
    lacking = clone.follow(clone.comet("eval", code=3), code=2)
    assert "this clone has no such commit" in lacking.text
    clone.follow(lacking)
    clone.comet("task", "check", "--tries", "1")


def test_a_commit_that_cannot_give_a_task_is_refused_with_the_reason(project):
    project.write("tests/test_more.py", TEST.format("2, 2", 4))
    only_tests = project.commit()
    init(project)
    root = project.git("rev-list", "--max-parents=0", "HEAD")
    for commit, said in (
        (root, "no parent"),
        (only_tests, "nothing but tests"),
        ("HEAD", "Give --run"),
    ):
        assert said in project.comet("task", "new", "agents", "--from-commit", commit, code=2).text
    assert not (project.path / ".comet-git/tasks").exists()
    made = project.comet(
        "task", "new", "agents", "--from-commit", "HEAD", "--run", "test -f agent.sh"
    )
    assert "sound" in project.follow(made).text
    project.write(".comet-git/tasks/agents/moving/task.yaml", {"prompt": "Go", "commit": "main"})
    assert "full id of a commit" in project.comet("status", "--worktree", code=2).text


JEST = json.dumps({"scripts": {"test": "jest --ci"}, "devDependencies": {"jest": "1"}})
PYTHON = "PYTHONPATH=src:. python3"


@pytest.mark.parametrize(
    ("files", "run", "setup"),
    [
        ({"tests/test_a.py": "def test_a(): ..."}, f"{PYTHON} -m pytest -q tests/test_a.py", None),
        ({"test_a.py": "import unittest"}, f"{PYTHON} -m unittest test_a.py", None),
        ({"test_a.py": "assert 1"}, f"{PYTHON} test_a.py", None),
        ({"tests/check.sh": "#!/bin/bash\n"}, "bash tests/check.sh", None),
        ({"pkg/a_test.go": ""}, "go test ./pkg", None),
        ({"test/a.js": ""}, "node --test test/a.js", None),
        (
            {"a.test.ts": "", "package.json": JEST, "package-lock.json": ""},
            "npm test -- a.test.ts",
            "npm ci",
        ),
        ({"tests/a.rs": "", "Cargo.toml": ""}, "cargo test", None),
        ({"tests/a.txt": "", "Makefile": "test:\n"}, "make test", None),
    ],
)
def test_the_tests_are_run_as_the_project_runs_them(files, run, setup):
    assert command_for([next(iter(files))], files.get) == (run, setup)


@pytest.mark.docker
def test_a_task_from_a_commit_runs_in_docker(project, docker_engine):
    init(project)
    project.write("agent.sh", f"git status --short && git log -1 || exit\n{GUIDED_AGENT}")
    project.configure(sandbox=docker_engine.sandbox, gate={"min_trials": 1})
    project.comet("task", "new", "agents")
    project.commit()
    [guide] = project.comet("eval", "--trials", "1", "--json").json["skills"]
    assert [guide["metrics"][arm]["pass_rate"] for arm in ("skill", "control")] == [1, 0]
