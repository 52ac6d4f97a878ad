"""What programs wrote, and what a carry replaced, stay in the clone."""

import json
import zipfile

import pytest

from comet_git.evidence.ledger import Ledger
from comet_git.git.repository import Repository
from comet_git.model.grants import Carry, TextEdit
from comet_git.model.records import new_id, timestamp
from comet_git.project.project import Projects
from tests.support.leaks import LEAK, reaches_leak
from tests.support.ledgers import predicates
from tests.support.pushes import edit_skill, evaluate, records, ship
from tests.support.repos import WORKING

pytestmark = pytest.mark.slow

SAY = "echo hush-$((6000 + 70))"
FILE = "skills/greet/SKILL.md"


def why(repo):
    lines = map(str.strip, repo.comet("show", "greet", code=None).stdout.splitlines())
    return [line for line in lines if line.startswith(("cause:", "try:"))]


def test_this_clone_keeps_the_text_and_another_sees_what_failed_and_why(governed, tmp_path):
    repo = governed()
    repo.configure(eval={"trials": 2})
    edit_skill(repo, "bad", step=f"{SAY} | tee greeting.txt")
    assert LEAK in repo.comet("eval", code=1).text
    repo.comet("evidence", "sync")
    assert LEAK in repo.comet("show", "greet", code=None).text
    assert not reaches_leak(repo)
    other = repo.remote.clone(tmp_path / "other")
    other.git("pull", "-q", repo.path, "main")
    shown = other.comet("show", "greet", code=None).text
    assert "hello: 2 of 2 trials failed" in shown and "greeting.txt contains" in shown
    assert LEAK not in shown and "[not recorded]" not in shown
    assert why(other) == why(repo) and "cause: Skill" in why(other)[0]

    assert (
        "never held" in repo.comet("evidence", "purge", "--containing", LEAK, "--reason", "x").text
    )
    assert LEAK not in repo.comet("show", "greet", code=None).text


def test_a_saved_text_can_change_no_outcome(repo):
    edit_skill(repo, "bad", step=SAY)
    evaluate(repo, code=1)
    for file in (repo.path / ".git/comet/texts").iterdir():
        file.write_text(file.read_text().replace('"failed"', '"passed"'))
    assert repo.statuses() == {"skills/greet": "failing"}


def test_a_program_that_only_the_agent_named_can_still_be_listed(repo, tmp_path):
    tool = tmp_path / "bin/rare-tool"
    repo.env["PATH"] = f"{tool.parent}:{repo.run('sh', '-c', 'echo $PATH').stdout.strip()}"
    edit_skill(repo, "needy", step=f"$(echo rare)-tool && {WORKING}")
    evaluate(repo, code=1)
    assert "rare-tool" not in json.dumps(predicates(repo, "trial"))
    tool.parent.mkdir()
    tool.write_text("#!/bin/sh\n")
    tool.chmod(0o755)
    repo.configure(skills={"overrides": {"skills/greet": {"programs": ["rare-tool"]}}})
    repo.commit()
    evaluate(repo)


@pytest.mark.parametrize("way", ["push", "sync"])
def test_text_that_was_recorded_before_is_not_published(governed, ci, tmp_path, way):
    repo = governed(require_signatures=True, signers=[ci.signer()])
    repo.remote.comet("hooks", "install")
    ci.use_in(repo)
    repo.git("remote", "remove", "origin")
    repo.configure(eval={"trials": 1, "record_text": True})
    edit_skill(repo, "talks", step=f"{WORKING}; {SAY}")
    evaluate(repo)
    repo.comet("publish", "greet", "1.0.0")
    assert reaches_leak(repo)
    repo.git("remote", "add", "origin", repo.remote.path)
    if way == "sync":
        repo.comet("evidence", "sync")
    repo.push("--tags", "origin", "main")
    assert not reaches_leak(repo.remote)
    assert records(repo) == records(repo.remote)
    (trial,) = predicates(repo, "trial").values()
    assert LEAK in repo.comet("show", "--trial", trial["id"], "--json").text
    fresh = repo.remote.clone(tmp_path / "fresh")
    ci.use_in(fresh)
    fresh.comet("evidence", "export", "greet", "1.0.0", "-o", tmp_path / "bundle.zip")
    with zipfile.ZipFile(tmp_path / "bundle.zip") as bundle:
        (fresh.path / "pack").write_bytes(bundle.read("objects.pack"))
    fresh.run("sh", "-c", "git init -q unpacked && git -C unpacked unpack-objects < pack")
    assert LEAK not in fresh.git("-C", "unpacked", "cat-file", "--batch-all-objects", "--batch")


@pytest.fixture
def amended(governed):
    """A version with a password passed, and was amended to one without it."""
    repo = governed(allow_carry={}, allow_purge=True)
    repo.remote.comet("hooks", "install")
    ship(repo, "first")
    # Too long to be carried from the pushed version, which a carry would prefer.
    repo.skill(step=f"{WORKING}\n\nLog in with {LEAK} first." + " Go on." * 15)
    repo.passed_at = repo.commit()
    evaluate(repo)
    repo.write(FILE, (repo.path / FILE).read_text().replace(LEAK, "care"))
    repo.git("commit", "-qa", "--amend", "--no-edit")
    return repo


def assert_carried_without_the_password(repo, tmp_path):
    assert not reaches_leak(repo.remote)
    fresh = repo.remote.clone(tmp_path / "fresh")
    said = fresh.comet("gate").text
    assert "1 word changed" in said and "is not here" in said
    fresh.comet("audit")


def test_a_carry_holds_no_text(amended, tmp_path):
    amended.comet("evidence", "carry", "greet", "--reason", "A slip")
    amended.push()
    assert "is not here" not in amended.comet("gate").text
    assert_carried_without_the_password(amended, tmp_path)


@pytest.mark.parametrize("was_published", [False, True])
def test_a_stored_carry_loses_its_words_and_still_counts(amended, tmp_path, was_published):
    repo, git = amended, Repository(amended.path)
    start = (repo.path / FILE).read_text().index("care")
    stored = Carry(
        id=new_id(),
        commit=repo.head,
        created=timestamp(),
        skill="skills/greet",
        inputs=Projects(git).at(repo.head).inputs("skills/greet").digest,
        passed_at=repo.passed_at,
        edits={"greet/SKILL.md": (TextEdit(start, start + 4, LEAK),)},
        reason="A slip",
    )
    Ledger(git).append([stored])
    git.close()
    repo.push("origin", "main", *["refs/comet/evidence"] * was_published)
    if was_published:
        assert reaches_leak(repo.remote)
        purged = repo.comet("evidence", "purge", "--containing", f"with {LEAK}", "--reason", "x")
        assert "purged the text of 1 record" in purged.text
    assert_carried_without_the_password(repo, tmp_path)
