import pytest

from comet_git.evidence.ledger import Ledger
from comet_git.git.repository import Repository
from comet_git.model.grants import Approval
from tests.support.ledgers import predicates
from tests.support.repos import GREETING_TASK, SHELL_AGENT, WORKING

pytestmark = pytest.mark.slow

EVERYTHING = ["publish", "loosen_policy", "change_agent", "remove_failing_task"]


def test_loosening_needs_an_approver_and_binds_the_exact_edit(governed, ci, manager, tmp_path):
    signers = [ci.signer(), manager.signer("approve")]
    policy = {"min_trials": 1, "signers": signers, "require_approval": EVERYTHING}
    repo = governed(**policy)
    repo.remote.comet("hooks", "install")
    repo.configure(gate={**policy, "min_pass_rate": 0.7})
    repo.commit("Lower the bar")
    repo.push("origin", "HEAD:refs/heads/proposal")

    result = repo.push(code=1)
    assert "loosens gate.min_pass_rate from 0.8 to 0.7; that needs an approval" in result.text
    assert "an approver elsewhere needs this commit on the remote" in result.text
    assert repo.push("--no-verify", "origin", "HEAD", code=1).next.startswith(result.next)
    assert repo.comet("gate", "--base", "origin/main", code=1).next == result.next
    ci.use_in(repo)
    assert "signed by ci, who may not approve" in repo.follow(result, code=1).text

    office = repo.remote.clone(tmp_path / "office")
    office.git("update-ref", "-d", "refs/remotes/origin/proposal")
    office.follow(office.comet("approve", "origin/proposal", code=2))
    manager.use_in(office)
    preview = office.comet("approve", "origin/proposal", "--reason", "Noisy tasks", "--dry-run")
    assert office.git("for-each-ref", "refs/comet/evidence") == ""
    office.follow(office.follow(preview))
    assert "already approved by manager" in office.follow(result).text
    (approval,) = predicates(office, "approval").values()
    assert (approval["action"], approval["reason"]) == ("loosen_policy", "Noisy tasks")

    repo.configure(gate={**policy, "min_pass_rate": 0.6})
    repo.commit("Lower it further")
    repo.push(code=1)
    repo.git("reset", "-q", "--hard", "HEAD~")
    repo.git("commit", "-q", "--amend", "-m", "The same edit in another commit")
    assert "approved by manager" in repo.push().text

    repo.configure(gate={**policy, "min_pass_rate": 0.9})
    repo.commit("Raise the bar")
    repo.push()
    repo.git("rm", "-rq", ".comet-git")
    repo.commit("Drop the policy")
    assert "gate.require_approval" in repo.push(code=1).text


def test_nobody_makes_themselves_an_approver(governed, manager, stranger):
    policy = {"signers": [manager.signer("approve")], "require_approval": ["loosen_policy"]}
    repo = governed(**policy)
    repo.configure(gate={**policy, "min_trials": 1, "signers": [stranger.signer("approve")]})
    repo.commit()
    stranger.use_in(repo)
    assert "not in gate.signers" in repo.comet("approve", code=1).text

    # The command refuses, so they write the record without it.
    (wanted,) = repo.comet("approve", "--dry-run", "--json").json["approvals"]
    fields = {name: wanted[name] for name in ("action", "subject", "content", "summary")}
    Ledger(Repository(repo.path)).append(
        [Approval(id="1", commit=repo.head, created="", **fields)], sign=True
    )
    said = repo.push(code=1).text
    assert "untrusted" in said and "its approval is signed by SHA256:" in said


def test_changing_the_agent_and_publishing_need_approval(governed):
    repo = governed(require_approval=EVERYTHING)
    repo.skill()
    repo.write("agent.sh", SHELL_AGENT + "# Another program.\n")
    repo.commit()
    repo.comet("eval", "--no-control")
    repo.git("tag", "unmerged")
    assert "changes agent" in repo.push("origin", "unmerged", code=1).text
    result = repo.push(code=1)
    assert "approval change_agent" in result.text
    repo.follow(result)
    assert "approved by Test Author" in repo.push().text

    repo.git("tag", "skills/greet/v1.0.0")
    repo.git("tag", "skills/greet/v2.0.0")
    result = repo.push("origin", "skills/greet/v1.0.0", code=1)
    assert "publishes skills/greet 1.0.0; that needs an approval" in result.text
    repo.follow(result)
    repo.push("origin", "skills/greet/v1.0.0")
    repo.push("origin", "skills/greet/v2.0.0", code=1)


def test_the_verifiers_own_sandbox_is_a_part_of_the_agent(governed):
    repo = governed(require_approval=["change_agent"])
    repo.configure(loop={"sandbox": {"kind": "docker", "image": "another"}})
    repo.commit()
    assert "changes loop.sandbox; that needs an approval" in repo.push(code=1).text


def test_only_a_task_that_was_failing_needs_approval_to_go(governed):
    repo = governed(require_approval=["remove_failing_task"])
    repo.skill(step=f"{WORKING}; touch hard easy")
    for name in ("hard", "easy"):
        task = {**GREETING_TASK, "checks": [{"file": name}]}
        repo.write(f"skills/greet/evals/{name}/task.yaml", task)
    repo.commit()
    repo.comet("eval", "--no-control")
    repo.push()

    repo.skill(step=f"{WORKING}; touch easy")
    repo.commit("Break what the hard task checks")
    repo.comet("eval", "--no-control", code=1)
    # A further edit and a move, so that the failure is with neither the old Skill nor the new.
    repo.skill(step=f"{WORKING}; touch easy other")
    repo.git("rm", "-rq", "skills/greet/evals/hard", "skills/greet/evals/easy")
    repo.git("mv", "skills", "moved")
    repo.commit("Hide that")
    repo.comet("eval", "--no-control")
    result = repo.push(code=1)
    assert "removes hard from moved/greet, where it was failing" in result.text
    repo.follow(result)
    repo.push()
