"""Which records `eval` and a push publish, and when."""

import os
import signal
import subprocess
import time

import pytest

from tests.support.guides import edit_guide, guided
from tests.support.ledgers import predicates
from tests.support.pushes import LEDGER, edit_skill, evaluate, records, refs, refused, ship
from tests.support.repos import BROKEN, WORKING, Repo

pytestmark = pytest.mark.slow

OTHER_TASK = {"prompt": "Buy.", "checks": [{"file": "greeting.txt", "contains": "hel"}]}


def published(remote):
    """All that the history of a remote's ledger holds."""
    return remote.git("log", "-p", "-m", LEDGER) if LEDGER in refs(remote) else ""


def outcomes(remote):
    return sorted(trial["outcome"] for trial in predicates(remote, "trial").values())


def private_skill(repo, path="skills/buy-acme"):
    repo.write(f"{path}/SKILL.md", f"---\nname: buy-acme\ndescription: Buys.\n---\n$ {WORKING} #\n")
    repo.write(f"{path}/evals/buy/task.yaml", OTHER_TASK)
    return repo.commit("Add a private Skill")


@pytest.fixture
def shipped(governed):
    repo = governed()
    ship(repo, "first")
    return repo


def test_a_failure_reaches_the_next_clone_and_nothing_else_does(shipped, tmp_path):
    repo = shipped
    repo.git("switch", "-qc", "private")
    private_skill(repo)
    secret = edit_skill(repo, "secret")
    evaluate(repo, "--offline")
    repo.git("switch", "-q", "main")
    repo.skill("skills/new")
    edit_skill(repo, "bad", step=BROKEN)
    assert "published the records of skills/greet to origin" in evaluate(repo, code=1).stderr
    assert outcomes(repo.remote) == ["failed", "passed"]
    for word in ("buy-acme", "skills/new", secret):
        assert word not in published(repo.remote)
    other = repo.remote.clone(tmp_path / "other")
    edit_skill(other, "bad", step=BROKEN)
    assert evaluate(other, "--json", code=1).json["ran"] == 0
    repo.comet("evidence", "sync")
    assert records(repo.remote) == records(repo)


@pytest.mark.parametrize("way", ["--offline", "--worktree", "--plan", "setting"])
def test_what_publishes_nothing(shipped, way):
    repo, before = shipped, records(shipped.remote)
    edit_skill(repo, "earlier", step=BROKEN)
    evaluate(repo, "--offline", code=1)
    edit_skill(repo, "bad", step=BROKEN)
    repo.git("config", "comet.publish", str(way != "setting"))
    evaluate(repo, *[way] * (way != "setting"), code=None)
    assert records(repo.remote) == before


def test_a_remote_out_of_reach_is_a_warning_and_the_next_eval_makes_up_for_it(shipped):
    repo = shipped
    edit_skill(repo, "second")
    away = repo.remote.path.rename(repo.remote.path.with_name("away"))
    assert "warning: these records are only in this clone" in evaluate(repo).stderr
    away.rename(repo.remote.path)
    assert evaluate(repo, "--json").json["ran"] == 0
    assert records(repo.remote) == records(repo)


def test_a_moved_skill_from_the_work_tree_with_its_signatures(governed, ci):
    repo = governed(require_signatures=True, signers=[ci.signer()])
    ci.use_in(repo)
    ship(repo, "first")
    (repo.path / "tools").mkdir()
    repo.git("mv", "skills/greet", "tools/greet")
    repo.skill("tools/greet", BROKEN)
    evaluate(repo, "--worktree", "--record", code=1)
    assert outcomes(repo.remote) == ["failed", "passed"]
    assert records(repo.remote) == records(repo)


