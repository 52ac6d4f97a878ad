import pytest

from tests.support.pushes import edit_skill, evaluate, quick, refused, ship
from tests.support.signing import Key

pytestmark = pytest.mark.slow

RELEASE = ("--publish", "greet", "1.0.0")


@pytest.fixture
def keys(tmp_path):
    return {name: Key(tmp_path, name) for name in ("ann", "bob", "bob2", "cat")}


def become(repo, key, email=None):
    key.use_in(repo)
    repo.env = {"GIT_AUTHOR_EMAIL": email or f"{key.name}@example.com"}


def test_a_release_needs_two_people_who_did_not_write_it(governed, keys, tmp_path):
    signers = [key.signer("evaluate", "approve") for key in keys.values()]
    signers[0]["email"], signers[2]["name"] = "Ann@example.com", "bob"
    repo = governed(require_signatures=True, signers=signers, require_approval={"publish": 2})
    become(repo, keys["ann"])
    ship(repo, "first")
    for email in (None, "someone-else@example.com"):
        become(repo, keys["ann"], email)
        assert "among its authors" in repo.comet("approve", *RELEASE, code=1).text
    for name in ("bob", "bob2"):
        become(repo, keys[name])
        assert "needs 1 more approver" in repo.comet("approve", *RELEASE).text
    refusal = repo.comet("publish", *RELEASE[1:], code=1)
    assert "2 approvers other than ann@example.com, and has bob" in refusal.text
    become(repo, keys["cat"])
    assert "approved by bob, cat" in repo.follow(repo.follow(refusal)).text
    repo.push("--tags")
    auditor = repo.remote.clone(tmp_path / "auditor")
    (release,) = auditor.comet("releases", "--json").json["releases"]
    assert [each["signer"] for each in release["approved_by"]] == ["bob", "cat"]
    auditor.comet("audit")
    auditor.follow(auditor.comet("evidence", "export", *RELEASE[1:]))

    # Whoever wrote only an earlier release may approve the next.
    become(repo, keys["bob"])
    edit_skill(repo, "second")
    evaluate(repo)
    repo.comet("approve", "--publish", "greet", "2.0.0", code=1)
    become(repo, keys["ann"])
    repo.comet("approve", "--publish", "greet", "2.0.0")


@pytest.mark.parametrize("form", [["loosen_policy"], {"loosen_policy": 1}])
def test_only_the_list_form_takes_an_authors_own_approval(governed, form):
    repo = governed(require_approval=form)
    repo.remote.comet("hooks", "install")
    quick(repo, require_approval=form, allow_waivers=True)
    repo.commit()
    refusal = refused(repo)
    if isinstance(form, dict):
        repo.follow(refusal, code=1)
        repo.env["GIT_AUTHOR_EMAIL"] = "other@example.com"
    repo.follow(refusal)
    repo.push()


def test_an_approval_that_its_author_gave_before_writing_does_not_count(governed):
    form = {"loosen_policy": 1}
    repo = governed(require_approval=form)
    quick(repo, require_approval=form, allow_waivers=True)
    repo.env["GIT_AUTHOR_EMAIL"] = "other@example.com"
    repo.commit()
    repo.env.clear()
    repo.comet("approve")
    repo.git("commit", "-q", "--amend", "--no-edit", "--reset-author")
    assert "other than author@example.com, and has none" in refused(repo).text
