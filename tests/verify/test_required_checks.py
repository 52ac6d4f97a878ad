"""`gate.require_checks`, and the checks as policy."""

import pytest

from comet_git.project.documents import validate
from tests.support.ledgers import predicates
from tests.support.loops import commit_text, runs_of, with_checks
from tests.support.pushes import allowed_everywhere, listed, refused, refused_everywhere

pytestmark = pytest.mark.slow

CHECK = {"id": "tests", "run": "grep -q good src/app.txt", "inputs": ["src"]}
REQUIRED = {"require_checks": True}


@pytest.fixture
def gated(empty_repo):
    def make(check=CHECK, gate=REQUIRED, **loop):
        repo = empty_repo
        repo.write("src/app.txt", "good")
        repo.write("lock", "1")
        with_checks(repo, check, gate=gate, **loop)
        repo.remote = repo.add_remote()
        repo.comet("hooks", "install")
        first = refused(repo)
        assert listed(first) == {"check tests": "missing"}
        repo.follow(first)
        repo.push()
        return repo

    return make


def test_break_verify_refused_push_mend_accepted_push(gated):
    repo = gated()
    commit_text(repo, "src/app.txt", "bad")
    assert listed(refused_everywhere(repo)) == {"check tests": "stale"}
    repo.comet("verify", code=1)
    for ref in ("refs/heads/main", "refs/heads/topic", "refs/tags/v1"):
        assert listed(refused_everywhere(repo, ref)) == {"check tests": "failing"}
    assert repo.comet("gate", "--base", "origin/main", "--json", code=1).json["findings"]
    repo.push("origin", "HEAD:wip/x")
    commit_text(repo, "src/app.txt", "good again")
    repo.follow(refused(repo))
    allowed_everywhere(repo)
    repo.push()
    repo.comet("audit")
    for record in predicates(repo, "check").values():
        validate(record, "the record", "record-check")


def test_a_rebase_or_squash_keeps_a_pass_until_an_input_changes(gated):
    repo = gated(setup={"run": "cat extra || true", "inputs": ["lock"]})
    repo.git("switch", "-qc", "topic")
    repo.write("extra", "1")
    commit_text(repo, "src/app.txt", "good too")
    repo.comet("verify")
    repo.git("switch", "-q", "main")
    commit_text(repo, "README", "")
    repo.git("merge", "--squash", "topic")
    repo.commit("Squashed")
    repo.push()
    for path in ("lock", "extra"):
        commit_text(repo, path, "2")
        assert listed(refused(repo)) == {"check tests": "stale"}
        repo.git("reset", "-q", "--hard", "HEAD^")


@pytest.mark.parametrize("checks", [[{**CHECK, "run": "true"}], [{**CHECK, "advisory": True}], []])
def test_a_push_is_judged_by_the_default_branchs_checks_too(gated, checks):
    repo = gated()
    repo.write("src/app.txt", "bad")
    with_checks(repo, *checks)
    assert runs_of(repo, code=1)[-1] == ("failed", False)
    assert "then the config alone" in repo.comet("verify", code=1).text
    assert listed(refused_everywhere(repo))["check tests (default branch)"] == "failing"


def test_a_check_that_can_no_longer_pass_is_replaced_by_a_push_of_the_config_alone(gated, tmp_path):
    (tmp_path / "service").touch()
    repo = gated({"id": "tests", "run": f"test -e {tmp_path}/service"})
    (tmp_path / "service").unlink()
    with_checks(repo, gate=REQUIRED)
    assert listed(refused(repo)) == {"check loop.checks": "missing"}
    with_checks(repo, CHECK, gate=REQUIRED)
    repo.follow(refused(repo))
    repo.push()


