"""No edit of the tasks or the rubric gets a failing Skill through."""

import shutil

import pytest

from tests.support.pushes import (
    edit_skill,
    evaluate,
    failing_at,
    refused,
    refused_everywhere,
    through_the_gate,
)
from tests.support.repos import WORKING

pytestmark = pytest.mark.slow

EVALS = "skills/greet/evals"
WAVE = {"prompt": "Wave.", "checks": [{"run": "sh $COMET_TESTS_DIR/check.sh"}]}


def test_copies_of_a_task_count_once(governed, tmp_path):
    repo = governed(min_trials=3)
    wave = f"[ ! -f hand ] || {{ {failing_at(tmp_path / 'calls', 2, 3)}; exit; }}; {WORKING}"
    repo.write(f"{EVALS}/wave/workspace/hand", "")
    repo.write(f"{EVALS}/wave/task.yaml", {"prompt": "Wave.", "checks": [{"file": "greeting.txt"}]})
    edit_skill(repo, "flaky", step=wave)
    evaluate(repo, "--jobs", "1", code=1)
    assert "4/6 trials" in refused(repo).text
    for name in ("a-copy", "the-copy"):
        shutil.copytree(repo.path / EVALS / "hello", repo.path / EVALS / name)
    repo.commit()
    assert "4/6 trials" in refused_everywhere(repo).text
    assert "/12" not in repo.comet("show").text


def gut_checks(repo):
    repo.write(f"{EVALS}/wave/task.yaml", {**WAVE, "checks": [{"file": "greeting.txt"}]})


def gut_tests(repo):
    repo.write(f"{EVALS}/wave/tests/check.sh", "true")


def make_advisory(repo):
    checks = [{**WAVE["checks"][0], "advisory": True}]
    repo.write(f"{EVALS}/wave/task.yaml", {**WAVE, "checks": checks})


def rename_and_remove(repo):
    repo.git("rm", "-r", f"{EVALS}/wave")
    repo.git("mv", "skills/greet", "skills/hello")
    repo.skill("skills/hello", f"{WORKING} # no waving")


@pytest.mark.parametrize("edit", [gut_checks, gut_tests, make_advisory, rename_and_remove])
def test_each_way_to_be_rid_of_a_failing_task_needs_the_approval(governed, edit):
    repo = governed(require_approval=["remove_failing_task"])
    repo.write(f"{EVALS}/wave/task.yaml", WAVE)
    repo.write(f"{EVALS}/wave/tests/check.sh", "test -f wave")
    edit_skill(repo, "waves", step=f"{WORKING}; touch wave")
    through_the_gate(repo)
    edit_skill(repo, "no waving")
    evaluate(repo, code=1)
    edit(repo)
    repo.commit()
    evaluate(repo)
    result = refused_everywhere(repo)
    assert "where it was failing" in result.text
    repo.push("--no-verify", "origin", "main")
    repo.comet("audit", code=1)
    repo.follow(result)
    repo.comet("audit")


def test_a_floored_dimensions_checks_are_inputs_and_weakening_them_is_a_loosening(governed):
    def rubric(*checks):
        repo.write(
            "rubric.yaml", {"dimensions": {"manners": {"weight": 1, "checks": list(checks)}}}
        )
        repo.configure(eval={"trials": 1, "profile": "rubric.yaml"})
        repo.commit()

    repo = governed(rubric_floors={"manners": 1}, require_approval=["loosen_policy"])
    greets, thanks = {"file": "greeting.txt"}, {"file": "thanks.txt"}
    rubric(greets)
    edit_skill(repo, "first")
    through_the_gate(repo)
    rubric(greets, thanks)
    result = refused_everywhere(repo)
    assert "adds a check to manners" in result.text
    repo.follow(result, code=1)
    assert "manners scores 0.50" in refused(repo).text
    repo.push("--no-verify", "origin", "main")
    rubric(greets)
    edit_skill(repo, "second")
    evaluate(repo)
    assert "drops or edits a check of manners" in through_the_gate(repo).text
