"""What a trial left is kept, and graded again when only the checks change."""

import pytest

from tests.support.docker_engine import BASE_IMAGE
from tests.support.ledgers import predicates
from tests.support.pushes import edit_skill, evaluate, failing_at
from tests.support.repos import GREETING_TASK, WORKING

pytestmark = pytest.mark.slow

TASK = "skills/greet/evals/hello/task.yaml"
TYPO = [{"file": "greeting.txt", "contains": "helo"}]
RIGHT = GREETING_TASK["checks"]


def with_checks(repo, checks, **more):
    repo.write(TASK, {**GREETING_TASK, "checks": checks, **more})
    repo.commit()


def counts(repo, *options, code=0):
    said = evaluate(repo, "--regrade", "--json", *options, code=code)
    return said.json["regraded"], said.json["ran"], said.stderr


@pytest.mark.parametrize("typo", [TYPO, [{"run": "grepp hello greeting.txt"}]])
def test_a_typo_in_a_check_costs_no_trial_again(repo, calls, typo):
    edit_skill(repo, "counted", step=f"echo >> {calls}; {WORKING}")
    with_checks(repo, typo)
    repo.comet("eval", "--jobs", "6", code=None)
    old, paid = {each["id"] for each in predicates(repo, "trial").values()}, calls.read_text()
    with_checks(repo, RIGHT)
    assert ("--regrade" in repo.comet("status").text) == (typo == TYPO)
    assert repo.comet("eval", "--regrade", "--json").json["regraded"] == len(old) == 6
    new = [each for each in predicates(repo, "trial").values() if each["id"] not in old]
    assert {each["regraded_from"] for each in new} == old
    assert (repo.statuses(), calls.read_text()) == ({"skills/greet": "passed"}, paid)
    assert counts(repo)[:2] == (0, 0)
    assert "all branches: 6 trials" in repo.comet("audit").text


def test_failures_come_along_and_no_run_of_the_agent_counts_twice(repo, calls):
    edit_skill(repo, "flaky", step=failing_at(calls, 2))
    with_checks(repo, TYPO)
    evaluate(repo, "--jobs", "1", code=1)
    for checks in (RIGHT, [{"file": "greeting.txt"}]):
        with_checks(repo, checks)
        assert counts(repo, code=1)[:2] == (3, 0)
        assert "2/3 trials passed" in repo.comet("status").text
    with_checks(repo, TYPO)
    assert counts(repo, code=1)[:2] == (0, 0)
    with_checks(repo, RIGHT)
    repo.write("skills/greet/evals/twin/task.yaml", {**GREETING_TASK, "checks": [{"run": "true"}]})
    repo.commit()
    assert counts(repo, code=None)[:2] == (0, 3)


def test_with_one_trial_missing_none_is_taken(repo, calls):
    edit_skill(repo, "flaky", step=failing_at(calls, 2))
    with_checks(repo, TYPO)
    evaluate(repo, "--jobs", "1", code=1)
    failed = sorted(predicates(repo, "trial").values(), key=lambda each: each["created"])[1]
    (repo.path / f".git/comet/trial-files/{failed['files']}.zip").unlink()
    with_checks(repo, RIGHT)
    regraded, ran, said = counts(repo)
    assert (regraded, ran) == (0, 3) and "of 3 earlier trials, all or none count" in said


@pytest.mark.parametrize(
    ("step", "edit", "reason"),
    [
        ("true", {"prompt": "Greet me."}, "more than its checks changed"),
        ("head -c 9000 /dev/urandom > big", {}, "over eval.keep_mb"),
        ("mkfifo pipe", {}, "pipe, which cannot be kept"),
        ("pwd > where", {}, "name the folder that they were made in"),
        ("true", {"checks": [{"run": 'test -d "$TMPDIR"'}]}, "outside the workspace"),
    ],
)
def test_what_cannot_be_regraded_soundly_is_run(repo, step, edit, reason):
    repo.configure(eval={"trials": 1, "keep_mb": 0.005}, gate={"min_trials": 1})
    edit_skill(repo, "odd", step=f"{step}; {WORKING}")
    evaluate(repo)
    with_checks(repo, **{"checks": [{"run": "true"}], **edit})
    regraded, ran, said = counts(repo)
    assert (regraded, ran) == (0, 1) and reason in said


@pytest.mark.parametrize("sandbox", ["local", pytest.param("docker", marks=pytest.mark.docker)])
def test_the_workspace_comes_back_as_the_agent_left_it(repo, request, sandbox):
    if sandbox == "docker":
        request.getfixturevalue("docker_engine")
        repo.configure(sandbox={"kind": "docker", "image": BASE_IMAGE, "network": "none"})
    for name in ("same", "edited", "gone/inner", "swap"):
        repo.write(f"skills/greet/evals/hello/workspace/{name}", "start\n")
    steps = "echo new > edited; rm -r gone swap; mkdir empty swap; touch swap/in; ln -s same link"
    steps += "; touch -d 2001-01-01 zzz"
    edit_skill(repo, "busy", step=f"{steps}; chmod 600 made; echo : > run; chmod +x run")
    setup = {"setup": "echo $$ > made"}
    with_checks(repo, TYPO, **setup)
    evaluate(repo, "--trials", "1", code=1)
    shape = "test -d empty -a -L link -a ! -e gone -a -f swap/in && ./run"
    shape += " && stat -c %a made | grep -x 600 && test zzz -ot same"
    checks = [
        {"run": shape},
        {"file": "same", "unchanged": True},
        {"file": "made", "unchanged": True},
    ]
    checks += [{"file": "edited", "changed": True}, {"output": {"contains": "Done"}}]
    with_checks(repo, checks, **setup)
    assert "1/1 pass, with no agent run" in counts(repo, "--trials", "1", code=1)[2]


def test_pruning_keeps_the_last_version_and_changes_no_verdict(repo):
    evaluate(repo)
    edit_skill(repo, "second", step=f"touch other; {WORKING}")
    evaluate(repo)
    assert repo.comet("evidence", "prune", "--json").json["removed"] == 3
    with_checks(repo, [{"file": "other"}])
    assert counts(repo)[:2] == (3, 0)
    assert repo.comet("evidence", "prune", "--all", "--json").json["removed"] == 3
    assert repo.statuses() == {"skills/greet": "passed"}


def test_the_oldest_files_go_past_the_total_limit(repo):
    repo.configure(eval={"keep_total_mb": 0})
    for mark in "ab":
        edit_skill(repo, mark, step=f"touch {mark}; {WORKING}")
        evaluate(repo)
    assert len(list(repo.path.glob(".git/comet/trial-files/*"))) == 3


def test_a_preview_is_regraded_only_into_another_preview(repo):
    repo.write(TASK, {**GREETING_TASK, "checks": TYPO})
    evaluate(repo, "--worktree", code=1)
    repo.write(TASK, GREETING_TASK)
    assert counts(repo, "--worktree")[:2] == (3, 0)
    assert repo.git("for-each-ref", "refs/comet") == ""
    assert counts(repo)[:2] == (0, 3)
