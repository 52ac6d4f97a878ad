"""Who made the edit that got past, who pushed it, and what mended it."""

import csv
import io

import pytest

from tests.support.pushes import NO_HOOKS, edit_skill, evaluate, quick, ship
from tests.support.repos import BROKEN, CONFIG

pytestmark = pytest.mark.slow

MAIN = "refs/heads/main"


def be(repo, name):
    repo.env = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": f"{name.lower()}@example.com"}


def traced(report):
    return [
        (
            found["name"],
            [edit["commit"] for edit in found["edits"]],
            found["fate"],
            found["mended_by"] and found["mended_by"]["commit"],
        )
        for found in report["bypasses"]
    ]


def test_the_edits_author_is_named_and_not_the_tips(governed, audit):
    repo = governed()
    repo.remote.comet("hooks", "install")
    ship(repo, "first")
    edit_skill(repo, "fine, and pushed with the rest")
    evaluate(repo)
    be(repo, "Ann")
    bad = edit_skill(repo, "bad", step=BROKEN)
    be(repo, "Cy")
    worse = edit_skill(repo, "still bad", step=BROKEN)
    be(repo, "Bob")
    repo.write("README.md", "Hello")
    repo.commit("Fix the README")
    repo.comet("evidence", "sync")
    repo.push(*NO_HOOKS, "origin", "HEAD")
    report = audit(repo, code=1)
    assert traced(report) == [("skills/greet", [worse, bad], "open", None)]
    section = report["text"].partition("What got past the gate:")[2]
    assert f"edited in {bad[:7]} by Ann" in section
    assert "Bob" not in section

    repo.git("mv", "skills/greet", "greet")
    repo.commit("Move it")
    mend = ship(repo, "mended", "greet")
    assert traced(audit(repo, code=1)) == [("skills/greet", [worse, bad], "mended", mend)]
    rows = csv.DictReader(io.StringIO(repo.comet("audit", "--format", "csv", code=1).stdout))
    assert [(r["kind"], r["author"][:2]) for r in rows if r["kind"].startswith("bypass")] == [
        ("bypass_edit", "Cy"),
        ("bypass_edit", "An"),
        ("bypass_mend", "Bo"),
    ]


def test_a_merged_request_names_its_author_and_who_pushed(governed, audit, tmp_path):
    repo = governed()
    start = ship(repo, "first")
    repo.git("switch", "-qc", "topic")
    be(repo, "Ann")
    bad = edit_skill(repo, "bad", step=BROKEN)
    repo.git("switch", "-q", "main")
    be(repo, "Merger")
    repo.git("merge", "-q", "--no-ff", "topic")
    repo.push("--no-verify", "origin", "HEAD")
    job = repo.remote.clone(tmp_path / "job")
    job.env = {"GITHUB_EVENT_NAME": "push", "GITHUB_ACTOR": "merger"}
    job.comet("gate", "--ref", MAIN, "--receipt", start, code=1)
    repo.git("rm", "-rq", "skills")
    removal = repo.commit("Remove it")
    repo.push()
    report = audit(repo, code=1)
    assert traced(report) == [("skills/greet", [bad], "removed", removal)]
    assert report["bypasses"][0]["pusher"] == "merger"
    repo.comet("audit", "-o", "page.html", code=1)
    past = (repo.path / "page.html").read_text().partition('id="past"')[2].partition("</section")[0]
    assert all(words in past for words in ("by Ann on", "by merger", "removed in"))


def test_a_loosened_policy_is_traced_to_its_edit_and_its_revert(governed, audit):
    repo = governed(require_approval=["loosen_policy"])
    repo.remote.comet("hooks", "install")
    ship(repo, "first")
    strict = (repo.path / CONFIG).read_bytes()
    quick(repo, require_approval=["loosen_policy"], allow_waivers=True)
    loosened = repo.commit("Allow waivers")
    repo.write("README.md", "Hello")
    repo.commit()
    repo.push(*NO_HOOKS, "origin", "HEAD")
    repo.write(CONFIG, strict)
    revert = repo.commit("Allow none")
    repo.push()
    assert traced(audit(repo, code=1)) == [("approval loosen_policy", [loosened], "mended", revert)]


def test_the_checks_of_a_reworded_commit_are_found_by_its_files(governed, audit):
    repo = governed()
    quick(repo, require_checks=True)
    repo.configure(loop={"checks": [{"id": "tests", "run": "true"}]})
    repo.commit()
    repo.comet("verify")
    repo.git("commit", "-q", "--amend", "-m", "Reworded")
    repo.push()
    repo.comet("evidence", "sync")
    assert [commit["checks"] for commit in audit(repo)["commits"]] == ["passed", None]


def test_a_broken_config_that_got_past_is_traced_in_a_shallow_clone_too(governed, audit, tmp_path):
    repo = governed()
    repo.remote.comet("hooks", "install")
    ship(repo, "first")
    readable = (repo.path / CONFIG).read_bytes()
    repo.write(CONFIG, "gate: [")
    broken = repo.commit("Break the config")
    repo.push(*NO_HOOKS, "origin", "HEAD")
    repo.write(CONFIG, readable)
    mend = repo.commit("Mend the config")
    repo.push()
    assert ("config", [broken], "mended", mend) in traced(audit(repo, code=1))
    bad = edit_skill(repo, "never evaluated")
    repo.push(*NO_HOOKS, "origin", "HEAD")
    shallow = repo.remote.clone(tmp_path / "shallow", "--depth=2")
    report = shallow.comet("audit", "--json", code=1).json
    assert traced(report) == [("skills/greet", [bad], "open", None)]