def test_a_failure_stands_until_a_later_run_passes_and_that_is_shown(gated, tmp_path):
    repo = gated({"id": "tests", "run": f"test ! -e {tmp_path}/outage"})
    other = repo.remote.clone(tmp_path / "other")
    (tmp_path / "outage").touch()
    other.comet("verify", "--fresh", code=1)
    other.comet("evidence", "sync")
    assert listed(refused(repo, "origin", "HEAD:topic")) == {"check tests": "failing"}
    repo.comet("audit")
    assert runs_of(repo, code=1) == [("failed", False)]
    (tmp_path / "outage").unlink()
    assert runs_of(repo) == [("passed", False)]
    assert "after 2 failures" in repo.push("origin", "HEAD:topic").text


def test_an_unsigned_pass_counts_only_once_a_signer_has_verified(gated, ci):
    repo = gated()
    with_checks(
        repo, CHECK, gate={**REQUIRED, "require_signatures": True, "signers": [ci.signer()]}
    )
    repo.push()
    assert listed(refused(repo, "origin", "HEAD:topic")) == {"check tests": "untrusted"}
    ci.use_in(repo)
    repo.comet("verify")
    repo.push("origin", "HEAD:topic")


@pytest.mark.parametrize("ref", ["refs/heads/main", "refs/heads/topic", "refs/tags/v1"])
def test_audit_finds_a_tip_that_was_pushed_without_a_pass(gated, ref):
    repo = gated()
    commit_text(repo, "src/app.txt", "bad")
    if "tags" in ref:
        repo.git("tag", "v1")
    repo.push("--no-verify", "origin", f"HEAD:{ref}")
    said = repo.comet("audit", code=1).text
    assert "check tests" in said and "GOT PAST" in said


def test_the_server_refuses_and_audit_finds_a_push_past_it(gated):
    repo = gated()
    repo.remote.comet("hooks", "install")
    commit_text(repo, "src/app.txt", "good too")
    repo.follow(refused(repo, "--no-verify", "origin", "main"))
    repo.push("--no-verify", "origin", "main")
    repo.comet("audit")
    repo.remote.comet("hooks", "uninstall")
    commit_text(repo, "src/app.txt", "bad")
    repo.push("--no-verify", "origin", "main")
    assert "check tests" in repo.comet("audit", code=1).text


def test_the_checks_that_a_change_passed_still_stand_once_it_is_archived(loop, remote):
    loop.repo.configure(gate=REQUIRED)
    loop.configure(checks=[{"id": "tests", "run": "true"}], setup={"run": "ls -R"})
    loop.repo.push()
    take_through(loop, "a", "a")
    assert listed(loop.repo.push("origin", "a:main"))["check tests"] == "passed"


def take_through(loop, name, path):
    loop.repo.git("switch", "-q", "main")
    loop.open(name, items=1)
    loop.repo.write(path, "bad")
    loop.build()
    loop.submit()
    loop.verify()
    loop.change("archive")


def test_two_verified_changes_that_fail_together_do_not_land(loop, remote):
    repo = loop.repo
    loop.configure(checks=[{"id": "tests", "run": "! test -f a -a -f b"}])
    repo.push()
    take_through(loop, "a", "a")
    take_through(loop, "b", "b")
    repo.push("origin", "a:main")
    repo.git("rebase", "a")
    repo.comet("verify", code=1)
    assert listed(refused_everywhere(repo)) == {"change b": "passed", "check tests": "failing"}
    repo.push("--no-verify", "origin", "b:main")
    repo.comet("audit", code=1)


def test_replacing_a_check_needs_the_approval_for_a_loosening(loop, remote):
    repo = loop.repo
    repo.configure(gate={"require_approval": ["loosen_policy"]})
    loop.configure(checks=[{"id": "tests", "run": "! test -f a"}])
    repo.push()
    loop.configure(checks=[{"id": "tests", "run": "true"}])
    take_through(loop, "a", "a")
    result = refused_everywhere(repo)
    assert "loosens loop.checks" in result.text
    repo.follow(result)
    repo.push("origin", "a:main")
    repo.comet("audit")
