"""Edits that need no trial: ignored frontmatter, carried prose, an adopted Skill's config."""

import json

import pytest

from comet_git.git.tags import release_tag
from tests.support.ledgers import ledger_files, rewrite_ledger, sha256
from tests.support.pushes import (
    allowed_everywhere,
    edit_skill,
    evaluate,
    listed,
    refused,
    refused_everywhere,
    through_the_gate,
)
from tests.support.repos import BROKEN, GREETING_TASK, WORKING

pytestmark = pytest.mark.slow

FILE = "skills/greet/SKILL.md"


def substitute(repo, old, new, path=FILE):
    text = (repo.path / path).read_text()
    assert old in text
    repo.write(path, text.replace(old, new))
    return repo.commit()


def test_ignored_keys_are_neither_fingerprinted_nor_installed_but_are_released(governed, tmp_path):
    repo = governed()
    repo.configure(skills={"ignore_frontmatter": ["metadata"]})
    repo.commit()
    repo.push()
    edit_skill(
        repo, "first", step=f'cat "$COMET_SKILLS_DIR"/*/SKILL.md > {tmp_path}/seen; {WORKING}'
    )
    plain = (repo.path / FILE).read_text()
    substitute(repo, "description", "metadata:\n  version: '1'\ndescription")
    through_the_gate(repo)
    assert (tmp_path / "seen").read_text() == plain
    substitute(repo, "'1'", "'2'")
    assert repo.statuses() == {"skills/greet": "passed"}
    allowed_everywhere(repo)
    repo.comet("publish", "greet", "2.0.0", "--output", tmp_path)
    assert b"version: '2'" in (tmp_path / "greet-2.0.0.zip").read_bytes()


def test_frontmatter_that_agents_cannot_read_is_refused_in_an_ignored_key(governed):
    repo = governed()
    repo.configure(skills={"ignore_frontmatter": ["metadata"]})
    repo.commit()
    repo.push()
    edit_skill(repo, "first")
    substitute(repo, "description", "metadata:\n  author: acme\ndescription")
    through_the_gate(repo)
    substitute(repo, "acme", "@acme")
    assert "a value below metadata that is not valid YAML" in refused_everywhere(repo).text
    repo.comet("publish", "greet", "1.0.0", code=1)
    repo.push("--no-verify", "origin", "main")
    assert "skills/greet" in repo.comet("audit", code=1).text
    substitute(repo, "@acme", "'@acme'")
    assert listed(allowed_everywhere(repo)) == {"skills/greet": "passed"}


def test_a_push_cannot_ignore_a_key_for_itself(governed):
    repo = governed()
    edit_skill(repo, "first")
    through_the_gate(repo)
    repo.configure(skills={"ignore_frontmatter": ["rules"]})
    substitute(repo, "description", "rules: none\ndescription")
    assert "ignore_frontmatter: [rules], which applies once" in refused_everywhere(repo).text


@pytest.fixture
def passed(governed):
    repo = governed(allow_carry={"max_words": 3})
    repo.skill(step=f"{WORKING}\nGreet teh usr nicly evry day.\n```\nls\n```")
    repo.write("skills/greet/run.sh", "true\n")
    repo.commit()
    evaluate(repo)
    return repo


def carry(repo, code=0):
    return repo.comet("evidence", "carry", "greet", "--reason", "Typos", code=code)


def test_a_carried_skill_is_pushed_shown_and_not_published(passed):
    substitute(passed, "teh", "the")
    passed.git("reset", "-q", "--soft", "origin/main")
    passed.commit("Squashed, so that the server never sees the version that passed")
    carry(passed)
    assert listed(allowed_everywhere(passed)) == {"skills/greet": "carried"}
    passed.push()
    assert "1 word changed since it passed" in passed.comet("audit", "--status", "carried").text
    tag = release_tag("skills/greet", "0.9.0")
    passed.git("tag", tag)
    assert "eval" in refused_everywhere(passed, f"refs/tags/{tag}", tag).next
    passed.push("--no-verify", "origin", tag)
    assert tag in passed.comet("audit", code=1).text
    refusal = passed.comet("publish", "greet", "1.0.0", code=1)
    passed.follow(refusal)
    passed.comet("publish", "greet", "1.0.0")


def test_carries_do_not_add_up_past_the_limit(passed):
    substitute(passed, "teh usr", "the user")
    carry(passed)
    substitute(passed, "nicly", "nicely")
    assert "3 words changed" in carry(passed).text
    substitute(passed, "evry", "every")
    refusal = carry(passed, code=1)
    assert "4 words changed since it passed" in refusal.text
    passed.follow(refusal)
    passed.push()


@pytest.mark.parametrize(
    ("path", "old", "new", "reason"),
    [
        (FILE, "Greets.", "Greets all.", "the frontmatter of greet/SKILL.md changed"),
        (FILE, "ls\n", "rm\n", "code of greet/SKILL.md changed"),
        ("skills/greet/run.sh", "true", "false", "run.sh changed, and is not prose"),
        ("skills/greet/evals/hello/task.yaml", "Write", "Make", "its tasks changed"),
        ("agent.sh", "Done", "Over", "is stale"),
    ],
)
def test_only_prose_is_carried(passed, path, old, new, reason):
    substitute(passed, "teh", "the")
    substitute(passed, old, new, path)
    assert reason in carry(passed, code=1).text
    refused(passed)


