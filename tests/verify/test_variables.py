"""A check that lacks a variable of `loop.env` may skip a test, so its pass is in doubt."""

import os
import pty
import select
import subprocess
import termios
import time

import pytest

from tests.support.loops import commit_text, runs_of, with_checks
from tests.support.pushes import listed, refused

pytestmark = pytest.mark.slow

SKIPS = 'test -z "$PG_URL" || test "$PG_URL" = sound'
BROKEN, SOUND = {"PG_URL": "broken-secret"}, {"PG_URL": "sound"}


@pytest.fixture
def repo(empty_repo):
    repo = empty_repo
    repo.write("test.sh", SKIPS)
    configure(repo)
    repo.remote = repo.add_remote()
    repo.comet("hooks", "install")
    repo.push()
    return repo


def configure(repo, **loop):
    check = {"id": "db", "run": "sh test.sh"}
    with_checks(repo, check, gate={"require_checks": True}, **loop, run_on_push=True)


def listing_it(repo):
    configure(repo, env=["PG_URL", "PIP_INDEX_URL", "CI"])
    repo.comet("verify", env=SOUND)
    repo.push()


def decline(repo, said):
    repo.run("sh", "-c", said.text.partition("from now on: ")[2].splitlines()[0])


def test_an_old_commit_gets_the_variable_that_head_has_listed_since(repo):
    repo.env |= BROKEN
    commit_text(repo, "app", "1")
    repo.git("tag", "v1")
    commit_text(repo, "test.sh", "true")
    listing = repo.follow(repo.push("origin", "v1", code=1), stdin="PG_URL\n", cwd=".comet-git")
    repo.follow(listing, cwd=".comet-git")
    assert "it is not set" in repo.push("origin", "v1", env={"PG_URL": ""}, code=1).text
    assert listed(repo.push("origin", "v1", code=1)) == {"check db": "failing"}


def test_someone_elses_old_commit_gets_what_the_default_branch_lists_and_not_what_head_does(repo):
    repo.git("switch", "-c", "theirs")
    repo.write("test.sh", "env | grep secret | cut -d= -f1; ! env | grep -q secret")
    repo.git("commit", "-am", "Edit", "--author", "Other <other@example.com>")
    repo.git("switch", "main")
    repo.comet("verify", "--rev", "theirs")
    listing_it(repo)
    configure(repo, env=["PG_URL", "MINE"])
    repo.env |= {**BROKEN, "MINE": "my-secret"}
    said = repo.follow(repo.push("origin", "theirs", code=1), code=1).text
    assert "    PG_URL\n" in said and "    MINE\n" not in said


def test_no_clone_passes_without_a_listed_variable_unless_it_declines_it(repo, tmp_path):
    listing_it(repo)
    other = repo.remote.clone(tmp_path / "other")
    other.comet("hooks", "install")
    assert runs_of(other) == [("passed", True)]
    commit_text(other, "app", "")
    stopped = other.push(code=1, env={"PG_URL": ""})
    assert "do not get PG_URL, so" in stopped.text and "it is not set" in stopped.text
    other.comet("verify", "--fresh", code=3)
    other.follow(stopped, stdin="broken\n", code=1)

    commit_text(other, "app", "edited")
    decline(other, other.comet("verify", code=3))
    assert "without CI, PG_URL" in other.push().text
    repo.git("pull", "-q", "origin", "main")
    assert "do not get PG_URL" in repo.push("origin", "HEAD:topic", code=1).text
    decline(repo, repo.comet("verify", code=3))
    assert runs_of(repo) == [("passed", True)]
    repo.comet("gate")
    repo.comet("gate", env=SOUND, code=1)
    assert runs_of(repo, env=SOUND) == [("passed", False)]


def test_a_pass_without_a_variable_clears_no_failure_that_had_it(repo):
    listing_it(repo)
    repo.git("config", "comet.without", "OTHER, PG_URL")
    commit_text(repo, "app", "")
    repo.push()
    failed = repo.push("origin", "HEAD:topic", env=BROKEN, code=1)
    assert "running the check db" in failed.text and listed(failed) == {"check db": "failing"}
    for options in (("--fresh",), ("--worktree",), ()):
        unrepeated = repo.comet("verify", *options, code=1)
        assert "set PG_URL" in unrepeated.text
    assert listed(refused(repo, "origin", "HEAD:topic")) == {"check db": "failing"}
    assert "flaky" in repo.follow(unrepeated, stdin="sound\n").text
    repo.push("origin", "HEAD:topic")


