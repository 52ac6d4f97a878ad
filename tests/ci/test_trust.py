"""What the jobs refuse to run, to sign and to say of a push."""

import json
import os
import subprocess
import time

import pytest
from msgspec.structs import replace

from comet_git.ci.record_file import read_handed
from comet_git.evidence.statements import dump
from comet_git.model.change_records import Assurance, CheckRecord, Result, Verification
from comet_git.model.check import CheckOutcome
from comet_git.model.grants import Waiver
from tests.support.pushes import LEDGER, edit_skill, listed, records
from tests.support.repos import local_sandbox
from tests.support.signing import Key

pytestmark = pytest.mark.slow


@pytest.fixture
def proposed(project, forge, fork):
    project()
    author = fork()
    edit_skill(author, "new")
    forge.propose(author)
    return author


def test_trials_are_bound_to_the_commit_that_was_read(proposed, forge, jobs):
    read, ledger = forge.head, records(forge.bare)
    edit_skill(proposed, "pushed after the label")
    forge.propose(proposed)
    jobs.trials(code=1, head=read)
    assert f"the request is at {forge.head[:7]}, not {read[:7]}" in forge.comment
    assert f"commit={forge.head}" in forge.comment
    jobs.publish_code = 2
    assert "not a full commit id" in jobs.manual(2, request="1", commit=forge.head[:12]).text
    assert "not the number" in jobs.manual(2, request="1; id", commit=forge.head).text
    assert records(forge.bare) == ledger


def test_a_job_that_runs_proposed_code_refuses_to_hold_a_key(proposed, forge, jobs):
    for name in ("COMET_SIGNING_KEY", "COMET_RECEIPT_KEY", "COMET_TOKEN", "COMET_PUSH_URL"):
        jobs.extra = {name: "secret"}
        assert f"must not get {name}" in jobs.gate(code=2).text
    jobs.trials(code=2)
    assert "must not get" in forge.comment and "no trials" in forge.comment
    assert "**A maintainer:** first mend" in forge.comment and "add the label" not in forge.comment
    assert "HTML report" not in forge.comment


@pytest.mark.parametrize("opened", [{"confine": False}, {"write": ["."]}])
def test_no_record_is_signed_that_proposed_code_could_have_written(
    project, forge, fork, jobs, opened
):
    owner = project()
    owner.configure(sandbox=local_sandbox(**opened))
    owner.commit()
    owner.push()
    author = fork()
    edit_skill(author, "new")
    forge.propose(author)
    assert "could write the records" in jobs.trials(code=2).text


def test_only_this_jobs_work_is_signed(proposed, forge, jobs):
    ledger, made = records(forge.bare), []
    jobs.between_jobs = lambda file: (made.append(file.read_bytes()), file.unlink())
    jobs.trials()
    assert "left no records" in forge.comment
    run, trial = read_handed(made[0]).records
    common = {"id": "1", "commit": trial.commit, "created": trial.created}
    check = {"name": "tests", "definition": "x", "outcome": CheckOutcome.PASSED}
    foreign = [
        replace(trial, cell="0" * 64),
        replace(trial, commit=forge.tip),
        replace(run, cells={"skill": {"hello": "0" * 64}}),
        CheckRecord(**common, **check),
        Verification(**common, result=Result.PASSED, assurance=Assurance.INDEPENDENT, change="x"),
        Waiver(**common, skill=run.skill, inputs=run.inputs, reason="x", expires=trial.created),
    ]
    lines = [{"kind": record.KIND, "statement": dump(record).decode()} for record in foreign]
    clone = jobs.checkout(forge.tip)
    for line in (*lines, {"base": forge.head}, {"kind": "trial", "statement": "{}"}):
        (jobs.artifact / "records.jsonl").write_bytes(made[0] + json.dumps(line).encode() + b"\n")
        said = jobs.publish(clone, code=None)
        assert said.code in (1, 2) and (
            "nothing was signed" in said.text or "never at" in said.text
        )
    assert records(forge.bare) == ledger

    # The last line was cut off by a kill.
    (jobs.artifact / "records.jsonl").write_bytes(made[0] + b'{"kind": "tri')
    jobs.publish(clone)
    assert len(records(forge.bare) - ledger) == 4
    jobs.gate()


