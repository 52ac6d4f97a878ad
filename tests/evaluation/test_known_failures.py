"""Known failures, calibration and worth, through `eval` and real pushes."""

import json

import pytest
import yaml

from tests.support.pushes import (
    allowed_everywhere,
    edit_skill,
    evaluate,
    refused,
    refused_everywhere,
)
from tests.support.repos import CONFIG, GREETING_TASK, SHELL_AGENT, WORKING

pytestmark = pytest.mark.slow

SKILL = "skills/greet"
HARD = {**GREETING_TASK, "checks": [{"file": "french.txt"}]}
FRENCH = f"{WORKING}; touch french.txt"
EASY = {"prompt": "Leave things alone.", "checks": [{"run": "test ! -e broken.txt"}]}


def add_task(repo, name, task=GREETING_TASK):
    repo.write(f"{SKILL}/evals/{name}/task.yaml", {**task, "prompt": f"Greet {name}."})


def listed(repo):
    return yaml.safe_load((repo.path / CONFIG).read_text())["skills"]["overrides"][SKILL][
        "known_failures"
    ]


def list_tasks(repo, *names):
    repo.configure(skills={"overrides": {SKILL: {"known_failures": list(names)}}})
    repo.commit("List known failures")


def only_skill(result):
    (skill,) = result.json["skills"]
    return skill


@pytest.fixture
def uneven(governed):
    def make(**policy):
        repo = governed(confidence={}, **policy)
        add_task(repo, "b")
        add_task(repo, "hard", HARD)
        return repo

    return make


def test_a_refusal_leads_through_calibration_to_a_push_and_out_of_the_list_again(uneven):
    repo = uneven()
    config = repo.path / CONFIG
    config.write_bytes(b"# Ours.\r\n" + config.read_bytes().replace(b"\n", b"\r\n"))
    edit_skill(repo, "first")
    assert repo.follow(refused(repo), code=1).next == "git comet task calibrate greet"
    calibrated = repo.follow(refused_everywhere(repo))
    assert "hard   0/10  known failure, newly listed" in calibrated.text
    assert listed(repo) == ["hard"] and config.read_bytes().startswith(b"# Ours.\r\n")
    repo.follow(calibrated)
    assert "; 1 known failure (hard)" in allowed_everywhere(repo).text
    repo.push()

    edit_skill(repo, "harmless")
    cells = repo.comet("eval", "--for-push", "--plan", "--json").json["plan"]["cells"]
    assert [cell["task"] for cell in cells] == ["b", "hello"]
    edit_skill(repo, "mended", step=FRENCH)
    assert only_skill(evaluate(repo, "--json"))["known_failures"] == ["hard"]
    repo.push()
    again = repo.comet("task", "calibrate", "greet", "--json")
    assert (only_skill(again)["removed"], listed(repo)) == (["hard"], [])


def test_calibration_never_excuses_what_an_edit_broke(uneven):
    repo = uneven()
    edit_skill(repo, "whole", step=FRENCH)
    evaluate(repo)
    repo.push()
    edit_skill(repo, "broken")
    assert evaluate(repo, code=1).next == "git comet show greet"
    before = (repo.path / CONFIG).read_bytes()
    result = repo.comet("task", "calibrate", "greet")
    assert "going by the default branch's version" in result.text
    assert ((repo.path / CONFIG).read_bytes(), result.next) == (before, "git comet show greet")
    assert repo.comet("task", "calibrate", "greet", "--json").json["ran"] == 0


def test_nor_does_it_excuse_a_check_that_an_edit_broke(uneven):
    repo = uneven()
    edit_skill(repo, "whole", step=FRENCH)
    evaluate(repo)
    repo.push()
    add_task(repo, "hard", {**HARD, "checks": [{"file": "frnech.txt"}]})
    repo.commit()
    assert evaluate(repo, code=1).next == "git comet show greet"
    said = repo.comet("task", "calibrate", "greet").text
    assert "not listed, since this task was edited" in said and "needs no edit" in said


def test_listing_a_gated_task_is_like_removing_it(uneven):
    repo = uneven(require_approval=["remove_failing_task"])
    edit_skill(repo, "whole", step=FRENCH)
    evaluate(repo)
    repo.push()
    edit_skill(repo, "broken")
    list_tasks(repo, "hard")
    evaluate(repo)
    refusal = refused_everywhere(repo)
    assert "it takes hard out of the gate" in refusal.text
    assert f"lists hard among the known failures of {SKILL}" in refusal.text
    repo.follow(refusal)
    repo.push()


def test_a_skill_that_fails_most_tasks_passes_only_by_helping(uneven):
    repo = uneven()
    add_task(repo, "harder", HARD)
    add_task(repo, "hardest", HARD)
    edit_skill(repo, "first")
    list_tasks(repo, "hard", "harder", "hardest")
    assert "worth: helps" in repo.follow(refused(repo)).text
    repo.push()


