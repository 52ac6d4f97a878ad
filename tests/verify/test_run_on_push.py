"""`loop.run_on_push`: the pre-push hook runs the checks that a tip lacks."""

import pytest

from tests.support.loops import commit_text, runs_of, with_checks
from tests.support.pushes import listed, refused
from tests.support.repos import Repo

pytestmark = pytest.mark.slow

TESTS = {"id": "tests", "run": "cat src/app.txt; grep -q good src/app.txt", "inputs": ["src"]}
LINT = {"id": "lint", "run": "test -f lint/rules", "inputs": ["lint"]}
REQUIRED = {"require_checks": True}


@pytest.fixture
def repo(empty_repo):
    repo = empty_repo
    repo.write("src/app.txt", "good")
    repo.write("lint/rules", "")
    with_checks(repo, TESTS, LINT, gate=REQUIRED, run_on_push=True)
    repo.remote = repo.add_remote()
    repo.comet("hooks", "install")
    repo.remote.comet("hooks", "install")
    assert listed(repo.push()) == {"check tests": "passed", "check lint": "passed"}
    return repo


def test_one_push_checks_what_is_lacking_and_a_failure_leads_on(repo):
    commit_text(repo, "src/app.txt", "good too")
    assert "running" not in refused(repo, "--dry-run", "origin", "main").text
    assert "running" not in repo.push("origin", "HEAD:wip/x").text
    repo.write("src/app.txt", "bad, and not committed")
    said = repo.push().text
    assert "running the check tests" in said and "running the check lint" not in said
    assert runs_of(repo) == [("passed", True)] * 2
    repo.comet("audit")

    commit_text(repo, "src/app.txt", "the cause")
    failed = refused(repo)
    assert failed.text.count("the cause") == 1 and listed(failed)["check tests"] == "failing"
    assert failed.next == "git comet verify --worktree --check tests"
    assert "running" not in refused(repo).text
    repo.write("src/app.txt", "good again")
    repo.follow(failed)
    repo.commit()
    assert "running" not in repo.push().text


def test_each_tip_of_a_stack_is_checked_from_a_linked_work_tree(repo, tmp_path):
    repo.git("worktree", "add", "-qb", "upper", tmp_path / "linked")
    linked = Repo(tmp_path / "linked")
    linked.git("branch", "broken", commit_text(linked, "src/app.txt", "bad"))
    linked.git("branch", "lower", commit_text(linked, "src/app.txt", "good 1"))
    head = commit_text(linked, "src/app.txt", "good 2")
    assert linked.push("origin", "lower", "upper").text.count("running the check tests") == 2
    assert (linked.head, linked.git("status", "--short")) == (head, "")
    failed = refused(linked, "origin", "broken")
    assert "--rev" in failed.next and "bad" in linked.follow(failed, code=1).text


def test_a_check_that_cannot_start_refuses_the_push(repo):
    with_checks(repo, TESTS, LINT, {"id": "new", "run": "no-such"}, gate=REQUIRED, run_on_push=True)
    result = refused(repo)
    assert "no-such" in result.text and listed(result)["check new"] == "missing"


def test_nothing_runs_unasked_that_the_user_or_the_default_branch_did_not_choose(repo):
    def waits_for_verify(why):
        result = refused(repo, "origin", "HEAD:topic")
        assert why in result.text and "running" not in result.text
        assert result.next == "git comet verify"
        repo.git("reset", "-q", "--hard", "origin/main")

    repo.write("src/app.txt", "good, by a stranger")
    repo.git("commit", "-qam", "Theirs", "--author=Other <other@example.com>")
    waits_for_verify("someone else's commit")
    with_checks(repo, TESTS, LINT, gate=REQUIRED, run_on_push=True, env=["TOKEN"])
    waits_for_verify("loop.env")
    repo.git("config", "comet.runOnPush", "false")
    commit_text(repo, "src/app.txt", "good too")
    waits_for_verify("stale")
    repo.git("config", "comet.runOnPush", "true")

    repo.write("src/app.txt", "good, by a colleague")
    repo.git("commit", "-qam", "Theirs", "--author=Other <other@example.com>")
    repo.push("origin", "HEAD:wip/theirs")
    commit_text(repo, "src/app.txt", "good, on top of it")
    assert "running" not in refused(repo, "--no-verify", "origin", "HEAD:topic").text
    assert "running" in repo.push("origin", "HEAD:topic").text


def test_a_skill_without_evidence_starts_neither_an_agent_nor_a_check(repo):
    repo.configure(agent={"kind": "command", "command": ["false"]})
    repo.skill()
    commit_text(repo, "src/app.txt", "good too")
    result = refused(repo)
    assert listed(result)["skills/greet"] == "missing" and "running" not in result.text


def test_stale_names_the_nearest_run_and_a_failure_names_what_is_not_committed(repo):
    nearest = commit_text(repo, "src/one", "")
    repo.push()
    said = repo.comet("verify", "-v").text
    assert "--fresh runs it again\n    full log: " in said
    commit_text(repo, "README", "")
    commit_text(repo, "src/app.txt", "bad")
    assert f"ran at {nearest[:7]}; since then src/app.txt changed" in repo.comet("status").text
    repo.write("src/forgotten", "")
    for _ in range(2):
        assert "left out of the checks: src/forgotten" in refused(repo).text
