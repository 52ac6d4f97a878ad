import pytest

from tests.support.ledgers import predicates
from tests.support.pushes import (
    LEDGER,
    edit_skill,
    evaluate,
    ledger_without,
    listed,
    quick,
    records,
    refs,
    refused,
)

pytestmark = pytest.mark.slow

SKIP = ("--no-verify", "origin")


@pytest.fixture
def served(governed):
    repo = governed()
    repo.remote.comet("hooks", "install")
    edit_skill(repo, "first")
    return repo


def test_no_verify_is_refused_and_the_printed_command_recovers(served):
    result = refused(served, *SKIP, "HEAD")
    assert listed(result) == {"skills/greet": "missing"}
    served.follow(result)
    served.push(*SKIP, "HEAD")


def test_a_receipt_puts_no_client_behind(served):
    evaluate(served)
    for number in range(3):
        served.commit(f"Touch nothing, {number}")
        served.push("--no-verify", "--atomic", "origin", "HEAD", LEDGER)
    assert refs(served.remote)[LEDGER] == refs(served)[LEDGER]


def test_ledger_and_branch_in_one_atomic_push(served):
    evaluate(served)
    refused(served, *SKIP, "HEAD")
    served.push("--atomic", *SKIP, "HEAD", LEDGER)
    assert refs(served.remote)["refs/heads/main"] == served.head


@pytest.mark.parametrize("hook", ["pre-push", "pre-receive"])
def test_the_ledger_only_grows(served, hook):
    evaluate(served)
    served.push()
    whole = refs(served.remote)[LEDGER]
    thinner = ledger_without(served, predicates(served, "trial"))
    for update in (f":{LEDGER}", f"+{LEDGER}~:{LEDGER}", f"{thinner}:{LEDGER}"):
        result = refused(served, *SKIP[hook == "pre-push" :], update)
        assert "the ledger only grows" in result.text
    assert refs(served.remote)[LEDGER] == whole


def test_a_client_reports_and_restores_what_an_unguarded_remote_lost(governed):
    repo = governed()
    edit_skill(repo, "first")
    evaluate(repo)
    repo.push()
    repo.push(*SKIP, f"{ledger_without(repo, predicates(repo, 'trial'))}:{LEDGER}")
    for command in ("gate", "audit", "evidence sync"):
        assert "1 record removed" in repo.comet(*command.split()).text
    assert records(repo.remote) == records(repo)
    assert len(predicates(repo.remote, "trial")) == 1


def test_the_ledger_can_be_a_branch(governed, tmp_path):
    repo = governed(ledger_branch="evidence")
    repo.remote.comet("hooks", "install")
    edit_skill(repo, "first")
    evaluate(repo)
    repo.push()
    assert sorted(ref for ref in refs(repo.remote) if "/receipts/" not in ref) == [
        "refs/heads/evidence",
        "refs/heads/main",
    ]
    repo.remote.clone(tmp_path / "other").comet("gate")
    refused(repo, *SKIP, ":evidence")


def test_a_push_that_lowers_the_threshold_meets_the_old_one(served):
    evaluate(served)
    quick(served, min_trials=2)
    served.commit()
    served.push()
    edit_skill(served, "second")
    quick(served)
    served.commit()
    evaluate(served, "--trials", "1", code=1)
    served.comet("evidence", "sync")
    assert listed(refused(served, *SKIP, "HEAD")) == {"skills/greet": "incomplete"}
