"""Which Skills are one another's versions: moves, copies, siblings and strangers."""

import shutil

import pytest
from msgspec.structs import replace

from comet_git.evidence.ledger import Ledger
from comet_git.evidence.versions import runs_from
from comet_git.git.repository import Repository
from tests.support.pushes import LEDGER, evaluate, refused, refused_everywhere
from tests.support.repos import BROKEN, GREETING_TASK, WORKING
from tests.support.verdicts import inputs, policy, run_of

pytestmark = pytest.mark.slow

TEMPLATE = " ".join(f"Rule {number} of the house applies." for number in range(80))
FEW = {"bad": 0.3, "risk": 0.2}


def prose(topic):
    return " ".join(f"{topic}{number}" for number in range(40))


def write(repo, path, topic, step=WORKING, text=None, given=None):
    name = path.rpartition("/")[2]
    body = f"{prose(topic) if text is None else text}\n$ {step}\n"
    repo.write(f"{path}/SKILL.md", f"---\nname: {name}\ndescription: For {topic}.\n---\n{body}")
    repo.write(f"{path}/evals/hello/task.yaml", GREETING_TASK)
    repo.write(f"{path}/evals/hello/workspace/TASK.md", given or topic)
    return repo.commit()


def attempt(repo, path, code=0):
    (skill,) = evaluate(repo, path, "--json", code=code).json["skills"]
    return skill["confidence"]["attempt"]


@pytest.mark.parametrize(
    ("path", "text", "given"),
    [
        ("skills/sql", "", None),
        ("skills/sql", "", "pdf"),
        ("skills/sql", TEMPLATE, None),
        ("other/pdf", "", None),
    ],
    ids=["a prompt", "a whole task", "a template", "a name"],
)
def test_one_thing_in_common_makes_no_version(governed, path, text, given):
    repo = governed(confidence=FEW)
    write(repo, "skills/pdf", "pdf", BROKEN, text + prose("pdf"))
    attempt(repo, "skills/pdf", code=1)
    repo.git("rm", "-rq", "skills/pdf")
    if given:
        repo.commit()  # In one commit, that would be a move of the task.
    write(repo, path, "sql", text=text + prose("sql"), given=given)
    assert attempt(repo, path) == 1


@pytest.mark.parametrize("original", ["stays", "is deleted", "is in no clone"])
def test_a_copy_of_a_failing_skill_keeps_its_count(governed, original):
    repo = governed(confidence=FEW)
    failed = write(repo, "skills/old", "pdf", BROKEN)
    attempt(repo, "old", code=1)
    assert "pdf1" not in repo.git("log", "-p", LEDGER)
    if original == "is deleted":
        repo.git("rm", "-rq", "skills/old")
    elif original == "is in no clone":
        repo.git("reset", "-q", "--hard", "origin/main")
        repo.git("reflog", "expire", "--expire=now", "--all")
        repo.git("update-ref", "-d", "ORIG_HEAD")
        repo.git("gc", "-q", "--prune=now")
        repo.git("cat-file", "-e", failed, code=1)
    write(repo, "skills/new", "pdf", f"{BROKEN} # again")
    assert attempt(repo, "new", code=1) == 2
    assert "counting those at skills/old" in repo.comet("show", "new").text
    write(repo, "skills/old", "pdf")
    attempt(repo, "old")
    write(repo, "skills/new", "pdf", f"{WORKING} # mended")
    assert attempt(repo, "new") == 3
    if original == "stays":
        repo.push()
        assert " as skills/old (0/" in repo.comet("audit", code=None).text


def test_a_sibling_of_a_good_skill_has_a_history_of_its_own(governed):
    repo = governed(confidence=FEW)
    write(repo, "skills/old", "pdf")
    attempt(repo, "old")
    write(repo, "skills/new", "pdf", f"{BROKEN} # sibling")
    write(repo, "skills/old", "pdf", f"{BROKEN} # later")
    attempt(repo, "old", code=1)
    assert attempt(repo, "new", code=1) == 1
    assert "last passed" not in repo.comet("show", "new").text.lower()
    repo.git("rm", "-rq", "skills/old")
    write(repo, "skills/new", "pdf", f"{WORKING} # sibling")
    assert attempt(repo, "new") == 2


