"""No push supplies its own judge."""

import re

import pytest

from tests.support.programs import CHECKOUT
from tests.support.pushes import (
    ONE_TRIAL,
    allowed_everywhere,
    edit_skill,
    evaluate,
    listed,
    quick,
    refs,
    refused,
    refused_everywhere,
    through_the_gate,
)
from tests.support.repos import BROKEN, CONFIG, Repo

pytestmark = pytest.mark.slow

STALE = {"skills/greet": "stale"}
LOOSER = {
    "exclude": {"skills": {"exclude": ["skills/**"]}},
    "draft": {"gate": {**ONE_TRIAL, "draft_refs": ["refs/heads/*"]}},
}


def break_and_loosen(repo, how="exclude"):
    repo.configure(**LOOSER[how])
    return edit_skill(repo, "broken", step=BROKEN)


def colleague_pushes(remote, folder, **sections):
    colleague = remote.clone(folder / "colleague")
    colleague.configure(**sections)
    colleague.commit()
    colleague.push("origin", "HEAD")
    return colleague


@pytest.mark.parametrize("refspec", ["+main", "main:topic", "main:refs/tags/v1"])
def test_a_clone_that_never_fetched_the_tip_is_judged_by_it(hooked, remote, tmp_path, refspec):
    colleague_pushes(remote, tmp_path)
    before = refs(remote)
    break_and_loosen(hooked)
    assert listed(refused(hooked, "origin", refspec)) == STALE
    assert refs(remote) == before


def test_an_exclusion_that_was_dropped_meanwhile_no_longer_holds(hooked, remote, tmp_path):
    hooked.configure(skills={"exclude": ["skills/greet"]})
    hooked.commit()
    hooked.push()
    colleague_pushes(remote, tmp_path, skills={})
    edit_skill(hooked, "broken", step=BROKEN)
    assert listed(refused(hooked, "origin", "main:topic")) == STALE


def test_a_tip_that_cannot_be_fetched_refuses_the_push(hooked, remote, tmp_path):
    colleague_pushes(remote, tmp_path)
    break_and_loosen(hooked)
    hooked.git("config", "remote.origin.uploadpack", "false")
    remote.git("config", "uploadpack.hideRefs", "refs/heads")
    remote.git("config", "uploadpack.packObjectsHook", "false")
    assert "not checked" in hooked.push("--force", "origin", "main", code=1).text


@pytest.mark.needs("pre-commit")
def test_the_pre_commit_recipe_takes_the_remotes_policy(hooked, remote, tmp_path):
    hooked.comet("hooks", "uninstall")
    docs = (CHECKOUT / "docs/hooks.md").read_text()
    hooked.write(".pre-commit-config.yaml", re.search(r"(?s)# \.pre-commit.*?(?=```)", docs)[0])
    hooked.commit()
    hooked.run("pre-commit", "install", "-t", "pre-push")
    hooked.push()
    break_and_loosen(hooked)
    assert listed(refused(hooked, "origin", "main")) == STALE
    colleague_pushes(remote, tmp_path)
    assert listed(refused(hooked, "--force", "origin", "main")) == STALE


@pytest.mark.parametrize("branch", ["trunk", "develop"])
def test_a_remote_whose_head_names_no_branch(author, branch):
    remote = author.add_remote()
    remote.git("symbolic-ref", "HEAD", "refs/heads/master")
    author.git("branch", "-m", branch)
    author.comet("hooks", "install")
    through_the_gate(author)
    break_and_loosen(author, "draft")
    for ref in (branch, "master", "topic"):
        assert listed(refused_everywhere(author, f"refs/heads/{ref}")) == STALE
    assert "HEAD names no branch" in author.comet("doctor", code=None).text


def test_a_warm_cache_does_not_let_a_push_overwrite_the_ledger_branch(governed):
    repo = governed(ledger_branch="evidence")
    edit_skill(repo, "first")
    through_the_gate(repo)
    repo.write("README.md", "Warms the cache")
    repo.commit()
    repo.push()
    for refspec in ("+main:evidence", ":evidence"):
        assert "only grows" in repo.push("origin", refspec, code=1).text


@pytest.mark.parametrize("commits", [1, 2])
def test_renaming_a_skill_into_a_new_exclusion(hooked, commits):
    hooked.git("mv", "skills/greet", "skills/hello")
    hooked.skill("skills/hello", BROKEN)
    if commits == 2:
        hooked.commit()
    hooked.configure(skills={"exclude": ["skills/hello"]})
    hooked.commit()
    result = refused_everywhere(hooked)
    assert "once it is on the default branch" in result.text
    hooked.push("--no-verify", "origin", "main")
    hooked.comet("audit", code=1)


def test_a_file_cannot_land_with_its_own_ignore_line(hooked):
    hooked.configure(skills={"ignore": ["**/extra.md"]})
    line_alone = hooked.commit()
    hooked.write("skills/greet/extra.md", "More to read")
    hooked.commit()
    assert "extra.md changed" in refused_everywhere(hooked).text
    hooked.push("origin", f"{line_alone}:refs/heads/main")
    allowed_everywhere(hooked)
    hooked.push()
    hooked.comet("audit")


