"""`releases`, and what a bundle says of the time after its release."""

import io
import json
import zipfile

import pytest

from tests.support.leaks import LEAK, leak
from tests.support.ledgers import predicates
from tests.support.pushes import edit_skill, evaluate, quick, ship
from tests.support.repos import Repo

pytestmark = pytest.mark.slow

TAG = "skills/greet/v1.0.0"


def test_a_release_is_listed_whatever_became_of_its_tag(governed, tmp_path):
    repo = governed()
    first = ship(repo, "first")
    repo.comet("publish", "greet", "1.0.0")
    second = ship(repo, "second")
    repo.comet("publish", "greet", "2.0.0")

    def states(clone):
        found = clone.comet("releases", "greet", "--json").json["releases"]
        return [(each["version"], each["commit"], each["tag_state"]) for each in found]

    assert states(repo) == [("2.0.0", second, "not_pushed"), ("1.0.0", first, "not_pushed")]
    repo.push("--tags")
    repo.push("origin", f":refs/tags/{TAG}")
    repo.push("--force", "origin", f"{first}:refs/tags/skills/greet/v2.0.0")
    fresh = repo.remote.clone(tmp_path / "fresh")
    assert states(fresh) == [("2.0.0", second, "moved"), ("1.0.0", first, "missing")]
    assert (
        "its tag is missing" in fresh.follow(fresh.comet("publish", "greet", "1.0.0", code=1)).text
    )
    assert "evaluated by Test Author" in fresh.comet("releases").text
    assert len(fresh.comet("audit", "--json").json["releases"]) == 2
    assert "did you mean 'greet'" in fresh.comet("releases", "gret", code=2).text


@pytest.fixture
def released(governed, ci, manager):
    signers = [ci.signer(), manager.signer("approve")]
    policy = {"require_signatures": True, "allow_waivers": True, "allow_purge": True}
    repo = governed(**policy, signers=signers)
    repo.policy = {**policy, "signers": signers}
    ci.use_in(repo)
    repo.write("skills/greet/notes/style.md", "Be brief.\n")
    repo.leaked = leak(repo)
    repo.push()
    manager.use_in(repo)
    repo.comet("publish", "greet", "1.0.0")
    repo.push("--tags")
    return repo


def exported(repo, *options, code=0):
    bundle = repo.path.parent / "e.zip"
    repo.comet("evidence", "export", "greet", "1.0.0", "-o", bundle)
    return Repo(bundle.parent).comet("evidence", "check", bundle, *options, code=code)


def set_policy(repo, **more):
    quick(repo, **{**repo.policy, **more})
    repo.commit()
    repo.push()


@pytest.mark.parametrize("event", ["void", "evaluator", "publisher", "higher bar"])
def test_a_bundle_shows_what_was_known_against_it(released, ci, manager, stranger, event):
    repo = released
    if event == "void":
        (run,) = predicates(repo, "run").values()
        repo.comet("evidence", "void", "greet", run["id"], "--reason", "A broken proxy")
    elif event == "higher bar":
        set_policy(repo, min_trials=2)
    else:
        lost = ci if event == "evaluator" else manager
        signers = [{**s, "revoked": s["name"] == lost.name} for s in repo.policy["signers"]]
        set_policy(repo, signers=[*signers, stranger.signer("approve")])
    key = ("--key", f"{manager.path}.pub")
    found = exported(repo, *key, "--json", code=int(event != "higher bar")).json
    assert found["when_released"]["status"] == "passed"
    later = found["when_exported"]
    assert (later["status"], [each["kind"] for each in later["against"]]) == {
        "void": ("incomplete", ["void"]),
        "evaluator": ("untrusted", ["revoked_key"]),
        "publisher": ("passed", ["revoked_key"]),
        "higher bar": ("incomplete", []),
    }[event]


def test_a_bundle_after_a_purge_holds_and_has_no_text(released, ci, manager, tmp_path):
    repo = released
    ci.use_in(repo)
    repo.git("switch", "-qc", "private")
    private = edit_skill(repo, "private")
    evaluate(repo)
    manager.use_in(repo)
    repo.comet("evidence", "purge", repo.leaked, "--reason", "A token")
    fresh = repo.remote.clone(tmp_path / "fresh")
    fresh.comet("evidence", "export", "greet", "1.0.0", code=3)
    manager.use_in(fresh)
    assert "holds" in exported(fresh, "--key", f"{manager.path}.pub").text
    with zipfile.ZipFile(fresh.path.parent / "e.zip") as bundle:
        files = {name: bundle.read(name) for name in bundle.namelist()}
    objects = Repo.create(tmp_path / "objects", "--bare")
    objects.write("in.pack", files["objects.pack"])
    objects.run("sh", "-c", "git unpack-objects < in.pack")
    stored = objects.git("cat-file", "--batch-all-objects", "--batch")
    assert "[purged]" in stored
    assert LEAK not in stored
    assert private not in stored

    unsigned = {**json.loads(files["export.dsse.json"]), "signatures": []}
    with zipfile.ZipFile(released.path.parent / "e.zip", "w") as bundle:
        for name, data in {**files, "export.dsse.json": json.dumps(unsigned)}.items():
            bundle.writestr(name, data)
    assert (
        "was rewritten"
        in fresh.comet("evidence", "check", released.path.parent / "e.zip", code=1).text
    )


def test_an_installed_skill_is_compared_with_the_release(released):
    folder = released.path.parent
    exported(released)
    home = Repo(folder)
    with zipfile.ZipFile(folder / "e.zip") as bundle:
        archive = bundle.read("archive/greet-1.0.0.zip")
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder / "installed")
    home.write("installed/greet/__pycache__/a.pyc", "Litter")
    home.write("installed/other/SKILL.md", "Another Skill")
    check = ("evidence", "check", "e.zip", "--installed")
    for place in ("installed", "installed/greet", released.path / "skills/greet"):
        assert "is the one that was released" in home.comet(*check, place).text
    skill = folder / "installed/greet/SKILL.md"
    skill.write_bytes(skill.read_bytes().replace(b"\n", b"\r\n"))
    (folder / "installed/greet/notes/style.md").rename(folder / "installed/greet/run.sh")
    refusal = home.comet(*check, "installed/greet", "--json", code=1).json
    assert [tuple(each.values()) for each in refusal["installed"]["differences"]] == [
        ("greet/SKILL.md", "differs in its line endings"),
        ("greet/notes/style.md", "is missing"),
        ("greet/run.sh", "is not in the release"),
    ]
    home.run("sh", "-c", refusal["next"])
    home.comet(*check, "installed/other", code=1)
