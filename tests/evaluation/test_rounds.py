"""`gate.confidence`, through `eval` and real pushes."""

import json
import os
import pty
import subprocess

import pytest

from tests.support.pushes import (
    allowed_everywhere,
    edit_skill,
    evaluate,
    failing_at,
    refused,
    refused_everywhere,
)
from tests.support.repos import BROKEN, GREETING_TASK, WORKING

pytestmark = pytest.mark.slow


def add_tasks(repo, *names, skill="skills/greet"):
    for name in names:
        repo.write(f"{skill}/evals/{name}/task.yaml", {**GREETING_TASK, "prompt": f"Greet {name}."})


@pytest.fixture
def sure(governed):
    repo = governed(confidence={})
    add_tasks(repo, "b", "c")
    return repo


def ran(repo, *arguments, code=0):
    return evaluate(repo, "--json", *arguments, code=code).json["ran"]


def standing(repo):
    (skill,) = repo.comet("status", "--json").json["skills"]
    return skill["status"], skill["confidence"]["attempt"]


def test_a_flawless_skill_with_three_tasks_needs_nine_trials(sure):
    edit_skill(sure, "first")
    refusal = refused(sure)
    assert refusal.next == "git comet eval --for-push"
    said = sure.follow(refusal).stderr
    assert "9 trials to run" in said and said.count("/9] passed") == 9
    said = allowed_everywhere(sure).text
    assert "9/9 trials; works at least 66% of the time, and the bar is 60%" in said
    assert ran(sure) == 0


def test_one_command_runs_rounds_until_it_is_decided_and_no_further(sure, tmp_path):
    edit_skill(sure, "unlucky", step=failing_at(tmp_path / "calls", 1))
    assert ran(sure, "--jobs", "1") == 12
    edit_skill(sure, "broken", step=BROKEN)
    assert ran(sure, "--jobs", "8", code=1) == 6
    assert "works at most 48% of the time, and the bar is 60%" in refused_everywhere(sure).text
    assert ran(sure, code=1) == 0


def test_undecided_at_the_cap_is_refused_until_the_cap_is_raised(governed, tmp_path):
    repo = governed(confidence={"max_trials": 10})
    edit_skill(repo, "unlucky", step=failing_at(tmp_path / "calls", 8))
    assert ran(repo, "--jobs", "1", code=1) == 8
    refusal = refused(repo)
    assert "not shown to be good" in refusal.text
    repo.follow(refusal)
    repo.git("switch", "-q", "-c", "cap", "origin/main")
    repo.configure(gate={"confidence": {}})
    repo.commit()
    repo.push("origin", "cap:main")
    repo.git("switch", "-q", "main")
    repo.git("rebase", "-q", "cap")
    assert ran(repo) == 4


@pytest.mark.parametrize("place", ["skills/greet", "moved/greet", "skills/renamed"])
def test_failed_versions_raise_the_bar_wherever_the_skill_goes(sure, place):
    edit_skill(sure, "broken", step=BROKEN)
    evaluate(sure, code=1)
    sure.git("reset", "-q", "--hard", "origin/main")
    add_tasks(sure, "b", "c", skill=place)
    edit_skill(sure, "mended", place)
    assert "1 earlier version failed or went undecided (0/6" in evaluate(sure).text
    assert "at least 63% of the time, and the bar is 60% (risk of a false pass: 1.25%)" in (
        allowed_everywhere(sure).text
    )
    edit_skill(sure, "again", place)
    assert (ran(sure), standing(sure)) == (9, ("passed", 1))


def test_a_move_alone_does_not_lower_the_bar_for_trials_that_exist(sure):
    edit_skill(sure, "broken", step=BROKEN)
    evaluate(sure, code=1)
    edit_skill(sure, "mended")
    assert "cannot satisfy the gate" in evaluate(sure, "--trials", "3", code=1).stderr
    sure.git("mv", "skills", "moved")
    sure.commit()
    assert standing(sure) == ("incomplete", 2)
    refused_everywhere(sure)


def test_trials_are_said_to_be_in_vain_only_where_they_are(sure, tmp_path):
    tool = tmp_path / "tool"
    edit_skill(sure, "needs a tool", step=f"sh {tool}")
    assert ran(sure, "--for-push", code=1) == 6
    tool.write_text(WORKING)
    for trials, is_in_vain in ((11, True), (12, False)):
        said = evaluate(sure, "--trials", trials, code=int(is_in_vain))
        assert ("cannot satisfy the gate" in said.stderr) is is_in_vain


def test_a_later_failure_undoes_no_pass(sure):
    good = edit_skill(sure, "good")
    evaluate(sure)
    edit_skill(sure, "broken", step=BROKEN)
    evaluate(sure, code=1)
    sure.comet("gate", good)


