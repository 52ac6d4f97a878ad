"""Tags that release the whole repository, under `gate.release_tags`."""

import pytest

from comet_git.model.policy import Policy
from comet_git.policy.trust import is_release_tag
from tests.support.pushes import (
    NO_HOOKS,
    allowed_everywhere,
    evaluate,
    quick,
    refused,
    refused_everywhere,
    ship,
)
from tests.support.repos import BROKEN

pytestmark = pytest.mark.slow


def named(name):
    return {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": f"{name.lower()}@example.com"}


@pytest.mark.parametrize(
    ("pattern", "ref", "expected"),
    [
        ("v*", "refs/tags/v2.0.0", True),
        ("refs/tags/v*", "refs/tags/v2.0.0", True),
        ("skills/*/[0-9]*", "refs/tags/skills/greet/2.0.0", True),
        ("v*", "refs/tags/vendor/1", False),
        ("**", "refs/heads/v2", False),
    ],
)
def test_which_refs_a_pattern_names(pattern, ref, expected):
    assert is_release_tag(Policy(release_tags=(pattern,)), ref) is expected


def test_a_tag_needs_approvers_who_did_not_edit_its_skills_since_the_last(governed, tmp_path):
    repo = governed(require_approval={"publish": 2}, release_tags=["v*"])
    repo.remote.comet("hooks", "install")
    repo.env = named("Ann")
    ship(repo, "first")
    allowed_everywhere(repo, "refs/tags/nightly")
    refusal = refused_everywhere(repo, "refs/tags/v1")
    assert "among its authors" in repo.follow(refusal, code=1).text
    repo.follow(refusal, env=named("Bob"))
    refused_everywhere(repo, "refs/tags/v1")
    repo.follow(refusal, env=named("Cy"))
    refused_everywhere(repo, "refs/tags/v1.1")
    repo.git("tag", "v1")
    repo.push("origin", "v1", env={"GITEA_PUSHER_NAME": "ann"})

    repo.env = named("Bob")
    ship(repo, "second", "skills/wave")
    assert "other than bob@example.com," in refused_everywhere(repo, "refs/tags/v1").text
    repo.git("tag", "v2")
    refusal = refused(repo, "origin", "v2")
    for name in ("Ann", "Cy"):
        repo.follow(refusal, env=named(name))
    repo.push("origin", "v2")
    repo.push("origin", ":refs/tags/v1")

    fresh = repo.remote.clone(tmp_path / "fresh")
    fresh.comet("audit")
    second, first = fresh.comet("releases", "--json").json["tags"]
    assert [skill["skill"] for skill in second["skills"]] == ["skills/greet", "skills/wave"]
    assert [person["author"][:3] for person in second["approved_by"]] == ["Ann", "Cy "]
    assert (first["tag"], first["pusher"], first["tag_state"]) == ("v1", "ann", "missing")
    assert [tag["tag"] for tag in fresh.comet("releases", "wave", "--json").json["tags"]] == ["v2"]
    assert "does not name nightly" in repo.comet("approve", "--tag", "nightly", code=2).text


def test_an_unapproved_tag_got_past_the_gate_with_no_receipt_too(governed):
    repo = governed(require_approval=["publish"])
    ship(repo, "first")
    repo.git("tag", "v0")
    repo.push("origin", "v0")
    quick(repo, require_approval=["publish"], release_tags=["v*"])
    repo.commit("Name the tags")
    repo.push()
    ship(repo, "second")
    repo.git("tag", "v1")
    repo.push(*NO_HOOKS, "origin", "v1")
    report = repo.comet("audit", "--json", code=1).json
    assert [(b["name"], b["ref"]) for b in report["bypasses"]] == [
        ("approval publish", "refs/tags/v1")
    ]
    assert report["tags"] == repo.comet("releases", "--json").json["tags"]
    assert "GOT PAST THE GATE" in repo.comet("releases").text


@pytest.mark.parametrize("has_receipts", [False, True])
def test_a_tag_needs_the_worth_that_publish_needs(governed, has_receipts):
    repo = governed(release_tags=["v*"])
    ship(repo, "first")
    repo.git("tag", "v0")
    repo.push("origin", "v0")
    quick(repo, release_tags=["v*"], require_help=True)
    repo.commit("Ask for worth")
    repo.push()
    if has_receipts:
        repo.remote.comet("hooks", "install")
    ship(repo, "second")
    repo.git("tag", "nightly")
    repo.push("origin", "nightly")
    repo.git("tag", "v1")
    refusal = refused(repo, "origin", "v1")
    assert "gate.require_help" in refusal.text and "--worth" in refusal.next
    repo.push(*NO_HOOKS, "origin", "v1")
    report = repo.comet("audit", "--json", code=1).json
    assert {(b["name"], b["ref"]) for b in report["bypasses"]} == {("skills/greet", "refs/tags/v1")}
    tags = repo.comet("releases", "--json").json["tags"]
    assert {t["tag"]: t["standing"] for t in tags} == {"v0": "allowed_then", "v1": "got_past_gate"}
    assert (
        "skills/greet got past the gate, in v1" in repo.comet("audit", "--format=html", code=1).text
    )


def test_a_tag_takes_no_carry_even_beside_a_branch_that_does(governed):
    repo = governed(release_tags=["v*"], allow_carry={})
    ship(repo, "first")
    skill = repo.path / "skills/greet/SKILL.md"
    skill.write_text(skill.read_text() + "Thanks.\n")
    repo.commit("Add a word")
    repo.comet("evidence", "carry", "greet", "--reason", "A word")
    repo.git("tag", "v1")
    refusal = refused(repo, "origin", "main", "v1")
    assert "a carry does not allow a release" in refusal.text
    repo.follow(refusal)
    repo.push("origin", "main", "v1")


def test_a_tag_takes_no_adopted_skill_that_has_failed(repo):
    repo.skill(step=BROKEN)
    quick(repo, release_tags=["v*"])
    repo.commit()
    repo.comet("init", "--adopt", "--yes")
    repo.commit("Adopt")
    repo.add_remote()
    repo.push()
    evaluate(repo, "greet", code=None)
    for tag in ("nightly", "v1"):
        repo.git("tag", tag)
    assert "a release needs a pass" in refused(repo, "origin", "nightly", "v1").text
    repo.push("origin", "nightly")
