import pytest

from tests.support.leaks import leak, reaches_leak
from tests.support.ledgers import ledger_files, predicates
from tests.support.pushes import LEDGER, edit_skill, evaluate, quick, records, refused, script
from tests.support.repos import BROKEN, Repo

pytestmark = pytest.mark.slow


@pytest.fixture
def private(governed, tmp_path):
    """`greet` is shipped. A private branch has another version of it, and a Skill of its own."""
    repo = governed(allow_purge=True)
    repo.git("switch", "-qc", "private")
    edit_skill(repo, "secret", "skills/merger")
    edit_skill(repo, "secret")
    repo.secret = repo.head
    repo.comet("eval")
    repo.git("switch", "-q", "main")
    repo.leaked = leak(repo)
    repo.push()
    repo.public = Repo.create(tmp_path / "public.git", "--bare")
    repo.public.comet("hooks", "install")
    return repo


def has_private_records(repo, remote):
    history = remote.git("log", "-p", "-m", LEDGER)
    return "skills/merger" in history or repo.secret in history


@pytest.mark.parametrize("way", ["name", "tracked", "path", "second url"])
def test_another_remote_gets_only_what_the_push_needs(private, way, tmp_path):
    repo, public = private, private.public
    if way == "second url":
        repo.git("remote", "set-url", "--add", "origin", public.path)
        repo.push("origin", "main")
    elif way == "path":
        repo.push(public.path, "main")
    else:
        repo.git("remote", "add", "public", public.path)
        repo.push(*["-u"] * (way == "tracked"), "public", "main")
        repo.comet("evidence", "sync", *["public"] * (way == "name"))
    assert not has_private_records(repo, public)
    assert has_private_records(repo, repo.remote)
    public.clone(tmp_path / "reader").comet("gate")


def test_it_gets_failures_and_purges_too_and_all_when_asked(private):
    repo, public = private, private.public
    repo.git("remote", "add", "public", public.path)
    repo.push("public", "main")
    edit_skill(repo, "bad", step=BROKEN)
    evaluate(repo, code=1)
    refused(repo, "public", "main")
    assert "failed" in [trial["outcome"] for trial in predicates(public, "trial").values()]
    repo.comet("evidence", "purge", repo.leaked, "--reason", "A token")
    assert reaches_leak(public)
    repo.comet("evidence", "sync", "public")
    assert not reaches_leak(public)
    assert not reaches_leak(repo)
    assert not has_private_records(repo, public)
    repo.git("config", "comet.remote", "public")
    repo.comet("evidence", "sync", "public")
    assert records(public) == records(repo)


@pytest.mark.parametrize(
    "fetch",
    [
        ("+refs/comet/*:refs/comet/*",),
        ("--prune", "+refs/comet/*:refs/comet/*"),
        ("--prune", "--update-head-ok", "+refs/*:refs/*"),
    ],
)
@pytest.mark.parametrize("shared", [True, False])
def test_a_forced_fetch_drops_no_record(governed, fetch, shared):
    repo = governed()
    if shared:
        edit_skill(repo, "first")
        evaluate(repo)
        repo.push()
    commit = edit_skill(repo, "bad", "skills/two", BROKEN)
    evaluate(repo, "two", code=1)
    before = ledger_files(repo)
    repo.git("fetch", "-q", "origin", *fetch, code=None)
    assert repo.statuses("--rev", commit)["skills/two"] == "failing"
    assert ledger_files(repo) == before


@pytest.mark.parametrize("way", ["flag", "setting", "branch"])
def test_a_mirror_push_does_not_delete_the_ledger(governed, tmp_path, way):
    repo = governed(**{"ledger_branch": "evidence"} if way == "branch" else {})
    edit_skill(repo, "first")
    evaluate(repo)
    repo.push()
    fresh = repo.remote.clone(tmp_path / "fresh")
    fresh.comet("hooks", "install")
    fresh.git("config", "remote.origin.mirror", str(way == "setting"))
    push = ("origin",) if way == "setting" else ("--mirror", "origin")
    result = refused(fresh, *push)
    assert "would delete" in result.text
    fresh.follow(result)
    fresh.push(*push)
    assert records(repo.remote, "evidence" if way == "branch" else LEDGER) == records(repo)


ONLY_SIGNED = """
while read old new ref; do
  for commit in $(git rev-list "$new" --not --all); do
    git cat-file commit "$commit" | grep -q ^gpgsig || { echo "unsigned commit"; exit 1; }
  done
done
"""


def test_ledger_commits_are_signed_as_the_users_are(governed, ci):
    repo = governed(allow_purge=True)
    script(repo.remote, "hooks/pre-receive", ONLY_SIGNED)
    ci.use_in(repo)
    edit_skill(repo, "before the setting")
    evaluate(repo)
    assert "commit.gpgsign" in refused(repo).text
    repo.git("config", "commit.gpgsign", "true")
    repo.git("reset", "-q", "origin/main")
    leaked = leak(repo)
    repo.push()
    repo.comet("evidence", "purge", leaked, "--reason", "A token")
    assert not reaches_leak(repo.remote)
    assert len(predicates(repo.remote, "trial")) == 2


def test_a_carry_and_the_checks_reach_a_mirror(governed, tmp_path):
    repo = governed(allow_carry={})
    repo.skill()
    skill = repo.path / "skills/greet/SKILL.md"
    skill.write_text(skill.read_text() + "\nAlways gret the user warmly.\n")
    quick(repo, allow_carry={}, require_checks=True)
    repo.configure(loop={"checks": [{"id": "unit", "run": "true"}]})
    repo.commit()
    evaluate(repo)
    skill.write_text(skill.read_text().replace("gret ", "greet "))
    repo.commit()
    repo.comet("evidence", "carry", "greet", "--reason", "A typo")
    repo.comet("verify")
    repo.push()
    public = Repo.create(tmp_path / "public.git", "--bare")
    public.comet("hooks", "install")
    repo.push(public.path, "main")
    assert {"carry", "check", "trial"} <= {path.split("/")[0] for path in records(public)}