def test_history_follows_a_move_that_a_rewrite_hides(governed):
    repo = governed(confidence=FEW)
    write(repo, "skills/old", "pdf", BROKEN)
    attempt(repo, "old", code=1)
    write(repo, "skills/old", "word")
    repo.git("mv", "skills/old", "skills/new")
    repo.commit()
    write(repo, "skills/new", "sql")
    assert attempt(repo, "new") == 2


@pytest.mark.parametrize("copy", ["skills/new", "other/old"])
def test_a_copy_without_the_failing_task_needs_the_approval(governed, copy):
    repo = governed(require_approval=["remove_failing_task"])
    repo.write("skills/old/evals/wave/task.yaml", {"prompt": "Wave.", "checks": [{"file": "wave"}]})
    write(repo, "skills/old", "pdf")
    evaluate(repo, code=1)
    repo.push("--no-verify", "origin", "main")
    write(repo, copy, "pdf")
    evaluate(repo, copy)
    refusal = refused_everywhere(repo)
    assert f"removes wave from {copy}, where it was failing as skills/old" in refusal.text
    repo.follow(refusal)
    repo.push()


def test_a_move_is_followed_though_the_text_is_new_and_the_prompts_are_reworded(governed):
    repo = governed(require_approval=["remove_failing_task"])
    repo.write("skills/old/evals/wave/task.yaml", {"prompt": "Wave.", "checks": [{"file": "wave"}]})
    write(repo, "skills/old", "pdf")
    evaluate(repo, code=1)
    repo.push("--no-verify", "origin", "main")
    shutil.rmtree(repo.path / "skills/old")
    write(repo, "lib/new", "sql", given="pdf")
    repo.git("reset", "-q", "--soft", "HEAD~1")
    reworded = {**GREETING_TASK, "prompt": f"Now {GREETING_TASK['prompt']}"}
    repo.write("lib/new/evals/hello/task.yaml", reworded)
    repo.commit()
    evaluate(repo, "lib/new")
    assert "removes wave from lib/new" in refused_everywhere(repo).text


@pytest.mark.parametrize("place", [shutil.copytree, shutil.move])
def test_lucky_tasks_count_no_more_at_another_path(governed, place):
    repo = governed(confidence=FEW)
    for name in "abcdefg":
        checks = GREETING_TASK["checks"] if name == "a" else [{"file": "none"}]
        repo.write(f"skills/old/evals/{name}/task.yaml", {"prompt": name, "checks": checks})
    write(repo, "skills/old", "pdf")
    evaluate(repo, "--trials", "2", code=1)
    place(repo.path / "skills", repo.path / "other")
    for name in "bcdefg":
        shutil.rmtree(repo.path / "other/old/evals" / name)
    repo.commit()
    assert "changed after a failure was seen" in repo.comet("status", "other/old").text
    assert repo.statuses()["other/old"] == "incomplete"
    refused(repo)


@pytest.mark.parametrize(("task", "followed"), [("same", ["2001", "2002"]), ("other", ["2002"])])
def test_an_earlier_releases_former_path_needs_more_than_a_prompt(empty_repo, task, followed):
    def run(year, path, task, **more):
        made = run_of(inputs("a", version=year), year)
        parts = {"file:SKILL.md": year}
        return replace(made, id=year, skill=path, tasks={"a": task}, parts=parts, **more)

    repo = Repository(empty_repo.path)
    moved = run("2002", "new", task, formerly=("old",))
    Ledger(repo).append([run("2001", "old", "same"), moved, run("2003", "old", task)])
    found = runs_from(Ledger(repo).view(), policy(), ["new"])
    repo.close()
    assert [run.record.created for run in found] == followed
