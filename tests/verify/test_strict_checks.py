"""A project's checks and setup stop at a failure, and what a lax shell passed is run again."""

import json

import pytest
from msgspec.structs import replace

from comet_git.evidence.ledger import Ledger
from comet_git.git.repository import Repository
from comet_git.model.change_records import CheckRecord, Verification
from comet_git.model.check import CheckOutcome
from comet_git.model.codec import decode
from comet_git.model.records import FIRST_GRADING
from tests.support.ledgers import predicates, rewrite_ledger
from tests.support.loops import commit_text, place, runs_of, with_checks
from tests.support.pushes import listed, refused

pytestmark = pytest.mark.slow

PIPED = {"id": "piped", "run": "grep good app.txt | cat", "inputs": ["app.txt"]}
PLAIN = {"id": "plain", "run": "test -f app.txt", "inputs": ["app.txt"]}


def as_lax_passes(repo):
    """Makes the ledger what a lax shell would have left, in which every check passed."""
    lax, records = {"grading": FIRST_GRADING, "outcome": CheckOutcome.PASSED}, []
    for found in predicates(repo, "check").values():
        records.append(replace(decode(CheckRecord, found), **lax))
    for found in predicates(repo, "verification").values():
        record = decode(Verification, found)
        records.append(replace(record, checks=tuple(replace(c, **lax) for c in record.checks)))
    rewrite_ledger(repo, {}, afresh=True)
    Ledger(Repository(repo.path)).append(records)
    for path in (repo.path / ".git/comet/checks").glob("*.json"):
        if not path.stat().st_size:  # The mark that a check ran here, which that release lacked.
            path.unlink()
            continue
        saved = json.loads(path.read_text())
        record = saved.pop("record")
        run = {**saved, "id": record["name"], **lax}
        path.write_text(json.dumps({"run": run, "reads": record["reads"]}))


@pytest.fixture
def upgraded(empty_repo):
    """A repository whose check `piped` fails, and has a lax pass."""
    commit_text(empty_repo, "app.txt", "bad")
    with_checks(empty_repo, PIPED, PLAIN, gate={"require_checks": True})
    empty_repo.add_remote()
    empty_repo.comet("verify", code=1)
    as_lax_passes(empty_repo)
    return empty_repo


def test_an_earlier_line_or_a_pipe_fails_a_check_and_a_setup(empty_repo):
    scripts = ["false\necho finished", "false 2>&1 | tee test.log", "set -euo pipefail\ntrue"]
    with_checks(empty_repo, *({"run": script} for script in scripts))
    outcomes = [outcome for outcome, _ in runs_of(empty_repo, code=1)]
    assert outcomes == ["failed", "failed", "passed"]
    with_checks(empty_repo, "true", setup={"run": "false | cat\ntrue"})
    assert "loop.setup failed" in empty_repo.comet("verify", code=3).text


def test_a_lax_pass_is_stale_only_where_a_strict_shell_could_overturn_it(upgraded):
    upgraded.comet("hooks", "install")
    refusal = refused(upgraded)
    assert listed(refusal) == {"check piped": "stale", "check plain": "passed"}
    assert "went on after a failing command" in refusal.text
    assert refusal.next == "git comet verify"
    assert runs_of(upgraded, code=1) == [("failed", False), ("passed", True)]
    assert listed(refused(upgraded))["check piped"] == "failing"


def test_a_push_from_before_the_upgrade_is_not_accused(upgraded):
    upgraded.push("origin", "main", env={"GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z"})
    upgraded.comet("verify", code=1)
    upgraded.comet("audit")


def test_a_push_after_a_strict_failure_is_accused(upgraded):
    upgraded.comet("verify", code=1)
    upgraded.push("origin", "main", env={"GIT_COMMITTER_DATE": "2099-01-01T00:00:00Z"})
    assert "check piped" in upgraded.comet("audit", code=1).text


@pytest.mark.parametrize(("script", "phase"), [("true | true", "verify"), ("true", "archive")])
def test_a_change_that_passed_under_a_lax_shell_is_verified_again(loop, script, phase):
    loop.configure(checks=[{"id": "tests", "run": script}])
    loop.submitted()
    loop.verify()
    as_lax_passes(loop.repo)
    assert place(loop.change("next")) == (phase, "active")
    said = loop.repo.comet("change", "next")
    assert ("went on after a failing command" in said.text) == (phase == "verify")
    loop.repo.follow(said)
    assert place(loop.change("archive", "login")) == ("archive", "done")


def test_verify_names_the_failing_command_after_any_amount_of_output(empty_repo):
    with_checks(empty_repo, {"id": "tests", "run": "seq 5000\nfalse && echo ok\necho done"})
    assert "exit 1 at line 2: false && echo ok" in empty_repo.comet("verify", code=1).text