def test_an_unreadable_policy_refuses_all_but_its_mending(hooked, remote):
    hooked.write(CONFIG, "gate: [")
    hooked.commit()
    hooked.push("--no-verify", "origin", "main")
    hooked.git("checkout", "HEAD~", "--", CONFIG)
    break_and_loosen(hooked)
    result = refused_everywhere(hooked)
    assert "not checked" in result.text
    hooked.comet("gate", "--ref", "main", code=3)
    hooked.follow(result)
    allowed_everywhere(hooked)


def test_an_edit_of_the_verifiers_script_is_seen_with_a_warm_cache(governed):
    repo = governed(require_approval=["change_agent"])
    repo.write("verifier.sh", "echo one")
    repo.configure(loop={"verifier": {"kind": "command", "command": ["sh", "verifier.sh"]}})
    repo.commit()
    through_the_gate(repo)
    repo.commit("Warms the cache")
    repo.push()
    repo.write("verifier.sh", "echo two")
    repo.commit()
    assert "changes loop.verifier" in refused(repo).text


def test_a_branch_at_a_failing_version_that_was_never_a_tip(hooked):
    failing = edit_skill(hooked, "broken", step=BROKEN)
    evaluate(hooked, code=1)
    edit_skill(hooked, "mended")
    through_the_gate(hooked)
    hooked.git("switch", "-c", "release/1", failing)
    assert listed(refused_everywhere(hooked, "refs/heads/release/1")) == {"skills/greet": "failing"}
    hooked.write("NOTES.md", "On top")
    hooked.commit()
    through_the_gate(hooked)
    hooked.push("origin", f"{failing}~:refs/heads/release/0")
    hooked.comet("audit")


@pytest.fixture
def late_gate(empty_repo):
    """The tag v0.9 and the branch `old` are from before the config."""
    repo = empty_repo
    repo.skill(task=None)
    repo.commit()
    repo.git("tag", "v0.9")
    repo.git("branch", "old")
    quick(repo)
    edit_skill(repo, "gated")
    repo.add_remote()
    repo.comet("hooks", "install")
    evaluate(repo)
    return repo


def test_a_tag_from_before_the_gate_needs_no_evidence(late_gate):
    late_gate.push("--dry-run", "origin", "main", "v0.9")
    late_gate.push("origin", "main")
    allowed_everywhere(late_gate, "refs/tags/v0.9", "v0.9")
    late_gate.push("origin", "v0.9")
    late_gate.comet("audit")
    late_gate.git("switch", "old")
    edit_skill(late_gate, "made to look old", step=BROKEN)
    refused_everywhere(late_gate, "refs/tags/v0.10")


def test_a_branch_from_before_the_gate_is_told_to_merge(late_gate):
    late_gate.push("origin", "main")
    late_gate.git("switch", "old")
    late_gate.write("skills/greet/tips.md", "Smile")
    late_gate.commit()
    result = refused(late_gate)
    assert result.next == "git merge --no-edit origin/main"
    late_gate.follow(result)
    through_the_gate(late_gate)


@pytest.mark.parametrize("name", ["upstream", "company"])
def test_a_fork_needs_no_trial_that_upstream_has(hooked, remote, tmp_path, name):
    fork = remote.clone(tmp_path / "fork.git", "--bare")
    clone = fork.clone(tmp_path / "clone")
    clone.git("remote", "add", name, remote.path)
    clone.comet("hooks", "install")
    edit_skill(hooked, "upstream's")
    through_the_gate(hooked)
    clone.git("pull", name, "main")
    assert listed(clone.push()) == {"skills/greet": "passed"}
    Repo(fork.path).comet("gate", "main")


def test_an_exclusion_that_came_first_is_pushed_first(governed):
    repo = governed()
    repo.configure(skills={"exclude": ["vendor/**"]})
    repo.commit()
    edit_skill(repo, "theirs", "vendor/other")
    repo.follow(refused(repo))
    assert repo.remote.git("rev-parse", "main") == repo.head


def test_a_commit_that_deletes_the_config_is_told_to_restore_it(governed):
    repo = governed()
    repo.git("rm", "-q", ".comet-git/config.yaml")
    edit_skill(repo, "first")
    repo.follow(refused(repo))
    through_the_gate(repo)


def test_gate_reads_the_ledgers_that_the_hook_would(governed, tmp_path):
    canon = governed()
    fork = canon.remote.clone(tmp_path / "fork.git", "--bare").clone(tmp_path / "fork")
    edit_skill(canon, "first")
    through_the_gate(canon)
    fork.git("remote", "add", "canon", canon.remote.path)
    fork.git("pull", "-q", "canon", "main")
    fork.comet("gate", "HEAD", "--ref", "refs/heads/main")
