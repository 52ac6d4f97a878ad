"""A later policy neither clears nor accuses an earlier push."""

import time

import pytest

from tests.support.loops import Loop
from tests.support.pushes import edit_skill, evaluate, quick, refused, through_the_gate
from tests.support.repos import BROKEN

pytestmark = pytest.mark.slow

RC = "refs/tags/rc-*"


def later(repo, **policy):
    """Pushes a policy whose commit is dated after all that came before."""
    quick(repo, **policy)
    repo.env["GIT_COMMITTER_DATE"] = f"{int(time.time()) + 60} +0000"
    repo.commit("Change the policy")
    repo.push("origin", "main")


def broken_beside_main(repo, branch):
    edit_skill(repo, "first")
    through_the_gate(repo)
    repo.git("switch", "-c", branch)
    edit_skill(repo, "broken", step=BROKEN)
    repo.git("switch", "main")


@pytest.mark.parametrize("annotated", [(), ("-m", "Candidate")])
def test_a_new_draft_pattern_clears_no_bypassed_tag(governed, annotated):
    repo = governed()
    broken_beside_main(repo, "candidate")
    repo.git("tag", *annotated, "rc-1", "candidate")
    refused(repo, "origin", "rc-1")
    repo.push("--no-verify", "origin", "rc-1")
    later(repo, draft_refs=[RC])
    assert "rc-1" in repo.comet("audit", "rc-1", code=1).text


def test_dropping_a_draft_pattern_accuses_no_draft(governed, tmp_path):
    repo = governed(draft_refs=["refs/heads/wip/**", RC])
    broken_beside_main(repo, "wip/x")
    repo.git("tag", "rc-1", "wip/x")
    assert "allowed as a draft" in repo.push("origin", "wip/x", "rc-1").text
    repo.git("merge", "wip/x")
    edit_skill(repo, "mended")
    evaluate(repo)
    repo.push()
    later(repo, draft_refs=["refs/heads/draft/**"])
    repo.comet("audit")
    repo.remote.clone(tmp_path / "auditor").comet("audit")


def test_asking_for_signatures_accuses_no_change_that_was_verified(governed, ci, tmp_path):
    repo = governed()
    loop = Loop(repo, tmp_path / "signals")
    loop.configure()
    loop.submitted()
    loop.verify()
    loop.change("archive")
    repo.git("switch", "main")
    repo.git("merge", "login")
    repo.push()
    later(repo, require_signatures=True, signers=[ci.signer()])
    repo.comet("audit")


def test_branches_that_an_audit_leaves_out_are_named(governed):
    repo = governed()
    broken_beside_main(repo, "bypass")
    repo.push("--no-verify", "origin", "bypass", "bypass:wip/draft")
    assert "judges one: origin/bypass\n" in repo.comet("audit").text
    repo.comet("audit", "origin/bypass", code=1)
