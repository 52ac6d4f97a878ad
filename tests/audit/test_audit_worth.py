"""Worth and known failures in releases, bundles and audits."""

import csv

import pytest

from tests.evaluation.test_known_failures import EASY, FRENCH, HARD, SKILL, add_task, list_tasks
from tests.support.pushes import (
    NO_HOOKS,
    edit_skill,
    evaluate,
    quick,
    refused,
    refused_everywhere,
    ship,
    through_the_gate,
)
from tests.support.repos import WORKING

pytestmark = pytest.mark.slow

TAG = f"{SKILL}/v1.0.0"
FEW = {"good": 0.95, "bad": 0.3, "risk": 0.2}
"""Two passes are enough, and four pairs show worth."""
with_and_without_receipts = pytest.mark.parametrize("receipts", [False, True])


def publish(repo, **options):
    return repo.comet("publish", "greet", "1.0.0", **options)


def checked_bundle(repo, tmp_path, code=0):
    bundle = tmp_path / "evidence.zip"
    bundle.unlink(missing_ok=True)
    repo.comet("evidence", "export", "greet", "1.0.0", "-o", bundle)
    check = ("evidence", "check", bundle)
    answer = repo.comet(*check, "--json", cwd=tmp_path, code=code).json
    return answer | {"text": repo.comet(*check, cwd=tmp_path, code=code).text}


def release_of(repo):
    return repo.comet("releases", "--json", code=None).json["releases"][0]


def csv_rows(repo, tmp_path):
    repo.comet("audit", "-o", tmp_path / "audit.csv")
    return list(csv.DictReader((tmp_path / "audit.csv").read_text().splitlines()))


def accused(report):
    found = []
    for commit in report["commits"]:
        found += [commit["commit"] for s in commit["skills"] if s["standing"] == "got_past_gate"]
    return found


def bypass(repo, ref="HEAD"):
    repo.comet("evidence", "sync")
    repo.push(*NO_HOOKS, "origin", ref)


def test_every_form_states_worth_and_known_failures(governed, tmp_path):
    repo = governed(confidence=FEW)
    add_task(repo, "hard", HARD)
    list_tasks(repo, "hard")
    ship(repo, "first")
    said = "1 known failure (hard); worth: not measured"
    published = publish(repo)
    repo.follow(published)
    bundle = checked_bundle(repo, tmp_path)
    repo.comet("audit", "-o", tmp_path / "audit.html")
    page = (tmp_path / "audit.html").read_text()
    texts = [published.text, repo.git("cat-file", "tag", TAG), bundle["text"], page]
    for text in (*texts, repo.comet("releases").text, repo.comet("audit").text):
        assert said in text
    assert "do not decide its verdict: hard" in page.partition('id="exceptions"')[2]
    for verdict in (bundle["release"]["verdict"], release_of(repo)["when_released"]):
        assert verdict["known_failures"] == ["hard"]
        assert verdict["worth"]["verdict"] == "not_measured"

    repo.comet("eval", "--worth")
    bundle, release = checked_bundle(repo, tmp_path), release_of(repo)
    assert bundle["when_exported"]["worth"] == release["now"]["worth"]
    assert bundle["when_exported"]["against"] == []
    (row,) = [row for row in csv_rows(repo, tmp_path) if row["kind"] == "release"]
    worths = (row["worth_when_released"], row["worth"], row["known_failures"])
    assert worths == ("not_measured", "helps", "hard")


@pytest.mark.parametrize("adopted", [False, True])
def test_publish_asks_for_worth_as_the_hook_does_and_its_bundle_shows_it(
    governed, audit, tmp_path, adopted
):
    repo = governed()
    if adopted:
        edit_skill(repo, "first")
        repo.comet("init", "--adopt")
        repo.commit("Adopt")
        bypass(repo)
        assert repo.statuses() == {SKILL: "legacy"}
    else:
        ship(repo, "first")
    config = repo.path / ".comet-git/config.yaml"
    config.write_text(config.read_text().replace("gate:\n", "gate:\n  require_help: true\n"))
    repo.commit("Ask for worth")
    repo.push()
    refusal = publish(repo, code=1)
    assert "gate.require_help" in refusal.text
    assert refused_everywhere(repo, f"refs/tags/{TAG}").next == refusal.next
    repo.follow(refusal)
    repo.follow(publish(repo))
    assert "worth: helps" in repo.git("cat-file", "tag", TAG)
    assert checked_bundle(repo, tmp_path)["when_released"]["worth"]["verdict"] == "helps"
    if not adopted:
        assert audit(repo)["releases"][0]["standing"] == "allowed"


