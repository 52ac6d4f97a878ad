"""An audit agrees with the hook about a push, though Git keeps no log of pushes."""

import time

import pytest

from tests.support.pushes import edit_skill, evaluate, through_the_gate
from tests.support.repos import SHELL_AGENT, Repo

pytestmark = pytest.mark.slow


def test_a_loosening_is_held_against_its_approval_however_many_commits_it_took(governed):
    repo = governed(require_approval=["loosen_policy"])

    def lower(rate):
        repo.configure(
            gate={"min_trials": 1, "require_approval": ["loosen_policy"], "min_pass_rate": rate}
        )
        repo.commit()

    lower(0.7)
    lower(0.6)
    through_the_gate(repo)
    repo.comet("audit")
    lower(0.1)
    repo.push("--no-verify", "origin", "HEAD")
    found = repo.comet("audit", code=1)
    assert "from 0.6 to 0.1; that needs an approval  [GOT PAST" in found.text
    assert "0.7" not in found.text.partition("pushed tip")[0]
    repo.follow(found)


def test_an_agent_that_was_changed_without_its_approval(governed):
    repo = governed(require_approval=["change_agent"])
    for mark in ("one", "two"):
        repo.write("agent.sh", f"{SHELL_AGENT}# {mark}\n")
        repo.commit()
    repo.comet("approve", "--reason", "Agreed")
    repo.git("commit", "--amend", "-m", "Rebased, so that the approved commit is gone")
    repo.push()
    (newest,) = repo.comet("audit", "HEAD~..", "--json").json["commits"]
    assert [each["reason"] for each in newest["approvals"]] == ["Agreed"]

    repo.write("agent.sh", f"{SHELL_AGENT}# three\n")
    repo.commit()
    repo.push("--no-verify", "origin", "HEAD")
    said = repo.comet("audit", code=1).text
    assert "changes agent; that needs an approval  [GOT PAST" in said
    assert repo.comet("audit", code=1).text == said


@pytest.mark.parametrize("approved", [True, False])
def test_a_pull_brings_the_default_branch_with_its_approvals(governed, approved):
    repo = governed(require_approval=["change_agent"])
    start = repo.head
    for mark in ("one", "two"):
        repo.write("agent.sh", f"{SHELL_AGENT}# {mark}\n")
        repo.commit()
        if approved:
            repo.comet("approve")
        repo.push("--no-verify", "origin", "HEAD")
    repo.git("reset", "--hard", start)
    repo.write("notes.txt", "Meanwhile")
    repo.commit()
    repo.git("pull", "--no-rebase", "--no-edit", "origin", "main")
    repo.push()
    repo.comet("audit", code=0 if approved else 1)


def test_a_branch_from_before_the_rule_does_not_escape_it(governed):
    repo = governed()
    repo.git("switch", "-c", "old")
    repo.write("agent.sh", f"{SHELL_AGENT}# another\n")
    repo.commit()
    repo.git("switch", "main")
    repo.configure(gate={"min_trials": 1, "require_approval": ["change_agent"]})
    repo.commit()
    repo.push()
    repo.git("merge", "--no-edit", "old")
    repo.push("--no-verify", "origin", "HEAD")
    assert "changes agent" in repo.comet("audit", code=1).text


@pytest.fixture
def hard_task(governed):
    """The remote has a task that its Skill cannot pass, and no trial of it."""
    repo = governed(require_approval=["remove_failing_task"])
    repo.write("skills/greet/evals/hard/task.yaml", {"prompt": "Wave.", "checks": [{"file": "w"}]})
    repo.with_task = edit_skill(repo, "first")
    repo.push("--no-verify", "origin", "HEAD")
    return repo


def test_a_failing_task_that_went_without_its_approval(hard_task):
    repo, since = hard_task, f"{hard_task.with_task}.."
    evaluate(repo, code=1)
    repo.git("rm", "-r", "skills/greet/evals/hard")
    repo.commit()
    repo.git("mv", "skills", "moved")
    repo.commit()
    evaluate(repo)
    repo.push("--no-verify", "origin", "HEAD")
    for chosen in ((), ("--skill", "greet")):
        said = repo.comet("audit", since, *chosen, code=1).text
        assert "greet, where it was failing; that needs an approval  [GOT PAST" in said

    repo.comet("approve", "--base", repo.with_task)
    repo.comet("audit", since)


