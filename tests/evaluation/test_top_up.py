"""Cells are topped up, and nothing is paid for twice."""

import os
import pty
import subprocess

import pytest

from tests.support.ledgers import predicates
from tests.support.processes import lines_of, start_comet
from tests.support.repos import BROKEN, GREETING_TASK, WORKING

pytestmark = pytest.mark.slow


def due(repo, *options):
    cells = repo.comet("eval", "--plan", "--json", *options).json["plan"]["cells"]
    return {(cell["task"], cell["treatment"]): cell["due"] for cell in cells if cell["due"]}


def test_each_edit_reruns_only_the_cells_that_it_touches(repo):
    repo.write("skills/greet/evals/again/task.yaml", {**GREETING_TASK, "prompt": "Greet again."})
    repo.commit()
    assert sum(due(repo).values()) == 12
    assert repo.git("for-each-ref", "refs/comet") == ""

    first = repo.comet("eval", "--json").json
    assert (first["ran"], first["commit"], first["next"]) == (12, repo.head, None)
    assert repo.comet("status", "--json").json["skills"][0]["metrics"]["skill"] == {
        "trials": 6,
        "passed": 6,
        "errors": 0,
        "pass_rate": 1.0,
        "pass_at_k": {"1": 1.0, "2": 1.0, "3": 1.0},
        "pass_hat_k": {"1": 1.0, "2": 1.0, "3": 1.0},
    }
    assert first["skills"][0]["metrics"]["control"]["passed"] == 0
    assert repo.comet("eval", "--json").json["ran"] == 0
    assert set(due(repo, "--trials", "5").values()) == {2}

    repo.write("README.md", "Unrelated.")
    repo.configure(gate={"min_pass_rate": 0.9})
    repo.commit()
    assert due(repo) == {}

    repo.write("skills/greet/evals/again/task.yaml", {**GREETING_TASK, "prompt": "Once more."})
    repo.commit()
    assert due(repo) == {("again", "skill"): 3, ("again", "control"): 3}
    repo.git("reset", "-q", "--hard", "HEAD~")

    repo.skill(step=f"{WORKING} # edited")
    repo.commit()
    assert due(repo) == {("again", "skill"): 3, ("hello", "skill"): 3}
    said = repo.comet("eval", "--plan", "--max-trials", "1").stdout
    assert "going by 12 earlier trials" in said and "--max-trials may stop it sooner" in said
    repo.comet("eval", "--no-control", "--treatment", "control", code=2)

    repo.write("agent.sh", (repo.path / "agent.sh").read_text() + "# edited\n")
    repo.commit()
    assert sum(due(repo).values()) == 12
    assert due(repo, "--no-control", "--task", "hello") == {("hello", "skill"): 3}


def test_a_rerun_does_not_erase_a_failure(repo, calls):
    repo.skill(step=f"echo >> {calls}; [ $(wc -l < {calls}) -eq 1 ] || {WORKING}")
    repo.commit()

    near_miss = repo.comet("eval", "--jobs", "1", code=1)
    assert near_miss.next == "git comet eval greet --trials 6"
    assert repo.comet("eval", "--json", code=1).json["ran"] == 0

    assert "5/6 trials" in repo.follow(near_miss).stdout
    assert repo.statuses() == {"skills/greet": "passed"}


def test_a_trial_gets_a_fresh_workspace_and_home_and_none_of_the_users_variables(repo, calls):
    report = f'echo "$PWD|$HOME|$(ls -A)|$(ls -A "$HOME")|$PRIVATE$GIT_DIR" >> {calls}'
    repo.skill(step=f"{report}; touch ~/mark; {WORKING}")
    repo.commit()
    repo.comet("eval", env={"PRIVATE": "secret", "GIT_DIR": str(repo.path / ".git")})

    workspaces, homes, files, home_files, variables = zip(
        *(line.split("|") for line in lines_of(calls)), strict=True
    )
    assert len(set(workspaces)) == len(set(homes)) == 3
    assert not any(path.startswith(str(repo.path)) for path in workspaces + homes)
    assert not any(os.path.exists(path) for path in workspaces + homes)
    assert set(files) <= {"", ".git"}
    assert set(home_files + variables) == {""}


def test_both_arms_run_at_the_same_time(repo, calls):
    meet = f"echo >> {calls}; until [ $(wc -l < {calls}) -ge 6 ]; do sleep 0.02; done\n"
    repo.write("agent.sh", meet + (repo.path / "agent.sh").read_text())
    repo.commit()
    assert repo.comet("eval", "--jobs", "6", "--json").json["ran"] == 6


def test_uncommitted_inputs_stop_it_and_a_preview_records_nothing(repo):
    repo.skill(step=BROKEN)
    repo.write("staged.txt", "Not an input.")
    repo.git("add", "staged.txt")

    preview = repo.comet("eval", "--worktree", "--json", code=1).json
    assert (preview["preview"], preview["skills"][0]["status"]) == (True, "failing")
    assert repo.git("for-each-ref", "refs/comet") == ""

    stopped = repo.comet("eval", code=2, cwd="skills")
    assert "not committed: skills/greet/SKILL.md" in stopped.stderr
    repo.follow(stopped, cwd="skills")
    assert repo.git("status", "--porcelain") == "A  staged.txt"

    repo.write(".gitignore", "*.csv")
    repo.write("skills/greet/table.csv", "a,b")
    stopped = repo.comet("eval", code=2)
    assert "Git ignores skills/greet/table.csv" in stopped.stderr
    repo.follow(stopped)
    assert repo.comet("eval", "--json", code=1).json["ran"] == 6


