import pytest

from tests.support.repos import GREETING_TASK


def test_needs_are_installed_in_their_relative_layout(repo, read):
    repo.skill("skills/review")
    repo.skill("vendor/deep/lint")
    repo.write("shared/style.md", "Be brief.\n")
    repo.write("vendor/deep/rules/a.md", "A rule.\n")
    overrides = {
        "skills/greet": {"needs": ["skills/review", "shared/*.md"]},
        "skills/review": {"needs": ["vendor/deep/lint", "skills/greet"]},
        "vendor/deep/lint": {"needs": ["vendor/deep/rules"]},
    }
    repo.configure(skills={"overrides": overrides})
    skill = read.inputs().skill
    assert skill.installed == ("greet", "lint", "review")
    others = {"../shared/style.md", "rules/a.md"}
    assert set(skill.files) == {f"{name}/SKILL.md" for name in skill.installed} | others


def test_an_edit_to_a_shared_file_outdates_the_skills_that_need_it(repo, read):
    repo.skill(step='cat "$COMET_SKILLS_DIR/greet/../../shared/word" > greeting.txt')
    repo.skill("skills/plain")
    repo.write("shared/word", "hello\n")
    read.override(needs=["shared/word"])
    repo.commit()
    repo.comet("eval")
    repo.write("shared/word", "hello there\n")
    repo.commit()
    assert repo.statuses() == {"skills/greet": "stale", "skills/plain": "passed"}


def test_a_whole_plugin_comes_with_its_hooks_and_without_its_answers(repo, read):
    repo.write("kit/.claude-plugin/plugin.json", '{"name": "tools"}')
    repo.write("kit/hooks/hooks.json", "{}")
    repo.write("kit/evals/notes.md", "Answers.\n")
    repo.skill("kit/skills/wave")
    read.override("kit/skills/wave", needs=["kit"])
    before = read.inputs("kit/skills/wave")
    files = {".claude-plugin/plugin.json", "hooks/hooks.json", "skills/wave/SKILL.md"}
    assert set(before.cells["skill"][0].treatment.plugins["tools"]) == files
    assert not before.cells["control"][0].treatment.plugins
    repo.write("kit/hooks/hooks.json", '{"hooks": {}}')
    assert read.inputs("kit/skills/wave").digest != before.digest


@pytest.mark.parametrize(
    ("need", "complaint"),
    [
        ("review", "did you mean 'skills/review'?"),
        ("../review", "did you mean 'skills/review'?"),
        ("/etc", "names nothing that is committed"),
        ("old/greet", "would both be installed as 'greet'"),
        ("vendor/x", "is in the submodule vendor"),
    ],
)
def test_a_need_that_cannot_be_met_is_explained(repo, read, need, complaint):
    repo.skill("skills/review")
    repo.skill("old/greet", step="true")
    read.submodule("vendor")
    read.override(needs=[need])
    assert complaint in read.refusal().message


def test_a_need_never_lands_outside_the_workspace(repo, read):
    repo.skill("a/b/c/deep")
    read.override("a/b/c/deep", needs=["agent.sh"])
    assert read.refusal("a/b/c/deep").code == "distant_need"


def test_whatever_changes_a_skills_inputs_is_in_its_trace(repo, read):
    """The hook excuses a Skill whose trace holds, so an edit that the trace misses is a hole."""
    skill = "kit/skills/wave"
    repo.skill(skill)
    repo.skill("kit/skills/rival")
    repo.write("shared/a.md", "A.\n")
    repo.write("linked.md", "Linked.\n")
    repo.write("data/in.csv", "1\n")
    repo.write("tasks/one/task.yaml", GREETING_TASK)
    read.link(f"{skill}/notes.md", "../../../linked.md")
    repo.write(f"{skill}/evals/evals.json", '[{"prompt": "x", "files": ["../../../data/in.csv"]}]')
    repo.write(f"{skill}/evals/triggers.json", '[{"query": "x", "should_trigger": true}]')
    read.override(skill, needs=["shared", "kit/skills/rival"], tasks=["tasks/*"])
    case = "execution: {prompt: %s}\ngraders: [{type: tool_used, tool: Skill, input_match: wave}]\n"
    repo.write("kit/evals/c/case.yaml", case % "a")
    edits = {
        "shared/b.md": "B.\n",
        "linked.md": "Edited.\n",
        "data/in.csv": "2\n",
        "tasks/two/task.yaml": {"prompt": "Two."},
        "agent.sh": "echo\n",
        "kit/skills/rival/more.md": "More.\n",
        "kit/skills/new/SKILL.md": "---\ndescription: New.\n---\n",
        "kit/.claude-plugin/plugin.json": "{}",
        "kit/evals/c/case.yaml": case % "b",
    }
    before = read.project()
    for path, content in edits.items():
        # What is read once for several Skills must enter the trace of the later ones too.
        before.inputs("kit/skills/rival")
        repo.write(path, content)
        after = read.project()
        assert before.inputs(skill).digest != after.inputs(skill).digest, path
        assert not after.snapshot.holds(before.reads(skill)), path
        before = read.project()
    repo.write("README.md", "Unrelated.\n")
    repo.skill(step="true")
    assert read.project().snapshot.holds(before.reads(skill))