def test_a_task_that_failed_only_after_it_went_needed_no_approval(hard_task):
    repo, earlier = hard_task, f"{int(time.time()) - 60} +0000"
    repo.git("rm", "-r", "skills/greet/evals/hard")
    repo.git("commit", "-m", "Drop it", env={"GIT_COMMITTER_DATE": earlier})
    through_the_gate(repo)
    evaluate(repo, "--rev", repo.with_task, code=1)
    repo.comet("audit", f"{repo.with_task}..")


def test_an_edit_that_needed_a_change(governed):
    repo = governed(require_change=["src/**"])
    repo.write("src/a.txt", "Unverified")
    repo.commit()
    repo.comet("audit")
    repo.push("--no-verify", "origin", "HEAD")
    assert "edit src/a.txt  missing" in repo.comet("audit", code=1).text


def test_a_skill_is_held_to_the_exclusions_of_its_day(governed):
    repo = governed()
    edit_skill(repo, "first")
    through_the_gate(repo)
    repo.configure(skills={"exclude": ["skills/greet"]})
    repo.commit()
    edit_skill(repo, "while it was excluded")
    repo.git("tag", "v1")
    repo.push("origin", "HEAD", "v1", code=1)
    repo.push("origin", "HEAD~:refs/heads/main")
    repo.push("origin", "HEAD", "v1")
    repo.configure(skills={})
    edit_skill(repo, "gated again")
    through_the_gate(repo)
    repo.comet("audit")

    repo.configure(skills={"exclude": ["skills/greet"]})
    edit_skill(repo, "excluded in the same commit")
    repo.push("--no-verify", "origin", "HEAD")
    repo.comet("audit", code=1)


def test_what_a_push_was_excused_did_not_get_past(governed, tmp_path):
    repo = governed()
    edit_skill(repo, "first")
    through_the_gate(repo)
    repo.configure(gate={"min_trials": 2})
    repo.commit()
    repo.push()
    repo.git("mv", "skills", "moved")
    repo.commit()
    repo.push()
    (skill,) = repo.comet("audit", "--json").json["commits"][0]["skills"]
    assert (skill["status"], skill["standing"]) == ("incomplete", "allowed_then")

    repo.git("clone", "--depth=1", f"file://{repo.remote.path}", tmp_path / "shallow")
    assert "git fetch --unshallow" in Repo(tmp_path / "shallow").comet("audit").text


def test_a_pull_brings_the_policy_that_its_skills_met(governed):
    repo = governed(min_trials=2)
    start = repo.head
    repo.configure(gate={"min_trials": 1})
    repo.commit()
    repo.push()
    edit_skill(repo, "one trial is enough")
    through_the_gate(repo)
    repo.git("reset", "--hard", start)
    repo.write("notes.txt", "Meanwhile")
    repo.commit()
    repo.git("pull", "--no-rebase", "--no-edit", "origin", "main")
    repo.push()
    repo.comet("audit")
    # As a clone that saw neither of the two pushes.
    repo.git("reflog", "expire", "--expire=all", "--all")
    repo.git("update-ref", "refs/remotes/origin/main", start)
    repo.git("fetch")
    repo.comet("audit")


def test_a_pull_hides_no_tip_and_no_release(governed):
    repo = governed(require_approval=["publish"])
    start, skipped = repo.head, edit_skill(repo, "never evaluated")
    repo.push("--no-verify", "origin", "HEAD")
    tagged = edit_skill(repo, "mended")
    through_the_gate(repo)
    repo.git("tag", "skills/greet/v1.0")
    repo.git("reset", "--hard", start)
    repo.write("notes.txt", "Meanwhile")
    repo.commit()
    assert "on other branches" in repo.comet("audit").text
    repo.git("pull", "--no-rebase", "--no-edit", "origin", "main")
    repo.push()

    audit = repo.comet("audit", "--json", code=1).json
    assert not any(each["got_past_gate"] for each in audit["commits"])
    assert [each["commit"] for each in audit["merged"] if each["got_past_gate"]] == [
        tagged,
        skipped,
    ]
    said = repo.comet("audit", "--tag", "skills/*", code=1).text
    assert "this publishes skills/greet 1.0; that needs an approval" in said
    assert "1 commit, 1 with a Skill or a change" in said
    repo.comet("approve", tagged, "--publish", "greet", "1.0")
    repo.comet("audit", "--tag", "skills/*")
