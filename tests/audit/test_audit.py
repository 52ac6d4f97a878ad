import csv
import io
import shutil

import pytest

from tests.support.browser import Browser
from tests.support.pushes import edit_skill, evaluate
from tests.support.repos import BROKEN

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
