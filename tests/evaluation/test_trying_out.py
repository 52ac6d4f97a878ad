"""Trials of the work tree, and on other models."""

import pytest

from tests.support.pushes import edit_skill, evaluate, refused
from tests.support.repos import BROKEN, WORKING

pytestmark = pytest.mark.slow


def test_recorded_trials_count_once_those_very_files_are_committed(governed):
    repo = governed()
    repo.skill()
    before = repo.head, repo.git("status", "--porcelain")
    recorded = evaluate(repo, "--worktree", "--record")
    assert (repo.head, repo.git("status", "--porcelain")) == before
    repo.follow(recorded)
    repo.push()
    repo.skill(step=f"{WORKING} # Evaluated")
    evaluate(repo, "--worktree", "--record")
    assert repo.statuses() == {"skills/greet": "passed"}
    edit_skill(repo, "Committed")
    refused(repo)


def test_a_recorded_failure_stays_and_raises_the_bar(governed):
    repo = governed(confidence={})
    repo.skill(step=BROKEN)
    repo.follow(evaluate(repo, "--worktree", "--record", code=1))
    repo.commit()
    assert repo.statuses() == {"skills/greet": "failing"}
    edit_skill(repo, "mended")
    assert evaluate(repo, "--json").json["ran"] == 11


def test_recording_is_chosen_before_the_run(repo):
    evaluate(repo, "--worktree")
    assert evaluate(repo, "--worktree", "--record", "--json").json["ran"] == 3
    evaluate(repo, "--record", code=2)
    repo.configure(gate={"freshness": "commit"})
    assert "commit first" in evaluate(repo, "--worktree", "--record", code=2).text


def test_other_models_are_compared_and_never_judged(governed):
    repo = governed(confidence={})
    edit_skill(repo, "picky", step=f'[ "$COMET_MODEL" = small ] || {WORKING}')
    options = ("--model", "big", "--model", "small", "--trials", "9")
    rows = [line.split() for line in repo.comet("eval", *options).stdout.splitlines()]
    assert [row[:3] + row[4:5] for row in rows if row[0] in ("big", "small")] == [
        ["big", "9/9", "100%", "+100"],
        ["small", "0/9", "0%", "+0"],
    ]
    assert repo.comet("eval", *options, "--json").json["ran"] == 0
    assert "never evaluated" in refused(repo).text
    assert evaluate(repo, "--json").json["ran"] == 8
    assert [(each["model"], each["pass_rate"], each["lift"]) for each in shown(repo)["models"]] == [
        (None, 1, None),
        ("big", 1, 1),
        ("small", 0, 0),
    ]
    for command in ("show", "show --format html", "show --format markdown", "compare HEAD~ HEAD"):
        assert "(configured)" in repo.comet(*command.split()).stdout


def shown(repo, *options):
    return repo.comet("show", "--json", *options).json["skills"][0]


def test_a_preview_can_be_read_with_its_transcripts_and_files(repo, tmp_path):
    repo.write("skills/greet/evals/hello/workspace/given.txt", "one\ntwo\n")
    repo.skill(step=f"{BROKEN}; sed -i 's/two/<b>/' given.txt")
    report = repo.follow(evaluate(repo, "--worktree", code=1))
    assert "Does not meet the bar, in a preview" in report.text
    trial = repo.follow(report).text
    assert "| Done." in trial and "| -two" in trial and "| +goodbye" in trial
    page = repo.comet("show", "--worktree", "--format", "html").stdout
    assert "<del>-two</del><ins>+&lt;b&gt;</ins>" in page
    assert (
        "<ins>" not in repo.comet("show", "--worktree", "--format", "html", "--no-transcripts").text
    )

    repo.run("sh", "-c", f"{report.next} --files {tmp_path}/left")
    left = {file.name: file.read_text() for file in (tmp_path / "left").iterdir()}
    assert left == {"given.txt": "one\n<b>\n", "greeting.txt": "goodbye\n"}
    repo.run("sh", "-c", f"{report.next} --files {tmp_path}/left", code=2)
    repo.comet("evidence", "prune", "--all")
    assert shown(repo, "--worktree")["status"] == "missing"


def test_a_passing_preview_is_never_shown_as_fit_to_push(repo):
    repo.skill(step=f"{WORKING} # Edited")
    for _ in range(2):
        evaluate(repo, "--worktree")
    said = repo.comet("show", "--worktree", "--json").json
    assert (said["skills"][0]["metrics"]["skill"]["trials"], said["push"]["allowed"]) == (3, False)
    repo.run("sh", "-c", said["next"])
    assert shown(repo)["status"] == "missing"


def test_a_colleague_is_told_that_the_files_stayed_behind(governed, tmp_path):
    repo = governed()
    edit_skill(repo, "first")
    evaluate(repo)
    repo.push()
    colleague = repo.remote.clone(tmp_path / "colleague")
    trial = shown(colleague)["tasks"][0]["trials"]["skill"][0]["id"]
    colleague.follow(colleague.comet("show", "--trial", trial, "--files", "left", code=2))
