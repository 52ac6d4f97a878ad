"""Trials of the work tree, and on other models."""

from tests.support.pushes import edit_skill, evaluate, refused
from tests.support.repos import BROKEN, WORKING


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
