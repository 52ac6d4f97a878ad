"""`improve`, with scripts for the agent and the improver, and once with the real Claude Code."""

import random
from collections import Counter
from types import SimpleNamespace

import pytest

from benchmarks.improvement import MadeTrials, rates
from comet_git.improve.search import Finding, Pair, search
from comet_git.model.records import Outcome
from tests.support.agents import agent_env, agent_section
from tests.support.model_server import ModelServer
from tests.support.pushes import edit_skill, evaluate, records
from tests.support.repos import BROKEN, GREETING_TASK, WORKING

pytestmark = pytest.mark.slow

MEND = "sed -i s/goodbye/hello/ SKILL.md"
FILE = "skills/greet/SKILL.md"


def add_tasks(repo, *names):
    for name in names:
        repo.write(
            f"skills/greet/evals/{name}/task.yaml", {**GREETING_TASK, "prompt": f"For {name}!"}
        )
        repo.write(f"skills/greet/evals/{name}/workspace/name", name)


@pytest.fixture
def improver(repo):
    """Makes a broken Skill with three tasks, whose improver runs a script."""

    def make(script, step=BROKEN, **config):
        repo.skill(step=step, task=None)
        repo.git("rm", "-rq", "skills/greet/evals")
        add_tasks(repo, "ann", "bob", "cy")
        repo.configure(improver={"kind": "command", "command": ["sh", "-ec", script]}, **config)
        repo.commit()
        repo.write("notes.txt", "Staged.")
        repo.git("add", "notes.txt")
        repo.write("notes.txt", "Then edited.")
        return repo

    return make


def users_state(repo):
    return repo.head, repo.git("status", "--porcelain"), repo.git("diff"), repo.git("branch")


def improve(repo, *options, code=0):
    return repo.comet("improve", "greet", "--json", *options, code=code).json


def test_a_proven_edit_is_a_commit_on_a_new_branch(improver, tmp_path):
    spy = f"cat > {tmp_path}/prompt; (find . -type f; echo $COMET_ROLE) > {tmp_path}/seen"
    repo = improver(f"{spy}; {MEND}", gate={"confidence": {}})
    before = users_state(repo)
    said = improve(repo)
    found = said["improvement"]
    assert (found["proven"], found["held_back"], said["ran"]) == (True, ["bob"], 3 + 8 + 14)
    assert users_state(repo)[:3] == before[:3]
    assert repo.git("diff", "--name-only", "HEAD", found["branch"]) == FILE
    assert "7/7 with the edit, 0/7 without" in repo.git("log", "-1", found["branch"])
    prompt = (tmp_path / "prompt").read_text()
    assert (
        "For ann!" in prompt and "goodbye" in prompt and "Done." in prompt and "bob" not in prompt
    )
    assert (tmp_path / "seen").read_text().split() == ["./SKILL.md", "improver"]

    # Only the proof's trials count for the gate, and the failed version has raised the bar.
    (skill,) = said["skills"]
    assert (skill["metrics"]["skill"]["trials"], skill["confidence"]["attempt"]) == (7, 2)
    repo.git("reset", "-q", "--hard")
    repo.run("sh", "-c", said["next"])
    assert repo.statuses() == {"skills/greet": "passed"}


def test_a_gain_only_where_the_improver_looked_gets_a_branch_and_is_not_proven(improver):
    seen_only = f"grep -q bob name || {WORKING}"
    repo = improver(f"echo '$ {seen_only}' >> SKILL.md", gate={"confidence": {}})
    remote = repo.add_remote()
    repo.push("--no-verify", "origin", "HEAD")
    before = users_state(repo)
    found = improve(repo, "--max-trials", "40", code=1)["improvement"]
    assert records(remote) == records(repo)
    assert (found["proven"], found["finding"]) == (False, "only_where_seen")
    message = repo.git("log", "-1", found["branch"])
    assert "only on the tasks that the improver saw" in message and "proven" not in message
    assert users_state(repo)[:3] == before[:3]
    repo.skill(step=WORKING, task=None)
    repo.commit()
    assert evaluate(repo, "--json").json["skills"][0]["confidence"]["attempt"] == 3