def test_a_cancelled_job_hides_no_trial(project, forge, fork, jobs, tmp_path):
    project()
    author, started = fork(), tmp_path / "started"
    edit_skill(author, "slow", step=f"touch {started}; sleep 200")
    forge.propose(author)

    def cancelled(clone, arguments, env, code):
        argv = ["git", "comet", "ci", *arguments]
        with subprocess.Popen(argv, cwd=clone.path, env={**os.environ, **env}) as job:
            while not started.exists() and job.poll() is None:
                time.sleep(0.05)
            job.terminate()

    jobs.run_job = cancelled
    jobs.trials()
    assert "the job was stopped" in forge.comment and "**This run:** 1 trial," in forge.comment
    assert forge.bare.git("grep", "-l", "cut_off", LEDGER, "--", "trial")


def test_records_wait_for_a_good_key_and_keep_the_agents_text_out_of_the_ledger(
    project, forge, fork, jobs, tmp_path
):
    project()
    author = fork()
    edit_skill(author, "new", step="echo private | tr a-z A-Z > greeting.txt")
    forge.propose(author)
    good, jobs.key, jobs.publish_code = jobs.key, "", 3
    jobs.trials()
    assert "COMET_SIGNING_KEY: it is not set" in forge.comment.replace("`", "")
    assert "start no new trials" in forge.comment and "add the label" not in forge.comment
    jobs.key = Key(tmp_path, "other").path.read_text()
    assert "not in gate.signers" in jobs.publish(code=3).text
    jobs.key = good
    jobs.publish()
    assert "**This request so far:** 1 trial," in forge.comment
    assert "PRIVATE" in forge.comment and "| failing 0/1 |" in forge.comment
    assert forge.bare.git("grep", "PRIVATE", LEDGER, code=1) == ""


def test_a_push_is_accused_for_what_it_lacks_and_not_for_a_runners_trouble(project, forge, jobs):
    owner = project(require_checks=True)
    start = owner.head
    owner.write("README.md", "Skills.\n")
    good = owner.commit()
    owner.push()
    jobs.between_jobs, jobs.publish_code = lambda file: file.unlink(), 3
    jobs.push(start)
    assert "no receipt was written" in jobs.published.text
    jobs.between_jobs, jobs.publish_code = None, 0
    jobs.push(start)
    owner.git("tag", "-m", "One", "v1")
    owner.push("origin", "v1")
    assert "running" not in jobs.push("0" * 40, ref="refs/tags/v1").text

    # It cannot excuse itself by its own config.
    owner.configure(skills={"exclude": ["skills/**"]})
    owner.write("broken", "Yes.")
    bad = edit_skill(owner, "never evaluated")
    owner.push()
    jobs.publish_code = 1
    assert listed(jobs.push(good, code=1))["skills/greet"] == "stale"
    pushes = jobs.checkout(bad).comet("audit", "--json", code=1).json["pushes"]
    assert [(push["new"], push["verdict"], push["signer"]) for push in pushes] == [
        (bad, "refused", "ci"),
        (good, "allowed", "ci"),
        (good, "allowed", "ci"),
    ]
    assert len(pushes[0]["refusals"]) == 2


def test_a_push_job_that_asked_about_a_variable_is_run_again_for_its_receipt(project, forge, jobs):
    owner = project(require_checks=True)
    start = owner.head
    owner.write("README.md", "Skills.\n")
    merged = owner.commit()
    owner.push()
    jobs.extra, jobs.publish_code = {"PROTECTED_KEY": "x"}, 3
    owner.follow(jobs.push(start, code=3), stdin="none\n")
    owner.commit()
    owner.push()
    jobs.publish_code = 0
    jobs.push(start, after=merged)
    (push,) = jobs.checkout(merged).comet("audit", "--json", code=None).json["pushes"]
    assert (push["new"], push["verdict"]) == (merged, "allowed")


def test_outside_ci_the_jobs_say_where_they_belong(repo):
    assert "init --ci" in repo.comet("ci", "gate", code=2).text