@pytest.mark.parametrize("command", [("eval", "--shard", "1/1"), ("task", "calibrate", "house")])
def test_a_guide_on_any_branch_of_the_remote_is_published(empty_repo, command):
    repo, remote = empty_repo, empty_repo.add_remote()
    guided(repo, confidence={})
    repo.push("origin", "HEAD:refs/heads/topic")
    edit_guide(repo, "bad", BROKEN)
    repo.comet(*command, code=None)
    assert outcomes(remote) and records(remote) == records(repo)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_trial_that_was_cut_off_is_published(shipped, number):
    repo = shipped
    edit_skill(repo, "slow", step="sleep 5")
    argv, running = ["git-comet", "eval", "--no-control"], repo.path / ".git/comet/running"
    with subprocess.Popen(argv, cwd=repo.path, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(f.stat().st_size for f in running.glob("*")):
            time.sleep(0.02)
        os.kill(process.pid, number)
    if number == signal.SIGKILL:
        edit_skill(repo, "quick")
        evaluate(repo)
    faults = [trial.get("fault") for trial in predicates(repo.remote, "trial").values()]
    assert [fault["kind"] for fault in faults if fault] == ["cut_off"]


def test_deleting_the_ref_erases_no_failure(repo):
    edit_skill(repo, "bad", step=BROKEN)
    evaluate(repo, code=1)
    repo.git("update-ref", "-d", LEDGER)
    assert repo.statuses() == {"skills/greet": "failing"}


def test_an_amended_failure_raises_the_bar_on_a_remote_that_gets_only_some(governed, tmp_path):
    repo = governed(confidence={})
    repo.skill(step=BROKEN)
    repo.commit()
    evaluate(repo, "--offline", code=1)
    repo.git("reset", "-q", "--hard", "origin/main")
    repo.git("switch", "-qc", "private")
    private_skill(repo)
    evaluate(repo, "--offline")
    repo.git("switch", "-q", "main")
    edit_skill(repo, "mended")
    evaluate(repo, "--offline", "--max-trials", "1", code=None)
    repo.configure(gate={"confidence": {}, "draft_refs": ["refs/heads/*"]})
    repo.commit()
    mirror = Repo.create(tmp_path / "mirror.git", "--bare")
    repo.push(mirror.path, "main")
    assert "buy-acme" not in published(mirror)
    other = mirror.clone(tmp_path / "other")
    edit_skill(other, "third")
    found = evaluate(other, "--max-trials", "1", "--json", code=None).json
    assert found["skills"][0]["confidence"]["attempt"] == 3


def test_control_trials_of_another_branch_go_along_where_worth_rests_on_them(governed, tmp_path):
    repo = governed(confidence={}, require_help=True)
    repo.remote.comet("hooks", "install")
    repo.git("switch", "-qc", "other")
    edit_skill(repo, "other", "skills/other")
    repo.comet("eval", "--worth")
    repo.git("switch", "-q", "main")
    edit_skill(repo, "first")
    repo.comet("eval", "--for-push")
    repo.push()
    trials = predicates(repo.remote, "trial").values()
    assert {t["treatment"] for t in trials if t["skill"] == "skills/other"} == {"control"}
    repo.remote.clone(tmp_path / "fresh").comet("gate")


@pytest.mark.parametrize("option", ["--dry-run", "-qn", "refused"])
def test_a_push_that_does_not_happen_publishes_no_new_skill(shipped, option):
    repo, before = shipped, records(shipped.remote)
    private_skill(repo)
    evaluate(repo)
    if option == "refused":
        edit_skill(repo, "untried")
        refused(repo)
        repo.git("reset", "-q", "--hard", "HEAD~")
    else:
        repo.push(option, "origin", "main")
    assert records(repo.remote) == before
    repo.push()
    assert records(repo.remote) == records(repo)


def test_a_thrown_away_commit_leaves_no_trace(governed):
    repo = governed(require_checks=True)
    repo.configure(loop={"checks": [{"id": "clean", "run": "test ! -e secret || ! cat secret"}]})
    repo.commit()
    repo.git("switch", "-qc", "mistake")
    repo.write("secret", "DB_PASSWORD=swordfish")
    mistake = private_skill(repo)
    repo.comet("verify", code=1)
    evaluate(repo)
    repo.git("switch", "-q", "main")
    repo.git("branch", "-qD", "mistake")
    repo.comet("verify")
    repo.push()
    assert predicates(repo.remote, "check")
    for word in ("swordfish", "buy-acme", mistake):
        assert word not in published(repo.remote)


@pytest.mark.parametrize("name", ["internal", "upstream"])
def test_a_private_remote_gives_only_what_is_judged(shipped, tmp_path, name):
    repo = shipped
    internal = repo.remote.clone(tmp_path / "internal.git", "--mirror")
    colleague = internal.clone(tmp_path / "colleague")
    colleague.comet("hooks", "install")
    ship(colleague, "theirs")
    colleague.git("switch", "-qc", "private")
    private_skill(colleague)
    evaluate(colleague)
    colleague.push()
    repo.git("remote", "add", name, internal.path)
    repo.git("pull", "-q", name, "main")
    edit_skill(repo, "mine", "skills/two")
    evaluate(repo, "two")
    for remote in (name, "origin"):
        repo.push(remote, "main")
        repo.comet("evidence", "sync", remote)
    assert "buy-acme" not in published(repo) + published(repo.remote)
    repo.remote.clone(tmp_path / "fresh").comet("gate")

    repo.git("fetch", "-q", name)
    repo.git("switch", "-q", "private")
    repo.comet("gate")
    repo.comet("evidence", "sync", "origin")
    assert "buy-acme" in published(repo) and "buy-acme" not in published(repo.remote)


def test_a_release_and_a_purge_take_no_private_record_along(governed, tmp_path):
    repo = governed(allow_purge=True)
    repo.remote.comet("hooks", "install")
    repo.git("switch", "-qc", "private")
    private_skill(repo)
    evaluate(repo)
    repo.git("switch", "-q", "main")
    edit_skill(repo, "first")
    evaluate(repo)
    repo.comet("publish", "greet", "1.0.0")
    repo.push("--tags", "origin", "main")
    repo.comet("evidence", "purge", "--containing", "Done", "--reason", "A test")
    assert "buy-acme" not in published(repo.remote)
    assert "Done" not in published(repo) + published(repo.remote)
    fresh = repo.remote.clone(tmp_path / "fresh")
    assert "lacks" not in fresh.comet("audit").text
    fresh.comet("evidence", "export", "greet", "1.0.0")