def test_a_skill_that_never_triggers_cannot_list_its_way_through(governed):
    repo = governed(confidence={})
    repo.write("agent.sh", "case $(cat) in *Please*) echo No; exit;; esac\n" + SHELL_AGENT)
    queries = [{"query": f"Please greet {name}", "should_trigger": True} for name in "ab"]
    repo.write(f"{SKILL}/evals/triggers.json", json.dumps(queries))
    edit_skill(repo, "first")
    refusal = evaluate(repo, code=1)
    assert refusal.next == "git comet show greet"
    tasks = only_skill(repo.comet("task", "calibrate", "greet", "--json"))["tasks"]
    weak = [task["task"] for task in tasks if task["finding"] == "too_many"]
    list_tasks(repo, *weak)
    assert len(weak) == 2 and "these still decide" in evaluate(repo, code=1).text


def test_a_move_with_a_rewrite_does_not_hide_a_listing(uneven):
    repo = uneven(require_approval=["remove_failing_task"])
    edit_skill(repo, "whole", step=FRENCH)
    evaluate(repo)
    repo.push()
    repo.git("mv", SKILL, "skills/hello")
    text = f"---\nname: hello\ndescription: Says hi.\n---\nAll new words.\n$ {WORKING}\n"
    repo.write("skills/hello/SKILL.md", text)
    repo.configure(skills={"overrides": {"skills/hello": {"known_failures": ["hard"]}}})
    repo.commit()
    evaluate(repo)
    assert "lists hard among the known failures of skills/hello" in refused(repo).text


def test_calibration_keeps_each_comment_with_its_entry(uneven):
    repo = uneven()
    entries = "      - b  # flaky\n      - hard  # never works\n"
    with (repo.path / CONFIG).open("a") as config:
        config.write(f"skills:\n  overrides:\n    {SKILL}:\n      known_failures:\n{entries}")
    edit_skill(repo, "first")
    repo.comet("task", "calibrate", "greet")
    assert (repo.path / CONFIG).read_text().endswith("failures:\n      - hard  # never works\n")


def test_a_model_that_was_picked_from_several_pays_for_the_others(governed):
    repo = governed(confidence={})
    edit_skill(repo, "first", step=f'[ "$COMET_MODEL" != good ] || {WORKING}')
    evaluate(repo, "--model", "poor", "--trials", "1")
    evaluate(repo, "--model", "good", "--trials", "8")
    repo.configure(agent={"kind": "command", "command": ["sh", "agent.sh"], "model": "good"})
    repo.commit()
    assert "1 earlier version failed" in refused(repo).text


def test_a_name_that_is_no_task_is_pointed_out(uneven):
    repo = uneven()
    edit_skill(repo, "first")
    list_tasks(repo, "hrad")
    assert "names no task; did you mean 'hard'?" in repo.comet("eval", "--plan").text


def test_calibration_needs_the_sequential_test(repo):
    assert "only under gate.confidence" in repo.comet("task", "calibrate", "greet", code=2).text


def test_worth_is_measured_on_request_and_reuses_control(governed):
    repo = governed(confidence={})
    edit_skill(repo, "first")
    assert only_skill(repo.comet("eval", "--json"))["worth"]["verdict"] == "not_measured"
    capped = repo.comet("eval", "--worth", "--max-trials", "1", code=1)
    measured = repo.comet("eval", "--worth", "--json")
    assert "stopped at --max-trials 1" in capped.text
    assert (only_skill(measured)["worth"]["verdict"], measured.json["ran"]) == ("helps", 5)
    edit_skill(repo, "second")
    assert repo.comet("eval", "--worth", "--json").json["ran"] == 8
    assert "worth: helps (7/7 with it, 0/7 without; risk 5%)" in allowed_everywhere(repo).text


def test_a_preview_measures_worth_too(governed):
    repo = governed(confidence={})
    repo.skill()
    assert "worth: helps" in repo.comet("eval", "--worktree", "--worth").text
    assert "helps" in repo.comet("show", "--worktree").text


def test_skills_that_share_controls_trials_are_both_measured(governed):
    repo = governed(confidence={})
    edit_skill(repo, "one", "skills/one")
    edit_skill(repo, "two", "skills/two", step=f"{WORKING}; true")
    result = repo.comet("eval", "--worth", "--json").json
    assert [skill["worth"]["verdict"] for skill in result["skills"]] == ["helps", "helps"]
    assert result["ran"] == 8 + 8 + 7


def test_a_pass_that_control_would_get_too_says_so_and_require_help_refuses_it(governed):
    repo = governed(confidence={}, require_help=True)
    repo.skill(task=EASY)
    repo.commit()
    repo.follow(refused(repo), code=1)
    assert "worth: not shown to help (17/17 with it, 17/17" in refused_everywhere(repo).text
    repo.push("--no-verify", "origin", "main")
    repo.write(f"{SKILL}/notes.md", "An edit of a Skill that the default branch has.")
    repo.commit()
    repo.follow(refused(repo))
    assert "control, which passes these tasks as well" in allowed_everywhere(repo).text


def test_require_help_asks_it_of_a_release_and_not_of_an_edit(governed):
    repo = governed(confidence={}, require_help=True)
    edit_skill(repo, "first")
    repo.follow(refused(repo))
    repo.push()
    edit_skill(repo, "second")
    assert "worth: not measured;" in repo.follow(refused(repo)).text
    repo.push()
    repo.git("tag", "skills/greet/v1.0.0")
    repo.follow(refused_everywhere(repo, "refs/tags/skills/greet/v1.0.0"))
    repo.push("origin", "skills/greet/v1.0.0")