def test_asking_for_worth_later_accuses_no_release_and_no_skill(governed, audit, tmp_path):
    repo = governed()
    ship(repo, "first")
    repo.follow(publish(repo))
    quick(repo, require_help=True)
    repo.commit("Ask for worth")
    repo.push()
    report, bundle = audit(repo), checked_bundle(repo, tmp_path)
    (release,) = report["releases"]
    assert (release["standing"], release["now"]["reason_code"]) == ("allowed_then", "worth_due")
    assert bundle["when_exported"]["reason_code"] == "worth_due"
    assert [s["standing"] for c in report["commits"] for s in c["skills"]] == ["allowed"]


@with_and_without_receipts
@pytest.mark.parametrize("edited", [False, True])
def test_a_new_skill_without_worth_is_found_and_its_later_edit_is_not(
    governed, audit, receipts, edited
):
    repo = governed(require_help=True)
    repo.skill(task=EASY)
    new = repo.commit("Add a Skill that adds nothing")
    evaluate(repo, code=1)
    assert "never_a_tip" in repo.comet("audit", "--json").text
    if receipts:
        repo.remote.comet("hooks", "install")
        repo.comet("evidence", "sync")
        repo.push("origin", "HEAD~:refs/heads/seen")
    bypass(repo)
    if edited:
        repo.write(f"{SKILL}/notes.md", "An edit.")
        repo.commit()
        through_the_gate(repo)
    report = audit(repo, code=1)
    assert accused(report) == [new] and "gate.require_help" in report["text"]
    warm = repo.comet("audit", "--json", code=1).json
    skills = [[commit["skills"] for commit in found["commits"]] for found in (warm, report)]
    assert skills[0] == skills[1]


@with_and_without_receipts
def test_a_release_tag_without_worth_is_found_though_the_edit_needed_none(
    governed, audit, receipts
):
    repo = governed(require_help=True)
    if receipts:
        repo.remote.comet("hooks", "install")
    edit_skill(repo, "draft")
    edit_skill(repo, "first")
    through_the_gate(repo)
    edit_skill(repo, "second")
    through_the_gate(repo)
    audit(repo)
    repo.git("tag", TAG)
    bypass(repo, TAG)
    assert f"got past the gate: {TAG}" in audit(repo, code=1)["text"]


def test_releases_finds_one_that_was_published_under_a_policy_that_had_gone(governed, tmp_path):
    repo = governed()
    repo.remote.comet("hooks", "install")
    ship(repo, "first")
    other = repo.remote.clone(tmp_path / "other")
    quick(other, require_help=True)
    other.commit("Ask for worth")
    other.push()
    repo.comet("publish", "greet", "1.0.0", "--offline")
    refused(repo, "origin", TAG)
    bypass(repo, TAG)
    repo.remote.clone(tmp_path / "ci").comet(
        "gate", TAG, "--ref", f"refs/tags/{TAG}", "--receipt", "0" * 40, code=1
    )
    release = release_of(repo)
    assert release["standing"] == "got_past_gate"
    assert release["when_released"]["reason_code"] == "worth_due"


@pytest.mark.parametrize("along_with", ["nothing", "a move", "a rename"])
def test_listing_a_gated_task_is_shown_and_its_missing_approval_found(
    governed, audit, tmp_path, along_with
):
    repo = governed(confidence=FEW, require_approval=["remove_failing_task"])
    add_task(repo, "hard", HARD)
    edit_skill(repo, "whole", step=FRENCH)
    through_the_gate(repo)
    path, task = SKILL, "hard"
    if along_with == "a move":
        path = "skills/welcome"
        repo.git("mv", SKILL, path)
        repo.skill(path, WORKING)
    elif along_with == "a rename":
        task = "french"
        repo.git("mv", f"{SKILL}/evals/hard", f"{SKILL}/evals/{task}")
    repo.configure(skills={"overrides": {path: {"known_failures": [task]}}})
    repo.commit("List it")
    evaluate(repo)
    note, lack = f"it takes {task} out of the gate", f"lists {task} among the known failures"
    refusal = refused(repo)
    assert note in refusal.text and lack in refusal.text
    bypass(repo)
    # A fresh clone cannot tell that the task was ever on the default branch unlisted.
    assert audit(repo)["commits"][0]["skills"][0]["newly_listed"] == [task]
    found = repo.comet("audit", code=1).text
    assert note in found and lack in found
    repo.follow(refusal)
    assert [task] == [row["newly_listed"] for row in csv_rows(repo, tmp_path)][:1]
