"""Known failures, worth, sets of tasks, cut-off trials and the agent's version, in reports."""

import json
import re
import signal
from xml.etree import ElementTree

import pytest

from comet_git.model.agent_kinds import KINDS
from tests.evaluation.test_cut_off import stop_at, stuck_at
from tests.evaluation.test_known_failures import FRENCH, HARD, add_task
from tests.results.test_headlines import all_say, shown
from tests.results.test_show import settling_command
from tests.support.agents import REAL_KINDS, agent_section, use_agent
from tests.support.model_server import ModelServer, in_each_conversation
from tests.support.programs import TOOLS
from tests.support.pushes import edit_skill, evaluate
from tests.support.repos import BROKEN, WORKING, local_sandbox

pytestmark = pytest.mark.slow


def junit_cases(text):
    cases = ElementTree.fromstring(text.encode()).iter("testcase")
    return {case.get("name"): [part.tag for part in case] for case in cases}


def test_a_known_failure_is_shown_apart_and_says_when_it_passes(governed, tmp_path):
    repo = governed(confidence={})
    repo.configure(eval={"trials": 2})
    add_task(repo, "hard", HARD)
    edit_skill(repo, "first")
    repo.follow(repo.comet("task", "calibrate", "greet"))
    first = repo.head
    known = "hard: known failure: 0/2 trials passed"
    all_say(repo, "outcome tasks 8/8 62% 100% above it", known, "french.txt", never=["What failed"])
    skill = shown(repo)
    assert (skill["metrics"]["skill"]["pass_rate"], skill["failures"]) == (1, [])
    assert list(skill["metrics"]) == ["skill", "control"] and len(skill["versions"]) == 1
    assert junit_cases(repo.comet("show", "--format", "junit").stdout)["task hard"] == ["skipped"]
    repo.comet("export", "atif", "-o", tmp_path / "out")
    for path in (tmp_path / "out/greet/skill").glob("*/*.json"):
        scores = json.loads(path.read_text())["extra"]["comet_git"]["scores"]
        assert ("known_failure.passed" if path.parent.name == "hard" else "passed") in scores
        assert not {"known_failure.passed", "passed"} <= scores.keys()

    edit_skill(repo, "mended", step=FRENCH)
    summary, junit = tmp_path / "summary.md", tmp_path / "gate.xml"
    told = [
        evaluate(repo).text,
        repo.comet("status").text,
        repo.comet("compare", first, "HEAD").text,
        *all_say(repo, "known failure, which now passes: 2/2"),
    ]
    gate = repo.comet("gate", "--annotate", "--summary", summary, "--junit", junit)
    (notice,) = [line for line in gate.stdout.splitlines() if line.startswith("::notice")]
    for text in (*told, notice, summary.read_text()):
        assert "now passes" in text and "git comet task calibrate" in text
    assert re.search(r"hard +0/2 +2/2", told[2])
    assert junit_cases(junit.read_text())["skills/greet, task hard"] == ["skipped"]
    assert [version["trials"] for version in shown(repo)["versions"]] == [8, 8]


def test_helps_has_one_answer_which_is_the_worth(governed):
    repo = governed(confidence={})
    edit_skill(repo, "first")
    offer = "git comet eval greet --worth"
    assert offer in repo.comet("eval", "--trials", "8").text
    assert offer in repo.comet("status").text
    all_say(repo, "Helps? not measured", "so far +100 points", offer, never=["biased", "95%"])
    assert offer not in repo.run("sh", "-c", offer).text
    all_say(repo, "Helps? yes", "8/8 with it, 0/8 without", never=[offer])


def test_each_set_stands_against_the_bar(governed):
    repo = governed(confidence={})
    repo.write("skills/greet/evals/quiet/task.yaml", {"prompt": "Hush.", "invoke": "never"})
    edit_skill(repo, "broken", step=BROKEN)
    assert re.search(r"outcome tasks +0/\d", evaluate(repo, code=1).text)
    all_say(repo, "in each set of tasks", "outcome tasks 0/", "tasks that should not trigger")
    all_say(repo, "skill (all sets together)")


def test_a_mean_over_tasks_is_called_that_beside_its_count(governed):
    repo = governed(confidence={})
    add_task(repo, "hard", HARD)
    edit_skill(repo, "first")
    evaluate(repo, code=1)
    all_say(repo, "50% as a mean over tasks")


def test_a_trial_that_was_cut_off_is_no_error(governed, tmp_path):
    repo, counter = governed(confidence={}), tmp_path / "calls"
    edit_skill(repo, "slow", step=stuck_at(counter, 2))
    stop_at(repo, counter, 2, signal.SIGTERM, "--jobs", "1")
    never = ["in error", "ended in an error"]
    all_say(repo, "1 of 2 trials cut off", "1/1 (+1 cut off)", "against a pass", never=never)
    assert shown(repo)["metrics"]["skill"]["cut_off"] == 1


@pytest.mark.parametrize("gate", [{}, {"no_regression": True}], ids=["range", "gate's"])
def test_the_trials_that_would_settle_it_do(governed, gate):
    repo = governed(confidence={}, **gate)
    broken = edit_skill(repo, "broken", step=BROKEN)
    edit_skill(repo, "mended", step=WORKING)
    evaluate(repo, "--baseline", broken)
    before = repo.comet("show", "--baseline", broken)
    assert ("as gate.no_regression reckons it" in before.text) is bool(gate)
    more, command = settling_command(before, "Worse?")
    assert repo.run("sh", "-c", f"{command} --json").json["ran"] == more
    assert re.search(r"Worse\? +no, better", repo.comet("show", "--baseline", broken).text)


@pytest.mark.parametrize("kind", REAL_KINDS)
def test_an_upgrade_of_the_agent_program_is_pointed_out(governed, tmp_path, kind):
    repo, program = governed(), tmp_path / KINDS[kind].program

    said = tmp_path / "said"

    def install(script):
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)

    with ModelServer(in_each_conversation({"say": "Done."})) as model:
        use_agent(repo, kind, model.url)
        agent = agent_section(kind)
        real = agent["command"][0]
        install(
            f'[ "$1" = --version ] && {real} "$@" > {said} && exec cat {said}; exec {real} "$@"'
        )
        repo.configure(agent={**agent, "command": [str(program)]})
        repo.configure(sandbox=local_sandbox(read=[str(TOOLS)]))
        edit_skill(repo, "first")
        evaluate(repo, code=None)
    said.unlink(missing_ok=True)
    assert "is installed" not in evaluate(repo, code=None).text
    assert re.search(r"\d+\.\d+\.\d+", said.read_text())

    if kind != "claude-code":
        return  # The rest is the same for every kind.

    asked = tmp_path / "asked"
    install(f"touch {asked}; echo 'Program 99.0.1.'")
    repo.comet("status")
    assert "is installed" not in repo.comet("show").text and not asked.exists()
    assert "99.0.1 is installed" in evaluate(repo, code=None).text
    assert "99.0.1 is installed" in repo.comet("doctor", "--offline").text
    repo.push("--no-verify", "origin", "main")
    all_say(repo, f"its trials ran on {kind}", "99.0.1 is installed")
