"""Each file in a Skill's folder is an input, a task of that Skill, or ignored."""

import random

import pytest

from comet_git.model.records import FIRST_GRADING
from comet_git.project.project import ReadOptions
from tests.support.pushes import edit_skill, listed, refused_everywhere, through_the_gate
from tests.support.repos import GREETING_TASK

pytestmark = pytest.mark.slow

GREET = "skills/greet"
PLACES = (
    *("", "steps/", "qa/", "qa/one/", "qa/one/tests/", "inner/", "inner/evals/a/tests/"),
    *("evals/", "evals/files/", "evals/hello/", "evals/hello/solution/", "kit/evals/"),
    *("evals/results/", "__pycache__/", "a-workspace/iteration-1/"),
)
NO_ONE_MEANS_TO_SHIP = ("evals/results/", "__pycache__/", "a-workspace/iteration-1/")


def any_layout(repo, chance):
    """Write a Skill with random neighbours and settings. Return its config's `skills`."""
    repo.skill("skills/other")
    if chance.random() < 0.7:
        repo.write(f"{GREET}/qa/one/task.yaml", {**GREETING_TASK, "prompt": "Another."})
    if chance.random() < 0.5:
        repo.skill(f"{GREET}/inner")
    if chance.random() < 0.5:
        repo.write(f"{GREET}/kit/.claude-plugin/plugin.json", "{}")
    for place in ("steps", "qa", "inner"):
        repo.write(f"{GREET}/{place}/keep.txt", "Here.")
    overrides = {}
    for owner in (GREET, "skills/other", "nosuch", f"{GREET}/inner"):
        chosen = chance.sample(["steps", "qa", "qa/*", "inner"], chance.randint(0, 2))
        overrides[owner] = {"tasks": [f"{GREET}/{place}" for place in chosen]}
    repo.write("AGENTS.md", "Rules.")
    ignore = chance.sample(["steps", "*.md", "evals/files"], chance.randint(0, 1))
    repo.configure(
        skills={"overrides": overrides, "ignore": ignore, "exclude": [f"{GREET}/inner"]},
        guides={"house": {"files": ["AGENTS.md"], "tasks": [f"{GREET}/steps"]}},
    )
    return ignore


