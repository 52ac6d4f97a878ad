import csv
import io
import shutil
import time

import pytest

from tests.support.browser import Browser
from tests.support.pushes import edit_skill, evaluate, through_the_gate
from tests.support.repos import BROKEN, SHELL_AGENT

HOSTILE = "=1+1 <script>alert(1)</script>"


@pytest.fixture
def history(governed):
    """A failing version that was never pushed, a release, and a push that skipped the hook."""
    repo = governed()
    repo.failed = edit_skill(repo, "broken", step=BROKEN)
    evaluate(repo, code=1)
    repo.released = edit_skill(repo, "mended")
    evaluate(repo)
    repo.push()
    repo.follow(repo.comet("publish", "greet", "1.0.0"))
    repo.skill("skills/wave", "echo hello > greeting.txt # wave")
    repo.skipped = repo.commit(HOSTILE)
    repo.push("--no-verify", "origin", "HEAD")
    return repo


def standings(audit):
    return [
        (commit["commit"], skill["status"], skill["standing"])
        for commit in audit["commits"]
        for skill in commit["skills"]
    ]


def test_only_what_shipped_sets_exit_1_and_both_readers_agree(history):
    repo = history
    audit = repo.comet("audit", "--json", code=1).json
    assert standings(audit) == [
        (repo.skipped, "missing", "got_past_gate"),
        (repo.released, "passed", "allowed"),
        (repo.failed, "failing", "never_a_tip"),
    ]
    (skill,) = audit["commits"][1]["skills"]
    assert [each["commit"] for each in skill["earlier_failures"]] == [repo.failed]
    assert [(each["agent"], each["sandbox"]) for each in skill["evaluators"]] == [
        ("command", "local")
    ]
    repo.comet("audit", repo.released)
    shutil.rmtree(repo.path / ".git/comet")
    repo.git("config", "comet.pygit2", "false")
    assert repo.comet("audit", "--json", code=1).json == audit

    def chosen(*filters):
        found = repo.comet("audit", "--json", "--offline", *filters, code=None).json
        return [commit["commit"] for commit in found["commits"]]

    assert chosen("--skill", "wave") == [repo.skipped]
    assert chosen("--status", "failing") == [repo.failed]
    assert chosen("--tag", "skills/greet/*") == [repo.released]
    assert chosen("--until", "2001-01-01") == []


def test_a_stricter_policy_shows_when_released_beside_now(history):
    repo = history
    repo.configure(gate={"min_trials": 5})
    repo.commit()
    repo.push()
    commit = repo.comet("audit", repo.released, "--json").json["commits"][0]
    (release,) = (each for each in commit["shipments"] if each["kind"] == "release")
    (skill,) = release["contents"]
    assert (skill["when_released"]["status"], skill["now"]["status"]) == ("passed", "incomplete")
    assert skill["standing"] == "allowed_then"


@pytest.mark.needs("chromium")
def test_text_stays_text_in_a_spreadsheet_and_a_page(history, tmp_path):
    rows = list(
        csv.DictReader(io.StringIO(history.comet("audit", "--format", "csv", code=1).stdout))
    )
    assert (rows[0]["subject"], rows[0]["name"]) == (f"'{HOSTILE}", "skills/wave")
    assert [row["trials"] for row in rows if row["kind"] == "skill"] == ["0", "1", "1"]
    history.comet("audit", "-o", tmp_path / "audit.html", code=1)
    with Browser() as browser:
        browser.emulate(width=360)
        browser.open(tmp_path / "audit.html")
        cells = "[...grid.rows].map(row => [...row.cells].map(cell => cell.innerText.trim()))"
        header, newest = browser.evaluate(cells)[:2]
        assert header[2:4] == ["skills/greet", "skills/wave"]
        assert newest[1:4] == [HOSTILE, "", "missing\nGOT PAST THE GATE"]
        assert browser.evaluate("document.documentElement.scrollWidth") <= 360
        assert browser.evaluate("document.scripts.length") == 0


def test_it_shows_the_checks_that_verify_recorded(repo):
    repo.configure(loop={"checks": [{"run": "false"}]})
    repo.commit()
    repo.comet("verify", code=1)
    commits = repo.comet("audit", "--json").json["commits"]
    assert [commit["checks"] for commit in commits] == ["failed", None]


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
    newest, *_ = repo.comet("audit", "--json").json["commits"]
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


def test_a_release_shows_its_own_approval_wherever_that_was_given(governed):
    repo = governed(require_approval=["publish"])
    edit_skill(repo, "only version")
    evaluate(repo)
    repo.comet("approve", "--publish", "greet", "1.0", "--reason", "First")
    repo.comet("publish", "greet", "1.0")
    for version, reason in (("1.1", "Second"), ("1.2", "Never published")):
        repo.git("commit", "--allow-empty", "-m", version)
        repo.comet("approve", "--publish", "greet", version, "--reason", reason)
    repo.comet("publish", "greet", "1.1")

    newest, *older = repo.comet("audit", "--json").json["commits"]
    assert [each["reason"] for each in newest["approvals"]] == ["Never published"]
    reasons = [
        [each["reason"] for each in shipment["contents"][0]["now"]["approvals"]]
        for commit in (newest, *older)
        for shipment in commit["shipments"]
        if shipment["kind"] == "release"
    ]
    assert reasons == [["Second"], ["First"]]
    assert repo.comet("audit").text.count(": First") == 1
    assert ": Never published" in repo.comet("audit", "--skill", "greet").text
    assert ": Second" in repo.comet("audit", "--tag", "*/v1.1").text


@pytest.mark.parametrize("merge", ["--squash", "--no-ff"])
def test_the_approvals_of_a_branch_show_where_it_was_merged(governed, merge):
    asked = ["loosen_policy", "remove_failing_task"]
    repo = governed(require_approval=asked)
    repo.write("skills/greet/evals/hard/task.yaml", {"prompt": "Wave.", "checks": [{"file": "w"}]})
    edit_skill(repo, "first")
    evaluate(repo, code=1)
    repo.push("--no-verify", "origin", "HEAD")
    repo.git("switch", "-c", "easier")
    repo.git("rm", "-r", "skills/greet/evals/hard")
    repo.configure(gate={"min_trials": 1, "require_approval": asked, "min_pass_rate": 0.5})
    repo.commit()
    repo.comet("approve", "--reason", "Agreed")
    repo.git("switch", "main")
    repo.git("merge", merge, "--no-commit", "easier")
    repo.commit("Merge")

    (merged,) = repo.comet("audit", "HEAD^..", "--json").json["commits"]
    (loosening,), (removal,) = merged["approvals"], merged["skills"][0]["approvals"]
    assert "min_pass_rate" in loosening["about"]
    assert "removes hard" in removal["about"]
