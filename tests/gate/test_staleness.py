"""Which run a stale Skill is compared with."""

from tests.support.ledgers import ledger_files, rewrite_ledger
from tests.support.pushes import edit_skill, evaluate, quick


def reason(repo, *arguments):
    return repo.comet("status", "--json", *arguments).json["skills"][0]["reason"]


def test_it_is_the_last_one_before_the_commit_that_finished_a_trial(repo, monkeypatch):
    quick(repo)
    commits = []
    for day in range(1, 7):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2026-01-0{day}T00:00:00Z")
        commits.append(edit_skill(repo, day))
        if day in (2, 3, 5):
            kept = ledger_files(repo, "trial/") if day == 3 else None
            evaluate(repo)
            if kept:
                unfinished = ledger_files(repo, "trial/").keys() - kept.keys()
                rewrite_ledger(repo, dict.fromkeys(unfinished))

    first, second = commits[1][:7], commits[4][:7]
    assert reason(repo) == f"evaluated at {second}; since then SKILL.md changed"
    assert reason(repo, "--rev", commits[3]) == f"evaluated at {first}; since then SKILL.md changed"
    assert reason(repo, "--rev", commits[0]) == (
        f"first evaluated at {first}, a later commit; by then SKILL.md had changed"
    )