def test_shards_caps_and_one_easy_task_reach_the_same_verdict(sure):
    edit_skill(sure, "first")
    assert ran(sure, "--task", "b", "--trials", "12") == 12
    assert standing(sure) == ("incomplete", 1)
    capped = evaluate(sure, "--max-trials", "1", code=1)
    assert "--max-trials 1 cannot satisfy the gate, which needs at least 6 trials" in capped.stderr
    assert sum(ran(sure, "--shard", f"{number}/2") for number in (1, 2)) == 5
    assert standing(sure) == ("passed", 1)


def test_a_broken_task_ends_the_rounds(sure):
    sure.write("skills/greet/evals/b/task.yaml", {**GREETING_TASK, "setup": "exit 1"})
    edit_skill(sure, "first")
    assert evaluate(sure, "--json", code=3).json["error"]["code"] == "trial_errors"


def test_for_push_runs_what_the_push_lacks_and_what_the_policy_reads(governed):
    repo = governed(skills={"skills/lift*": {"min_lift": 0.5}, "skills/sure": {"confidence": {}}})
    repo.configure(eval={"trials": 5})
    edit_skill(repo, "never evaluated", "skills/old")
    repo.push("--no-verify", "origin", "main")
    for name in ("plain", "lifted", "sure"):
        edit_skill(repo, "first", f"skills/{name}")
    cells = repo.comet("eval", "--for-push", "--plan", "--json").json["plan"]["cells"]
    assert [(cell["skill"], cell["treatment"], cell["due"]) for cell in cells] == [
        ("skills/lifted", "skill", 1),
        ("skills/lifted", "control", 1),
        ("skills/plain", "skill", 1),
        ("skills/sure", "skill", 8),
    ]
    repo.follow(refused(repo))
    repo.push()
    assert "No Skill needs evidence" in repo.comet("eval", "--for-push").text
    repo.git("tag", "v1")
    refusal = refused(repo, "origin", "v1")
    assert refusal.next == "git comet eval --for-push old"
    repo.follow(refusal)
    repo.push("origin", "v1")


def test_a_move_meets_the_bars_of_its_new_place_and_a_looser_one_needs_approval(governed):
    repo = governed(skills={"core": {"min_trials": 2}}, require_approval=["loosen_policy"])
    edit_skill(repo, "first")
    repo.follow(refused(repo))
    repo.push()
    repo.git("mv", "skills", "core")
    repo.commit()
    repo.follow(refused_everywhere(repo))
    repo.push()
    repo.git("mv", "core", "skills")
    repo.commit()
    refusal = refused(repo)
    assert "moves core/greet to skills/greet, where gate.skills asks less" in refusal.text
    repo.follow(refusal)
    repo.push()


def test_a_pattern_that_covers_no_skill_is_pointed_out(repo):
    repo.configure(gate={"skills": {"greet": {"min_trials": 9}}})
    repo.commit()
    assert "no effect; did you mean 'skills/greet'?" in repo.comet("status").text


def test_a_large_run_asks_on_a_terminal(repo):
    def on_terminal(answer, *options):
        ours, theirs = pty.openpty()
        os.write(ours, answer)
        argv = ["git", "comet", "eval", "--no-control", "--trials", "37", *options]
        done = subprocess.run(argv, cwd=repo.path, stdin=theirs, stderr=theirs, timeout=120)
        said = os.read(ours, 4096).decode()
        os.close(ours)
        os.close(theirs)
        return done.returncode, said

    code, said = on_terminal(b"n\n")
    assert code == 1 and "No earlier trial to estimate" in said
    assert repo.statuses() == {"skills/greet": "missing"}
    evaluate(repo, "--trials", "1", code=1)
    assert "going by 1 earlier trial" in evaluate(repo, "--trials", "38").stderr


@pytest.mark.parametrize("confidence", [{"bad": 0.95}, {"max_trials": 5}, {"risk": 5}])
def test_a_bad_setting_is_exit_2(repo, confidence):
    repo.configure(gate={"confidence": confidence})
    repo.commit()
    assert "gate.confidence" in repo.comet("status", code=2).text


def test_a_judged_share_recounts_stored_trials(repo):
    verdicts = [{"id": f"P{n}", "passed": n < 4, "evidence": "seen"} for n in range(1, 5)]
    repo.write("reply.json", json.dumps({"verdicts": verdicts}))
    repo.skill(step=WORKING, task={"prompt": "Greet.", "checks": [{"judge": c} for c in "abcd"]})
    judge = {"kind": "command", "command": ["sh", "-c", f"cat {repo.path}/reply.json"]}
    repo.configure(judge=judge, gate={"judged_tasks": True})
    repo.commit()
    evaluate(repo, code=1)
    repo.configure(gate={"judged_tasks": True, "judged_share": 0.75})
    repo.commit()
    assert ran(repo) == 0
    assert "must meet 75% of the assertions" in repo.comet("status").text