@pytest.mark.parametrize(
    ("script", "code", "message"),
    [
        ("echo >> SKILL.md", 1, "no candidate did better"),
        ("true", 1, "the improver changed nothing"),
        ("mkdir __pycache__; touch __pycache__/a.pyc", 1, "the improver changed nothing"),
        (f"{MEND}; echo Lost >&2; exit 9", 3, "the improver did not finish"),
        (f"{MEND}; ln -s /etc/hostname link", 3, "the link link"),
        (f"{MEND}; mkdir -p evals/ann; echo 'prompt: Hi' > evals/ann/task.yaml", 3, "evals/ann"),
        ("rm SKILL.md", 3, "no longer loads"),
    ],
)
def test_an_improver_that_does_no_good_changes_nothing(improver, script, code, message):
    repo = improver(script)
    before = users_state(repo)
    said = repo.comet("improve", "greet", code=code)
    assert message in said.text and users_state(repo) == before
    repo.follow(said, code=None)


def test_known_failures_are_improved_and_calibration_then_unlists_them(improver):
    listed = {"overrides": {"skills/greet": {"known_failures": ["ann", "bob"]}}}
    step = f"{BROKEN}; ! grep -q cy name || {WORKING}"
    repo = improver(MEND, step=step, gate={"confidence": {}}, skills=listed)
    said = repo.comet("improve", "greet")
    assert "improvement is proven" in said.text and "task calibrate greet" in said.text
    repo.git("reset", "-q", "--hard")
    repo.follow(said)
    assert repo.statuses() == {"skills/greet": "passed"}
    (skill,) = repo.comet("task", "calibrate", "greet", "--json").json["skills"]
    assert skill["removed"] == ["ann", "bob"]


def test_a_trial_that_was_cut_off_never_favours_the_candidate():
    cut_off = SimpleNamespace(outcome=Outcome.ERROR, was_cut_off=True)
    passed = SimpleNamespace(outcome=Outcome.PASSED, was_cut_off=False)
    assert Pair.of("a", cut_off, passed) == ("a", False, True)
    assert Pair.of("a", passed, cut_off) == ("a", True, True)


def test_an_edit_that_fits_only_the_seen_tasks_is_seldom_proven():
    chance, findings = random.Random(1), Counter()
    for _ in range(200):
        made = MadeTrials(chance, rates(0.5), lambda old, seen: old | dict.fromkeys(seen, 1.0))
        findings[search(made, made.known, 120).finding] += 1
        assert made.ran <= 120
    assert findings[Finding.PROVEN] <= 10 and findings[Finding.ONLY_WHERE_SEEN] > 100


def test_an_improver_can_neither_read_the_tasks_nor_edit_the_users_files(improver, repo):
    improver(f"touch {repo.path}/stray || cp -R {repo.path}/skills/greet/evals/* . || true")
    assert "the improver changed nothing" in repo.comet("improve", "greet", code=1).text
    assert not (repo.path / "stray").exists()


def test_limits_are_said_before_anything_is_paid_for(improver):
    repo = improver(MEND, step=WORKING)
    assert "3 tasks need 25" in improve(repo, "--max-trials", "22", code=2)["error"]["message"]
    assert repo.git("for-each-ref", "refs/comet") == ""
    assert improve(repo, code=1)["improvement"]["finding"] == "no_failure"
    repo.git("rm", "-rq", "skills/greet/evals/ann", "skills/greet/evals/bob")
    edit_skill(repo, "one task", step=BROKEN)
    repo.git("rm", "-rq", "skills/greet/evals/hello")
    repo.commit()
    said = improve(repo, code=1)
    assert "too few checked tasks to hold any back" in said["error"]["message"] and said["ran"] == 0


def test_the_improvers_own_cost_counts_for_the_cap(improver):
    repo = improver(f"""{MEND}; echo '{{"type": "usage", "cost_usd": 2}}'""")
    said = improve(repo, "--max-cost", "1", code=1)
    assert (said["improvement"]["finding"], said["ran"], said["cost_usd"]) == ("cost_cap", 3, 2)


@pytest.mark.needs("claude")
def test_claude_code_improves_a_skill(improver):
    def model(request):
        is_first = request.position == 0 and "A failed trial of ann" in request.text
        return {"shell": MEND} if is_first else {"say": "Mended."}

    repo = improver("false")
    repo.configure(improver=agent_section("claude-code"))
    repo.commit()
    with ModelServer(model) as server:
        repo.env.update(agent_env("claude-code", server.url))
        branch = improve(repo)["improvement"]["branch"]
    assert repo.git("diff", "--name-only", "HEAD", branch) == FILE
