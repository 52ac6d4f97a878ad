"""The files that `init --ci` writes, under act and gitlab-ci-local."""

import re

import pytest

from tests.support.ci_runners import Act, GitLabLocal, add_ci
from tests.support.pushes import edit_skill
from tests.support.repos import BROKEN

RUNNERS = [
    pytest.param(Act, marks=pytest.mark.needs("act")),
    pytest.param(GitLabLocal, marks=pytest.mark.needs("gitlab-ci-local", "rsync")),
]


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_forks_edit_fails_is_mended_queued_merged_and_audited(
    runner, repo, project, forge, fork, ci, tmp_path_factory
):
    host = runner(forge, tmp_path_factory.mktemp("runner"), ci)
    repo.configure(agent={**repo.config["agent"], "env": ["ANTHROPIC_API_KEY"]})
    owner = project(answered=(), require_checks=True)
    push_trials_branch = add_ci(owner, host.service)
    owner.comet("verify")
    owner.push()
    push_trials_branch()

    # One answer to the first job's question serves every later event.
    owner.git("switch", "-c", "first")
    owner.git("commit", "--allow-empty", "-m", "Try CI")
    forge.propose(owner)
    question = re.search(r"next: (git comet init --ci-env.*)", host.gate(code=1).text)[1]
    owner.git("switch", "trunk")
    owner.follow(owner.run("sh", "-c", question, stdin="none\n"))
    owner.push()
    start = owner.head

    author = fork()
    edit_skill(author, "shorter", step=BROKEN)
    forge.propose(author)
    in_fork = {"in_fork": True} if runner is GitLabLocal else {}
    refused = host.gate(code=1, **in_fork).text
    assert "A maintainer: read the changes" in refused and forge.head in refused

    host.trials()
    assert "| skills/greet | passed 1/1 |" in forge.comment
    assert "| failing 0/1 |" in forge.comment and "greeting.txt" in forge.comment
    assert "**The author:** mend skills/greet" in forge.comment
    assert "goodbye" in (host.artifact / "report.html").read_text()

    edit_skill(author, "mended")
    forge.propose(author)
    host.trials()
    assert "**Result:** allowed" in forge.comment and len(forge.comments) == 1
    assert forge.calls.count(host.restart) == 1

    # The base moves, so no one has checked what the merge would hold.
    owner.write("README.md", "Skills.\n")
    moved = owner.commit("Add a README")
    owner.comet("verify")
    owner.push()
    for passed in (host.gate(), host.queue()):
        assert "running the check tests" in passed.text
        assert "a merge to trunk allowed" in passed.text

    merged = forge.merge_commit("refs/heads/trunk")
    host.push(moved)
    auditor = host.checkout(merged)
    audit = auditor.comet("audit", f"{start}..HEAD", "--json").json
    (push,) = audit["pushes"]
    assert (push["new"], push["verdict"], push["signer"]) == (merged, "allowed", "ci")
    assert (push["standing"], push["findings"]) == ("allowed", [])
    assert not any(commit["got_past_gate"] for commit in audit["commits"])
    assert "greet" in auditor.comet("gate").text

    assert host.secrets_seen_by("gate") == set()
    assert host.secrets_seen_by("evaluate") == {"model"}
    assert host.secrets_seen_by("publish") == {"token", "key"}