def test_trials_see_the_raw_blobs(repo):
    repo.write(".gitattributes", "*.txt export-ignore eol=crlf\n")
    repo.write("skills/greet/evals/hello/workspace/source.txt", "hello\n")
    repo.skill(step="[ $(wc -c < source.txt) -eq 6 ] && cp source.txt greeting.txt")
    repo.commit()
    assert "3/3 trials" in repo.comet("eval").stdout


def test_fail_fast_stops_once_the_gate_cannot_be_met(repo):
    repo.skill(step=BROKEN)
    repo.commit()
    stopped = repo.comet("eval", "--fail-fast", "--jobs", "1", "--json", code=1).json
    assert (stopped["ran"], stopped["partial"]) == (1, True)
    assert stopped["skills"][0]["status"] == "failing"


def test_fail_fast_offers_no_more_trials_to_a_skill_that_never_passed(repo):
    repo.skill(step=BROKEN)
    for name in ("second", "third"):
        repo.write(f"skills/greet/evals/{name}/task.yaml", {**GREETING_TASK, "prompt": name})
    repo.commit()
    for ran in (2, 0):
        stopped = repo.comet("eval", "--fail-fast", "--jobs", "1", "--json", code=1).json
        assert (stopped["ran"], stopped["next"]) == (ran, "git comet show greet")


def test_a_trial_of_an_earlier_version_is_shown_as_such(repo):
    repo.comet("eval", "--trials=1", "--no-control", code=1)
    (trial,) = (each["id"] for each in predicates(repo, "trial").values())
    repo.skill(step=BROKEN)
    repo.commit()
    assert "version: not this commit's" in repo.comet("show", "--trial", trial[:8]).text


def test_a_cap_stops_the_run_and_the_same_command_goes_on(repo):
    usage = """echo '{"type": "usage", "cost_usd": 0.5}'\n"""
    repo.write("agent.sh", usage + (repo.path / "agent.sh").read_text())
    repo.commit()
    capped = repo.comet("eval", "--max-cost", "1", "--jobs", "1", "--json", code=1).json
    assert (capped["ran"], capped["cost_usd"], capped["error"]["code"]) == (2, 1, "cap_reached")
    assert repo.comet("eval", "--plan", "--json").json["plan"]["estimate"]["cost_usd"] == 2

    assert repo.statuses() == {"skills/greet": "incomplete"}
    assert capped["next"] == "git comet eval --max-cost 1 --jobs 1 --json"

    assert "stopped at --max-trials 1" in repo.comet("eval", "--max-trials", "1").stdout
    assert repo.statuses() == {"skills/greet": "passed"}


def test_progress_is_live_on_a_terminal_and_plain_elsewhere(repo):
    plain = repo.comet("eval", "--trials", "3").stderr
    assert "[6/6]" in plain
    assert "\x1b" not in plain

    ours, theirs = pty.openpty()
    repo.env["TERM"] = "xterm"
    with start_comet(
        repo, "eval", "--trials", "4", stdout=subprocess.DEVNULL, stderr=theirs
    ) as run:
        assert run.wait() == 0
    drawn = os.read(ours, 65536).decode(errors="replace")
    os.close(ours)
    os.close(theirs)
    assert "\x1b[2K" in drawn
    assert "[2/2]" in drawn


def test_another_revision_runs_with_the_default_branchs_agent(repo, calls):
    repo.add_remote()
    repo.push("origin", "main")
    repo.git("switch", "-qc", "fork")
    repo.write("agent.sh", f"echo ran >> {calls}")
    repo.skill(step=f"{WORKING} # from a fork")
    repo.commit()
    repo.git("switch", "-q", "main")

    done = repo.comet("eval", "--rev", "fork")
    assert "the agent and sandbox are the default branch's" in done.stderr
    assert lines_of(calls) == []
    repo.comet("eval", "--rev", "fork", "--trust-setup", code=1)
    assert len(lines_of(calls)) == 6


def test_an_unknown_task_leads_to_the_plan_of_the_same_files(repo):
    repo.write("skills/greet/evals/draft/task.yaml", GREETING_TASK)
    refused = repo.comet("eval", "greet", "--worktree", "--task", "daft", code=2)
    assert "draft" in repo.follow(refused).stdout


def test_a_fail_fast_run_that_left_nothing_out_is_not_partial(repo):
    repo.skill(step=BROKEN)
    repo.commit()
    result = repo.comet("eval", "--fail-fast", "--no-control", "--jobs=3", "--json", code=1).json
    assert (result["ran"], result["partial"]) == (3, False)


def test_the_offer_to_trust_a_setup_keeps_what_was_typed(repo):
    refusal = repo.comet("eval", "--rev", "HEAD", "--plan", "--", "greet", code=2)
    assert refusal.next == "git comet eval --trust-setup --rev HEAD --plan -- greet"
    repo.follow(refusal)
    assert repo.git("for-each-ref", "refs/comet") == ""


def test_a_guard_that_the_agent_cannot_run_leads_to_the_cause(repo):
    repo.write("skills/greet/guard.sh", "exit 2")
    repo.configure(skills={"overrides": {"skills/greet": {"guard": "guard.sh"}}})
    repo.commit()
    refusal = repo.comet("eval", "--no-control", code=3)
    assert "drop `guard`" in repo.follow(refusal, code=1).text
