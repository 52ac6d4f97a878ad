"""The ways on for people whose own trials could not count."""

import shlex

import pytest

from tests.support.ci_runners import add_ci
from tests.support.pushes import edit_skill, records
from tests.support.signing import Key

pytestmark = pytest.mark.slow


def fields_of(command):
    assert command.startswith("gh workflow run comet-git.yml ")
    return dict(word.split("=") for word in shlex.split(command) if "=" in word)


def test_the_manual_job_runs_what_a_release_of_the_default_branch_needs(
    project, forge, jobs, tmp_path
):
    owner, ann = project(), Key(tmp_path, "ann")
    gate = owner.config["gate"]
    signers = [*gate["signers"], ann.signer("approve")]
    owner.configure(gate={**gate, "signers": signers, "require_help": True})
    add_ci(owner, "github")
    edit_skill(owner, "got past the gate")
    edit_skill(owner, "this too", "skills/other")
    owner.push("--no-verify", "origin", "HEAD")
    assert owner.comet("status").next.startswith("git comet eval")

    manager = forge.bare.clone(tmp_path / "manager")
    ann.use_in(manager)
    assert fields_of(manager.comet("status").next)["skills"] == "skills/greet skills/other"
    assert fields_of(manager.comet("eval", "greet", "--worth", code=1).next)["worth"] == "true"
    publish = ("publish", "greet", "1.0.0")
    fields = fields_of(manager.comet(*publish, code=1).next)
    assert fields == {"commit": forge.tip, "skills": "skills/greet"}

    jobs.caps, jobs.publish_code = ("--max-trials", "2"), 1
    jobs.manual(**fields)
    assert "stopped at the cap" in jobs.summary.read_text()
    jobs.caps, jobs.publish_code = ("--max-trials", "50"), 0
    jobs.manual(**fields)
    assert "| helps |" in jobs.summary.read_text() and not forge.comments
    manager.comet("evidence", "sync")
    manager.comet(*publish)
    assert manager.statuses()["skills/other"] == "missing"
    jobs.manual(commit=forge.tip)
    manager.comet("evidence", "sync")
    manager.comet("gate")

    # Without a request, no proposed commit is run.
    edit_skill(manager, "proposed")
    forge.propose(manager)
    ledger, jobs.publish_code = records(forge.bare), 1
    assert "is not on trunk" in jobs.manual(code=1, commit=forge.head).text
    assert records(forge.bare) == ledger


def test_an_author_with_no_key_is_led_to_a_draft_and_a_request(project, forge, tmp_path):
    owner = project(require_checks=True)
    add_ci(owner, "github")
    owner.push("--no-verify", "origin", "HEAD")
    author = forge.bare.clone(tmp_path / "author")
    author.comet("hooks", "install")
    author.git("switch", "-qc", "feature")
    draft = "git push origin HEAD:refs/heads/wip/feature"
    author.write("README.md", "Only a check is lacking.\n")
    author.commit()
    assert author.push("origin", "feature", code=1).next == draft
    edit_skill(author, "new")
    assert author.comet("eval", code=3).next == draft
    pushed = author.follow(author.push("origin", "feature", code=1))
    assert pushed.next == "gh pr create --head wip/feature"
    assert forge.bare.git("rev-parse", "wip/feature") == author.head


def test_a_carry_is_offered_with_the_subject_of_the_edit(project, jobs):
    owner = project(allow_carry={"max_words": 20})
    before, file = owner.head, owner.path / "skills/greet/SKILL.md"
    file.write_text(file.read_text() + "\nThanks.\n")
    owner.commit("Say thanks")
    owner.write("README.md", "Skills.\n")
    owner.commit("Something else")
    owner.push("--no-verify", "origin", "HEAD")
    jobs.publish_code = 1
    assert jobs.push(before, code=1).next.endswith("--reason 'Say thanks'")
