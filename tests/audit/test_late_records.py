"""A record that reaches the ledger after a push accuses no one, whenever it is dated."""

import re
import time

import pytest

from tests.audit.test_audit_worth import (
    FEW,
    bypass,
    checked_bundle,
    publish,
    release_of,
    with_and_without_receipts,
)
from tests.support.pushes import edit_skill, evaluate, refused, ship
from tests.support.repos import BROKEN, WORKING

pytestmark = pytest.mark.slow


@pytest.fixture
def team(governed, tmp_path):
    def make(receipts=False):
        repo = governed(confidence=FEW)
        if receipts:
            repo.remote.comet("hooks", "install")
        ship(repo, "first")
        colleague = repo.remote.clone(tmp_path / "colleague")
        colleague.comet("evidence", "sync")
        return repo, colleague

    return make


def moody(repo, tmp_path, mood):
    """Commits a version that runs `mood` for as long as the returned file exists."""
    flag = tmp_path / "flag"
    flag.touch()
    edit_skill(repo, "moody", step=f"if [ -e {flag} ]; then {mood}; else {WORKING}; fi")
    return flag


@with_and_without_receipts
def test_another_versions_failure_undoes_no_pass(team, audit, tmp_path, receipts):
    repo, colleague = team(receipts)
    edit_skill(colleague, "theirs", step=BROKEN)
    evaluate(colleague, "--offline", code=1)
    ship(repo, "ours")
    repo.follow(publish(repo))
    colleague.comet("evidence", "sync")
    report = audit(repo)
    assert {s["standing"] for c in report["commits"] for s in c["skills"]} == {"allowed"}
    repo.git("tag", "v2")
    repo.push("origin", "v2")
    now, exported = release_of(repo)["now"], checked_bundle(repo, tmp_path)["when_exported"]
    assert (now["status"], now["reason"]) == ("passed", exported["reason"])


@with_and_without_receipts
@pytest.mark.parametrize("mood", ["fails", "is cut off"])
def test_a_late_trial_of_the_same_version_counts_and_accuses_no_push(
    team, audit, tmp_path, receipts, mood
):
    repo, colleague = team(receipts)
    began = tmp_path / "began"
    flag = moody(repo, tmp_path, BROKEN if mood == "fails" else f"touch {began}; sleep 300")
    colleague.git("pull", "-q", repo.path, "main")
    run = "git-comet eval --no-control --offline"
    if mood != "fails":
        run += f" & until [ -e {began} ]; do sleep 0.05; done; kill -KILL $!; wait $!"
    assert colleague.run("sh", "-c", run, code=None).code
    flag.unlink()
    evaluate(repo)
    time.sleep(1)  # So that the commit is dated after its trials, as after a rebase.
    repo.git("commit", "-q", "--amend", "-m", "Reworded")
    repo.push()
    repo.git("tag", "v1")
    repo.push("origin", "v1")
    repo.follow(publish(repo))
    colleague.comet("evidence", "sync")
    assert audit(repo)["commits"][0]["skills"][0]["standing"] == "allowed_then"
    repo.git("tag", "v2")
    refused(repo, "origin", "v2")
    now = release_of(repo)["now"]
    exported = checked_bundle(repo, tmp_path, code=int(mood == "fails"))["when_exported"]
    assert (now["status"], now["reason"]) == (exported["status"], exported["reason"])


def test_a_failure_that_the_pusher_had_still_accuses(team, audit, tmp_path):
    repo, colleague = team()
    flag = moody(repo, tmp_path, BROKEN)
    colleague.git("pull", "-q", repo.path, "main")
    evaluate(colleague, code=1)
    colleague.comet("evidence", "sync")
    flag.unlink()
    evaluate(repo, "--trials", "4", code=1)
    bypass(repo)
    audit(repo, code=1)


def test_worth_that_needed_no_trial_is_a_moment_of_its_own(governed, audit, tmp_path):
    repo = governed(confidence=FEW)
    flag = moody(repo, tmp_path, BROKEN)
    flag.unlink()
    repo.comet("eval", "--trials", "4")
    repo.configure(gate={"confidence": FEW, "require_help": True})
    repo.commit("Ask for worth")
    repo.push()
    assert repo.comet("eval", "--worth", "--json").json["ran"] == 0
    repo.git("tag", "skills/greet/v1.0.0")
    repo.push("origin", "skills/greet/v1.0.0")
    flag.touch()
    evaluate(repo, "--trials", "10", code=1)
    repo.comet("evidence", "sync")
    audit(repo)


@pytest.mark.parametrize("last_step", ["an edit", "a move"])
def test_the_audit_lists_the_earlier_versions_that_the_hook_does(governed, audit, last_step):
    repo = governed(confidence=FEW)

    def amend(mark, step=WORKING):
        repo.skill(step=f"{step} # {mark}")
        repo.git("commit", "-qa", "--amend", "--no-edit")

    edit_skill(repo, "fails", step=BROKEN)
    evaluate(repo, code=1)
    amend("undecided")
    evaluate(repo, "--max-trials", "1", code=1)
    amend("good")
    evaluate(repo)
    if last_step == "a move":
        (repo.path / "team").mkdir()
        repo.git("mv", "skills/greet", "team/greet")
        repo.commit()
    said = re.search(r"earlier versions? failed or went undecided \((.*?)\)", repo.push().text)
    (skill,) = audit(repo)["commits"][0]["skills"]
    scores = [
        f"{v['passed']}/{v['trials']} at {v['commit'][:7]}" for v in skill["earlier_failures"]
    ]
    assert len(scores) == 2 and re.findall(r"\d+/\d+ at \w{7}", said[1]) == scores