def test_a_carry_ends_with_a_failed_trial_or_a_lower_limit(passed):
    substitute(passed, "hello >", "goodbye >")
    carry(passed)
    evaluate(passed, code=1)
    assert "this version has failed a trial" in refused(passed).text
    substitute(passed, "teh", "the")
    assert "an earlier edit has failed a trial" in carry(passed, code=1).text
    substitute(passed, "goodbye >", "hello >")
    evaluate(passed)
    substitute(passed, "usr nicly", "user nicely")
    carry(passed)
    passed.git("remote", "remove", "origin")
    passed.configure(gate={"min_trials": 1, "allow_carry": {"max_words": 1}})
    passed.commit()
    assert passed.statuses() == {"skills/greet": "stale"}


@pytest.mark.parametrize("claim", ["few words", "another version"])
def test_a_forged_carry_is_checked_against_the_text_and_the_trials(passed, claim):
    substitute(passed, "teh usr", "the user")
    carry(passed)
    ((path, data),) = ledger_files(passed, "carry/").items()
    statement = json.loads(data)
    earlier = statement["predicate"]["earlier"]["greet/SKILL.md"]
    if claim == "few words":
        earlier["words"] = 0
        passed.git("remote", "remove", "origin")
        passed.configure(gate={"min_trials": 1, "allow_carry": {"max_words": 1}})
        passed.commit()
    else:
        earlier["blob"] = earlier["installed"] = "1" * 40
    forged = json.dumps(statement).encode()
    rewrite_ledger(passed, {path: None, f"{path.split('.')[0]}.{sha256(forged)[:32]}.json": forged})
    assert "its carry does not count" in passed.comet("gate", "--offline", code=1).text


def test_nothing_is_carried_without_the_policy_or_a_pass(governed):
    repo = governed()
    edit_skill(repo, "first", step=BROKEN)
    assert "gate.allow_carry is not set" in carry(repo, code=1).text
    repo.git("remote", "remove", "origin")
    repo.configure(gate={"allow_carry": {}})
    evaluate(repo, code=None)
    edit_skill(repo, "second", step=BROKEN)
    assert "no earlier version of it has passed" in carry(repo, code=1).text


@pytest.mark.parametrize("in_one_commit", [False, True])
def test_the_suggested_needs_and_ignore_keep_a_skill_adopted(repo, in_one_commit):
    repo.write("shared/style.md", "Be kind.\n")
    repo.write("skills/greet/notes.log", "Scratch.\n")
    repo.commit()
    repo.comet("init", "--adopt", "--no-hook")
    if not in_one_commit:
        repo.commit()
    needs = {"skills/greet": {"needs": ["shared/style.md"]}}
    repo.configure(skills={"overrides": needs, "ignore": ["*.log"]})
    assert repo.statuses("--worktree") == {"skills/greet": "legacy"}
    adopted = repo.commit()
    assert repo.statuses() == {"skills/greet": "legacy"}
    repo.comet("publish", "greet", "1.0.0")
    assert "legacy" in repo.follow(repo.comet("evidence", "export", "greet", "1.0.0")).text
    for path in ("shared/style.md", FILE):
        substitute(repo, "\n", "\n\n", path)
        assert repo.statuses() == {"skills/greet": "missing"}
        repo.git("reset", "-q", "--hard", adopted)


def stale_reason(repo):
    repo.commit()
    (skill,) = repo.comet("status", "greet", "--json").json["skills"]
    assert skill["status"] == "stale"
    return skill["reason"]


def test_stale_names_the_cause_and_nothing_else(repo):
    repo.write("skills/greet/notes.md", "Notes.\n")
    repo.write("skills/greet/evals/pick/task.yaml", {"prompt": "Greet.", "trigger": True})
    repo.skill("skills/other", "true", task=None)
    first = repo.commit()[:7]
    evaluate(repo, "greet", code=None)
    repo.git("switch", "-q", "-c", "elsewhere")
    edit_skill(repo, "on another branch")
    evaluate(repo, "greet", code=None)
    repo.git("switch", "-q", "main")

    repo.skill("skills/other", "true # Its body steers no choice.", task=None)
    repo.git("mv", "skills/greet/evals/hello", "skills/greet/evals/renamed")
    repo.write("skills/greet/evals/renamed/solution/solve.sh", WORKING)
    start = repo.commit()
    edits = {
        "SKILL.md": lambda: repo.skill(step="true", task=None),
        "notes.md": lambda: (repo.path / "skills/greet/notes.md").chmod(0o755),
        "evals/new/task.yaml": lambda: repo.write(
            "skills/greet/evals/new/task.yaml", {**GREETING_TASK, "prompt": "New."}
        ),
        "the frontmatter of other": lambda: substitute(
            repo, "Greets", "Waves", "skills/other/SKILL.md"
        ),
        "the command": lambda: repo.configure(
            agent={"kind": "command", "command": ["bash", "agent.sh"]}
        ),
    }
    for cause, edit in edits.items():
        edit()
        assert stale_reason(repo) == f"evaluated at {first}; since then {cause} changed"
        repo.git("reset", "-q", "--hard", start)


def test_a_reviewer_hears_of_failed_versions_and_of_tasks_that_changed_too(governed):
    repo = governed()
    edit_skill(repo, "first")
    through_the_gate(repo)
    edit_skill(repo, "broken", step=BROKEN)
    evaluate(repo, code=1)
    repo.skill(
        step=f"{BROKEN} # Again", task={**GREETING_TASK, "checks": [{"file": "greeting.txt"}]}
    )
    repo.commit()
    for said in (evaluate(repo).stdout, repo.push().text):
        assert "1 earlier version failed" in said
        assert "its tasks changed with it" in said and "edited hello" in said
    repo.write("skills/greet/evals/hello/task.yaml", {"prompt": "Hi.", "checks": [{"run": "true"}]})
    repo.commit()
    assert "with it" not in evaluate(repo).stdout + repo.push().text