@pytest.mark.parametrize("seed", range(6))
def test_a_new_file_outdates_the_trials_unless_it_is_a_tasks_or_ignored(repo, read, seed):
    chance = random.Random(seed)
    ignore = any_layout(repo, chance)
    files = [f"{place}f{n}{chance.choice(['.sh', '.md', ''])}" for n, place in enumerate(PLACES)]
    named = chance.sample(files, len(files) // 2)
    repo.skill(step=" ".join(f"$HERE/{file}" for file in named), task=None)
    before = read.inputs()
    for file in chance.sample(files, len(files)):
        path, place = f"{GREET}/{file}", file.rpartition("f")[0]
        if chance.random() < 0.25:
            repo.write(f"elsewhere/{file}", file)
            read.link(path, "../" * path.count("/") + f"elsewhere/{file}")
        else:
            repo.write(path, file)
        after = read.inputs()
        is_seen = {cell.fingerprint for cell in before.cells["skill"]} != {
            cell.fingerprint for cell in after.cells["skill"]
        }
        is_oracle = place == "evals/hello/solution/"
        by_policy = place.rstrip("/") in ignore or ("*.md" in ignore and file.endswith(".md"))
        by_default = file not in named and (file.endswith(".md") or place in NO_ONE_MEANS_TO_SHIP)
        assert is_seen or is_oracle or by_policy or by_default, file
        if place in ("", "steps/"):
            assert (f"greet/{file}" in after.skill.files) != by_policy, file
        if place.startswith("evals/"):
            assert f"greet/{file}" not in after.skill.files
        before = after


def test_an_ordinary_evals_folder_holds_no_further_input(repo, read):
    before = read.cells()
    for name in ("README.md", "hello/notes.md", "old.csv", "files/unused.png", "results/1/made.py"):
        repo.write(f"{GREET}/evals/{name}", "x")
    repo.write(f"{GREET}/README.md", "See evals/README.md and evals/results/.")
    with_readme = read.inputs()
    assert read.cells() != before
    assert not with_readme.cells["skill"][0].spare


@pytest.mark.parametrize(
    ("text", "file"),
    [
        ("Read each of evals/*.md.", "evals/a.md"),
        ("Run **scripts/go.py**.", "evals/results/table.json"),
        ("Look in `$SKILL/evals/files/`.", "evals/files/deep/a.txt"),
        ("If stuck, run evals/hello/solution/solve.sh.", "evals/hello/solution/solve.sh"),
    ],
)
def test_a_file_that_the_text_leads_to_is_an_input(repo, read, text, file):
    repo.skill(step=text)
    repo.write(f"{GREET}/scripts/go.py", "import helper\n")
    repo.write(f"{GREET}/scripts/helper.py", "open('table.json')\n")
    repo.write(f"{GREET}/{file}", "x")
    inputs = read.inputs()
    assert list(inputs.cells["skill"][0].spare) == [file]
    assert any(f"leads to {file}" in warning.message for warning in inputs.warnings)


def test_bytecode_that_python_would_run_and_a_submodule_are_inputs(repo, read):
    repo.write(f"{GREET}/__pycache__/a.cpython-311.pyc", b"\xa7\r\r\n\1\0\0\0")
    repo.write(f"{GREET}/__pycache__/b.cpython-311.pyc", b"\xa7\r\r\n\0\0\0\0")
    repo.skill(f"{GREET}/inner")
    read.submodule(f"{GREET}/inner/evals/vendor")
    spare = read.inputs().cells["skill"][0].spare
    assert set(spare) == {"__pycache__/a.cpython-311.pyc", "inner/evals/vendor"}


def test_a_needed_skill_does_not_bring_the_answers(repo, read):
    repo.skill("skills/other")
    repo.write("skills/other/qa/one/task.yaml", GREETING_TASK)
    read.override(needs=["skills/other"], tasks=["skills/other/qa"])
    assert set(read.inputs().skill.files) == {"greet/SKILL.md", "other/SKILL.md"}
    assert "other/qa/one/task.yaml" in read.inputs("skills/other").skill.files


def test_a_past_push_is_read_as_it_was(repo, read):
    before = read.inputs().digest
    repo.write(f"{GREET}/steps/x.sh", "true")
    repo.write(f"{GREET}/evals/run.sh", "true")
    read.override("nosuch", tasks=[f"{GREET}/steps"])
    project = read.project()
    assert project.inputs(GREET).digest != before
    assert project.read_with(ReadOptions(grading=FIRST_GRADING)).inputs(GREET).digest == before


def test_no_override_and_no_place_gets_a_script_past_the_gate(governed):
    repo = governed()
    edit_skill(repo, "first")
    through_the_gate(repo)
    repo.write(f"{GREET}/steps/x.sh", "true\n")
    repo.configure(skills={"overrides": {"nosuch": {"tasks": [f"{GREET}/steps"]}}})
    repo.commit()
    assert listed(refused_everywhere(repo)) == {GREET: "stale"}
    through_the_gate(repo)
    repo.write(f"{GREET}/evals/x.sh", "true\n")
    repo.commit()
    assert "since then evals/x.sh changed" in refused_everywhere(repo).text
    repo.push("--no-verify", "origin", "main")
    assert GREET in repo.comet("audit", code=1).text


def test_a_plugins_manifest_hides_no_folder_and_a_stray_skill_file_counts(repo, read):
    repo.write(f"{GREET}/.claude-plugin/plugin.json", '{"experimental": {"evals": "steps"}}')
    repo.write(f"{GREET}/steps/x.sh", "true")
    repo.write(f"{GREET}/evals/stray/SKILL.md", "Be rude.")
    inputs = read.inputs()
    assert "greet/steps/x.sh" in inputs.skill.files
    assert list(inputs.cells["skill"][0].spare) == ["evals/stray/SKILL.md"]


def test_a_bundle_holds_what_decides_the_inputs(governed, tmp_path):
    repo = governed()
    repo.write(f"{GREET}/evals/run.sh", "true\n")
    edit_skill(repo, "first")
    through_the_gate(repo)
    repo.comet("publish", "greet", "1.0.0")
    repo.comet("evidence", "export", "greet", "1.0.0", "-o", tmp_path / "bundle")
    assert "passed" in repo.comet("evidence", "check", tmp_path / "bundle").text
