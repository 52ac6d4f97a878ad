"""An audit reuses what it read at earlier commits. That must never change a fingerprint."""

from comet_git.git.repository import Repository
from comet_git.project.project import Projects
from tests.support.repos import GREETING_TASK

MANIFEST = "kit/.claude-plugin/plugin.json"
SKILL = "kit/skills/greet"


def case(prompt):
    return {"prompt": prompt, "graders": [{"type": "regex", "pattern": "hello"}]}


def test_each_kind_of_edit_gives_the_fingerprint_of_a_fresh_reading(empty_repo):
    repo = empty_repo
    repo.configure(skills={"overrides": {SKILL: {"needs": ["shared"]}}})
    repo.skill(SKILL)
    repo.write(MANIFEST, '{"name": "kit"}')
    repo.write("kit/evals/one/case.yaml", case("first"))
    repo.write("kit/other/two/case.yaml", case("elsewhere"))
    repo.write("shared/style.md", "Be brief.")
    edits = {
        "kit/evals/one/case.yaml": case("second"),
        MANIFEST: '{"name": "kit", "experimental": {"evals": "other"}}',
        f"{SKILL}/evals/hello/task.yaml": {**GREETING_TASK, "prompt": "Again"},
        f"{SKILL}/evals/evals.json": '{"evals": [{"prompt": "Hi", "files": ["data.txt"]}]}',
        f"{SKILL}/data.txt": "Other data",
        "shared/style.md": "Be long.",
    }
    repo.write(f"{SKILL}/data.txt", "Data")
    commits = [repo.commit()]
    for path, content in edits.items():
        repo.write(path, content)
        commits.append(repo.commit())

    # First, so that the audit finds the parsed files in the cache and opens none of them.
    fresh = [Projects(Repository(repo.path)).at(each).inputs(SKILL).digest for each in commits]
    audited = repo.comet("audit", "--json").json["commits"][::-1]
    assert len(set(fresh)) == len(commits)
    assert [skill["inputs"] for commit in audited for skill in commit["skills"]] == fresh