def test_a_pass_with_the_variable_on_the_work_tree_is_recorded_beside_one_without(repo):
    repo.git("config", "comet.without", "PG_URL")
    configure(repo, env=["PG_URL"])
    repo.comet("verify")
    repo.push()
    repo.env |= SOUND
    configure(repo, env=["PG_URL"])
    repo.git("config", "comet.runOnPush", "false")
    repo.comet("verify", "--worktree")
    stale = refused(repo, "origin", "HEAD:topic")
    assert listed(stale) == {"check db": "stale"} and "reused" in repo.follow(stale).text
    repo.push("origin", "HEAD:topic")


@pytest.mark.parametrize("checked_out", ["old", "main"])
def test_a_branch_from_before_the_listing_needs_the_variable_wherever_head_is(repo, checked_out):
    repo.git("switch", "-c", "old")
    commit_text(repo, "app", "")
    repo.git("switch", "main")
    listing_it(repo)
    repo.git("switch", checked_out)
    decline(repo, repo.comet("verify", "--rev", "old", code=3))
    assert "without" in repo.comet("verify", "--rev", "old").text
    assert listed(repo.push("origin", "old", env=BROKEN, code=1)) == {"check db": "failing"}


def test_a_pass_from_before_the_listing_is_stale_where_the_variable_is_set(repo):
    repo.git("tag", "v1")
    listing_it(repo)
    repo.comet("gate", "v1")
    assert listed(repo.push("origin", "v1", env=BROKEN, code=1)) == {"check db": "failing"}


def test_a_branch_that_takes_a_variable_out_does_not_get_it(repo):
    listing_it(repo)
    with_checks(repo, {"id": "own", "run": "! env | grep secret"}, env=[])
    repo.git("config", "comet.without", "PG_URL")
    repo.comet("verify", "--check", "own", env=BROKEN)


@pytest.mark.parametrize("value", [{}, {"PG_URL": ""}])
def test_a_failure_names_the_listed_variable_that_is_not_set(repo, value):
    repo.env |= value
    repo.write("test.sh", "printenv PG_URL | grep -q .")
    configure(repo, env=["PG_URL"])
    assert "did not get PG_URL, which loop.env lists" in repo.comet("verify", code=1).text
    configure(repo, env=["PG_URL"], setup={"run": "sh test.sh"})
    assert "did not get PG_URL" in repo.comet("verify", "--json", code=3).json["error"]["message"]
    repo.follow(repo.comet("verify", code=3), stdin="sound\n")


def test_init_lists_a_variable_once_and_changes_nothing_else(repo):
    repo.comet("hooks", "uninstall")
    repo.comet("init", "--env", "A", "--env", "A")
    repo.comet("init", "--env", "not a name", code=2)
    lines = repo.git("diff", "-U0").splitlines()[5:]
    assert [line.strip("+ ") for line in lines] == ["env:", "- A"]
    assert not (repo.path / ".git/hooks/pre-push").exists()


def test_next_does_not_show_the_value_that_is_typed(repo):
    listing_it(repo)
    commit_text(repo, "app", "")
    command = repo.comet("verify", code=3).next
    ours, theirs = pty.openpty()
    options = {"cwd": repo.path, "stdin": theirs, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(["sh", "-c", command], **options) as asking:
        while termios.tcgetattr(ours)[3] & termios.ECHO:
            assert asking.poll() is None
            time.sleep(0.01)
        os.write(ours, b"sound\n")
    assert asking.returncode == 0 and termios.tcgetattr(ours)[3] & termios.ECHO
    assert not select.select([ours], [], [], 0)[0]
    os.close(ours)
    os.close(theirs)


def test_next_leads_on_from_a_variable_that_only_the_hook_has(repo):
    listing_it(repo)
    repo.git("config", "comet.without", "PG_URL")
    repo.git("config", "comet.runOnPush", "false")
    commit_text(repo, "app", "")
    repo.comet("verify")
    repo.follow(repo.push(env=SOUND, code=1), stdin="sound\n")
    repo.push(env=SOUND)


@pytest.mark.parametrize("form", [(), ("--request",)])
def test_verify_runs_the_checks_of_a_change_that_has_passed(loop, form):
    repo = loop.repo
    repo.write("test.sh", SKIPS)
    loop.configure(checks=[{"id": "db", "run": "sh test.sh"}], env=["PG_URL"])
    repo.git("config", "comet.without", "PG_URL")
    loop.submitted()
    loop.verify()
    repo.comet("verify", *form, env={"OTHER": "x"}, code=3)
    assert "running" not in repo.comet("verify", *form).text
    assert "running the check db" in repo.comet("verify", *form, "--fresh").text
    (run,) = loop.verify(*form, env=SOUND)["verification"]["checks"]
    assert not run["reused"] and "PG_URL" not in run["without"]
    failed = repo.comet("verify", *form, "--fresh", env=BROKEN, code=1)
    assert "check db  failed" in failed.text
    repo.follow(failed, env=BROKEN, code=1)
    assert len(loop.requests) == 1
