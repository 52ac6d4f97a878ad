"""A commit answers to the checks of the branch that it came from."""

import pytest

from tests.support.loops import commit_text, runs_of, with_checks
from tests.support.pushes import allowed_everywhere, listed, refused, refused_everywhere

pytestmark = pytest.mark.slow

TESTS = {"id": "tests", "run": "grep -q good app.txt"}
LINT = {"id": "lint", "run": "sh lint.sh"}
REQUIRED = {"require_checks": True}
RELEASE = "refs/heads/release-1"


@pytest.fixture
def repo(empty_repo):
    """`release-1` is checked out. Since it began, main has gained the check `lint`."""
    repo = empty_repo
    repo.write("app.txt", "good")
    with_checks(repo, TESTS, gate=REQUIRED)
    repo.remote = repo.add_remote()
    repo.comet("hooks", "install")
    repo.comet("verify")
    repo.git("branch", "release-1")
    repo.push("origin", "main", "release-1")
    repo.write("lint.sh", "true")
    with_checks(repo, TESTS, LINT, gate=REQUIRED)
    repo.comet("verify")
    repo.push()
    repo.git("switch", "-q", "release-1")
    return repo


def test_a_hotfix_needs_its_own_branchs_checks_until_it_lands(repo):
    commit_text(repo, "app.txt", "good, mended")
    assert listed(refused(repo)) == {"check tests": "stale"}
    assert runs_of(repo) == [("passed", False)]
    allowed_everywhere(repo, RELEASE)
    repo.git("tag", "v1.1")
    repo.push("origin", "release-1", "v1.1")
    repo.comet("audit")

    landing = refused_everywhere(repo)
    assert listed(landing)["check lint (default branch)"] == "stale"
    assert "Merge the default branch" in repo.follow(landing, code=1).text
    allowed_everywhere(repo, RELEASE)
    repo.git("merge", "-q", "--no-edit", "main")
    repo.comet("verify")
    repo.push("origin", "HEAD:main")
    repo.comet("audit")


def test_a_branch_cannot_drop_a_check_that_it_began_with_and_audit_agrees(repo):
    repo.write("app.txt", "bad")
    with_checks(repo, {**TESTS, "run": "true"}, gate=REQUIRED)
    assert runs_of(repo, code=1) == [("passed", False), ("failed", False)]
    assert listed(refused_everywhere(repo, RELEASE))["check tests (default branch)"] == "failing"
    repo.push("--no-verify", "origin", "release-1")
    said = repo.comet("audit", code=1).text
    assert "check tests (default branch)" in said and "lint" not in said


def test_an_orphan_branch_can_be_pushed_but_not_over_the_default_branch(repo, tmp_path):
    repo.git("switch", "-q", "--orphan", "gh-pages")
    commit_text(repo, "index.html", "")
    allowed_everywhere(repo, "refs/heads/gh-pages")
    repo.git("tag", "site-1")
    repo.push("origin", "gh-pages", "site-1")
    refused_everywhere(repo)
    repo.git("switch", "-q", "main")
    repo.comet("audit")


def test_a_shallow_clone_does_not_take_a_branch_for_an_orphan(repo, tmp_path):
    commit_text(repo, "app.txt", "good, mended")
    repo.push("--no-verify", "origin", "release-1")
    clone = repo.remote.clone(tmp_path / "shallow", "--depth=1", "--branch=release-1")
    clone.comet("hooks", "install")
    clone.write("app.txt", "bad")
    with_checks(clone)
    result = refused(clone)
    assert "check tests (default branch)" in listed(result)
    assert "--unshallow" in clone.comet("verify", code=1).text


SCRIPT = {"id": "t", "run": "sh t.sh"}
SETUP = {"run": "cp lock dep"}


def branch_with(repo, test, gate=REQUIRED, **loop):
    """Main gets a check. The branch `db` has `loop`, and a test that needs it."""
    repo.write("t.sh", "true")
    repo.write(".gitignore", "dep")
    with_checks(repo, SCRIPT, gate=gate)
    repo.remote = repo.add_remote()
    repo.comet("hooks", "install")
    repo.comet("verify")
    repo.push()
    repo.git("switch", "-qc", "db")
    repo.write("t.sh", test)
    repo.write("lock", "1")
    with_checks(repo, SCRIPT, gate=gate, **loop)
    assert runs_of(repo) == [("passed", False)]
    repo.push()
    return repo


def test_a_new_variable_lands_with_its_test_but_one_cannot_be_dropped(empty_repo):
    empty_repo.env["DB"] = "sound"
    empty_repo.git("config", "comet.without", "DB")
    repo = branch_with(empty_repo, 'test "$DB" = sound', env=["DB"])
    allowed_everywhere(repo)
    repo.push("origin", "HEAD:main")
    repo.comet("audit")
    repo.write("t.sh", 'test -z "$DB"')
    with_checks(repo, SCRIPT, gate=REQUIRED)
    assert runs_of(repo, code=1) == [("passed", False), ("failed", False)]


def test_a_new_variable_needs_the_approval_of_a_loosening(empty_repo):
    empty_repo.env["DB"] = "sound"
    empty_repo.git("config", "comet.without", "DB")
    gate = {**REQUIRED, "require_approval": ["loosen_policy"]}
    repo = branch_with(empty_repo, 'test "$DB" = sound', gate, env=["DB"])
    waiting = refused_everywhere(repo)
    assert "adds DB to loop.env" in waiting.text
    repo.follow(waiting)
    repo.push("origin", "HEAD:main")
    repo.comet("audit")


def test_a_new_setup_goes_to_its_branch_and_lands_ahead_of_its_test(empty_repo):
    repo = branch_with(empty_repo, "cat dep", setup=SETUP)
    assert listed(refused_everywhere(repo, "refs/tags/v1"))["check t (default branch)"] == "stale"
    for_review = repo.follow(refused(repo, "origin", "HEAD:main"), code=1)
    assert "have that branch merged first" in for_review.text and "+config-" in for_review.next
    repo.follow(refused(repo, "origin", "HEAD:main"))
    assert repo.git("diff", "--name-only", "origin/main", "db") == "t.sh"
    repo.push("origin", "HEAD:main")
    repo.comet("audit")


def test_a_new_setup_lands_in_one_push_once_it_is_approved(empty_repo):
    gate = {**REQUIRED, "require_approval": ["loosen_policy"]}
    repo = branch_with(empty_repo, "cat dep", gate, setup=SETUP)
    waiting = refused_everywhere(repo)
    assert "loosens loop.setup" in waiting.text and "(default branch)" not in waiting.text
    repo.follow(waiting)
    repo.push("origin", "HEAD:main")
    repo.comet("audit")
