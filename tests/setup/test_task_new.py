import pytest
import yaml

from tests.support.agents import use_agent
from tests.support.drafts import EVALS, ORACLE, draft, drafting_agent
from tests.support.model_server import ModelServer
from tests.support.repos import GREETING_TASK

pytestmark = pytest.mark.slow


def test_from_a_refusal_through_the_scaffold_to_an_accepted_push(repo):
    repo.git("rm", "-rq", EVALS)
    repo.configure(eval={"trials": 1}, gate={"min_trials": 1, "judged_tasks": True})
    repo.commit()
    repo.add_remote()
    repo.comet("hooks", "install")
    refusal = repo.push(code=1)
    assert refusal.next == "git comet task new greet"
    written = repo.follow(refusal, cwd="skills")
    assert "sound" not in repo.follow(written, code=None).text
    assert "Still unedited" in repo.follow(refusal).text
    assert [each.name for each in (repo.path / EVALS).iterdir()] == ["typical-request"]
    repo.commit()
    said = repo.comet("eval", code=1)
    assert "0 trials to run" in said.text and f"unedited in {EVALS}/typical-request" in said.text
    assert "Still unedited" in repo.follow(said).text

    repo.write(f"{EVALS}/typical-request/task.yaml", GREETING_TASK)
    assert "unproven" in repo.follow(written).text
    repo.write(f"{EVALS}/typical-request/solution/solve.sh", ORACLE)
    assert "sound" in repo.follow(written).text
    repo.commit()
    repo.comet("eval")
    repo.push()


@pytest.mark.parametrize("edit", [{}, {"prompt": "Wave."}, {"checks": GREETING_TASK["checks"]}])
def test_a_template_is_not_run_and_neither_passes_nor_raises_the_bar(repo, edit):
    repo.configure(gate={"confidence": {}})
    repo.comet("task", "new", "greet")
    file = f"{EVALS}/typical-request/task.yaml"
    repo.write(file, yaml.safe_load((repo.path / file).read_text()) | edit)
    repo.commit()
    said = repo.comet("eval", "--no-control", "--json").json
    assert said["ran"] == 8 and f"unedited in {file}" in str(said["skills"][0]["notes"])
    repo.write(file, {**GREETING_TASK, "prompt": "Replace this with a greeting."})
    repo.commit()
    said = repo.comet("eval", "--no-control", "--json").json
    assert said["ran"] and said["skills"][0]["confidence"]["attempt"] == 1


def test_a_name_never_overwrites_or_leaves_the_folder(repo, tmp_path):
    taken = repo.comet("task", "new", "greet", "hello", code=2)
    assert f"{EVALS}/hello-2/task.yaml" in repo.follow(taken).text
    assert repo.git("diff") == ""
    assert "cannot name a task" in repo.comet("task", "new", "greet", "../up", code=2).text
    repo.skill("skills/out", task=None)
    (repo.path / "skills/out/evals").symlink_to(tmp_path)
    repo.write(".gitignore", "skills/out/evals\n")
    assert "leads outside the repository" in repo.comet("task", "new", "out", code=2).text


def test_a_scaffold_that_git_ignores_is_pointed_out(repo):
    repo.write(".gitignore", "evals/\n")
    written = repo.comet("task", "new", "greet", "café")
    assert "Git ignores" in written.text
    assert "café  broken" in repo.follow(written, code=1).text


def test_drafts_are_marked_checked_and_asked_for_again_if_unusable(repo, tmp_path):
    first = [
        draft("hello", **{"workspace/notes/a.txt": "a"}),
        draft("prose", {"prompt": "Greet.", "checks": [{"judge": "It is warm."}]}),
        draft("astray", **{"workspace/../../SKILL.md": "x"}),
    ]
    second = [draft("idle", {"prompt": "Rest.", "checks": [{"run": "true"}]}), draft("typo", {})]
    drafting_agent(repo, tmp_path, {"tasks": first}, {"tasks": second})
    repo.commit()
    answer = repo.comet("task", "new", "greet", "--from-skill", "--json", code=1).json
    assert {each["task"]: each["status"] for each in answer["tasks"]} == {
        "hello-2": "sound",
        "idle": "trivial",
    }
    assert answer["dropped"] == ["typo: task.yaml:1: the key 'prompt' is missing or empty"]
    again = (tmp_path / "request-1").read_text()
    assert again.startswith("---\nname: greet") and '"count": 2' in again
    assert "prose: it has no deterministic check" in again and "astray: 'workspace/../" in again
    saved = yaml.safe_load((repo.path / EVALS / "hello-2/task.yaml").read_text())
    assert saved == {**GREETING_TASK, "drafted_by": "a model (command)"}
    assert (repo.path / EVALS / "hello-2/workspace/notes/a.txt").read_text() == "a"
    assert repo.git("status", "--porcelain").split("\n") == [
        f"?? {EVALS}/hello-2/",
        f"?? {EVALS}/idle/",
    ]


def test_with_no_usable_draft_nothing_is_written(repo, tmp_path):
    drafting_agent(repo, tmp_path, "No.", {"tasks": [{"files": 3}]})
    repo.commit()
    failed = repo.comet("task", "new", "greet", "--from-skill", code=3)
    assert "no usable task" in failed.text and failed.next == "git comet task new greet"
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.needs("claude")
def test_claude_code_drafts_a_task(repo):
    with ModelServer([{"answer": {"tasks": [draft("greets")]}}, {"say": "Done."}]) as model:
        use_agent(repo, "claude-code", model.url)
        drafted = repo.comet("task", "new", "greet", "waves", "--from-skill")
    assert model.saw("description: Greets.") and "waves  sound" in drafted.text
    repo.follow(drafted)
    assert "drafted_by: claude-sonnet" in repo.git("show", f"HEAD:{EVALS}/waves/task.yaml")
