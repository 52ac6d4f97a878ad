"""A made-up secret that an agent prints, and that no forwarded variable holds."""

from tests.support.ledgers import predicates
from tests.support.pushes import evaluate
from tests.support.repos import WORKING

LEAK = "hush-6070"


def leak(repo, step=WORKING, path="skills/greet"):
    """Publishes a trial that holds the secret, which no commit does. Returns its id."""
    repo.skill(path, f"{step}; echo hush-$((6000 + 70))")
    repo.commit("Add a talkative Skill")
    evaluate(repo, path, code=int(step != WORKING))
    repo.comet("evidence", "sync")
    trials = predicates(repo, "trial").values()
    return next(t["id"] for t in trials if LEAK in t["summary"] and t["skill"] == path)


def reaches_leak(repo):
    """Whether the history of any ref or reflog has it."""
    return LEAK in repo.git("log", "--all", "--reflog", "-p", "-m")


def stores_leak(repo):
    return LEAK in repo.git("cat-file", "--batch-all-objects", "--batch")
