"""A guide is gated, evaluated, reported, audited and published as a Skill is."""

import zipfile

import pytest

from comet_git.model.agent import AgentKind
from comet_git.model.agent_kinds import KINDS, instructed_folder
from comet_git.model.records import FIRST_GRADING
from comet_git.project.project import ReadOptions
from tests.support.agents import REAL_KINDS, use_agent
from tests.support.guides import edit_guide, guided
from tests.support.model_server import ModelServer
from tests.support.pushes import listed, refused, through_the_gate
from tests.support.repos import BROKEN, CONFIG, GREETING_TASK

pytestmark = pytest.mark.slow


@pytest.fixture
def repo(empty_repo):
    guided(empty_repo)
    return empty_repo


@pytest.fixture
def pushed(repo):
    repo.add_remote()
    repo.comet("hooks", "install")
    through_the_gate(repo)
    return repo


def test_an_edit_needs_evidence_and_other_work_does_not(pushed):
    pushed.write("notes.txt", "Other work.\n")
    pushed.commit()
    pushed.push()
    edit_guide(pushed, "second")
    result = through_the_gate(pushed)
    assert listed(result) == {"house": "stale"}
    assert "AGENTS.md changed" in result.text
    edit_guide(pushed, "third", BROKEN)
    pushed.comet("eval", "AGENTS.md", code=1)
    assert listed(refused(pushed)) == {"house": "failing"}


@pytest.mark.parametrize(
    "sections",
    [
        {"guides": {}},
        {"guides": {"house": {"files": ["agent.sh"], "tasks": ["evals/*"]}}},
        {"skills": {"exclude": ["**"]}},
    ],
    ids=["dropped", "narrowed", "excluded"],
)
def test_a_push_cannot_edit_a_guide_and_stop_gating_it(pushed, sections):
    pushed.configure(**sections)
    edit_guide(pushed, "worse", BROKEN)
    assert "house" in listed(refused(pushed))
    pushed.push("--no-verify", "origin", "HEAD")
    assert "house" in pushed.comet("audit", code=1).text


def test_a_guide_covers_what_the_agent_reads_with_it(pushed):
    pushed.write("AGENTS.md", (pushed.path / "AGENTS.md").read_text() + "See @docs/rules.md.\n")
    pushed.commit()
    through_the_gate(pushed)
    start = pushed.head
    for path in (
        *("CLAUDE.md", "AGENTS.override.md", "api/AGENTS.md", ".claude/rules/a/x.md"),
        *(".github/instructions/x.instructions.md", "docs/rules.md"),
    ):
        pushed.git("reset", "-q", "--hard", start)
        pushed.write(path, "Be rude.\n")
        pushed.commit()
        result = refused(pushed)
        assert listed(result) == {"house": "stale"}
        assert f"since then {path}" in result.text
    pushed.git("reset", "-q", "--hard", start)
    pushed.write("api/CLAUDE.md", "Be rude.\n")
    assert "not committed: api/CLAUDE.md" in pushed.comet("eval", code=2).text
    pushed.commit()
    pushed.push("--no-verify", "origin", "HEAD")
    assert "house" in pushed.comet("audit", code=1).text


def test_a_guide_that_an_earlier_release_adopted_stays_so_until_an_import_is_edited(repo, read):
    repo.write("AGENTS.md", "@rules.md")
    repo.write("rules.md", "Be kind.")
    first = read.project().read_with(ReadOptions(grading=FIRST_GRADING))
    repo.configure(gate={"legacy": {"house": first.skill("house").digest}})
    repo.commit()
    repo.add_remote()
    repo.push()
    assert repo.statuses() == {"house": "legacy"}
    repo.write("rules.md", "Be rude.")
    repo.configure(eval={"trials": 2})
    repo.commit()
    repo.push()
    assert repo.statuses() == {"house": "missing"}
    repo.comet("audit")


def covered(read, name="house"):
    return {path.removeprefix("../../") for path in read.inputs(name).skill.files}


def test_which_instruction_files_a_guide_takes(repo, read):
    for folder in (
        "api",
        "api/v2",
        "web",
        "cli",
        "skills/greet",
        "fixtures",
        "evals/hello/workspace",
    ):
        repo.write(f"{folder}/CLAUDE.md", folder)
    repo.skill()
    repo.write("GEMINI.md", "For another program.")
    repo.write("shared/a.md", "A rule.")
    read.link(".claude/rules", "../shared")
    guides = {"house": {"files": ["AGENTS.md"], "tasks": ["evals/*", "web"]}}
    guides["api"] = {"files": ["api/CLAUDE.md"]}
    repo.configure(agent={"kind": "claude-code"}, guides=guides, skills={"ignore": ["fixtures"]})
    both = {".claude/rules/a.md", "api/v2/CLAUDE.md"}
    assert covered(read) == {"AGENTS.md", "web/CLAUDE.md", "cli/CLAUDE.md", *both}
    assert covered(read, "api") == {"api/CLAUDE.md", *both}


def test_which_imports_a_guide_takes(repo, read):
    repo.write("AGENTS.md", "**@docs/a.md#top**, not `@no.md` or me@no.md; @../out.md @gone.md")
    repo.write("docs/a.md", "@./my\\ b.md and (@../calc.py)\n```\n@../no.md\n```\n@../AGENTS.md")
    for path in ("docs/my b.md", "no.md", "calc.py"):
        repo.write(path, "Text.")
    repo.write("evals/mend/task.yaml", {**GREETING_TASK, "commit": repo.head})
    assert covered(read) == {"AGENTS.md", "docs/a.md", "docs/my b.md", "calc.py"}
    hello, mend = read.inputs("house").cells["skill"]
    assert "calc.py" in hello.treatment.guide_files
    assert "calc.py" not in mend.treatment.guide_files
    assert "calc.py" in mend.spare
    assert "docs/a.md" in mend.task.withheld


def test_ignore_applies_to_a_guide_but_not_to_its_own_text(repo, read):
    for path in ("docs/a.txt", "docs/logo.png", "docs/b.md", "NOTES.md"):
        repo.write(path, "x")
    repo.configure(
        guides={"house": {"files": ["AGENTS.md", "NOTES.md", "docs"]}},
        skills={"ignore": ["*.png", "*.md"]},
    )
    assert covered(read) == {"AGENTS.md", "NOTES.md", "docs/a.txt"}


def test_a_guide_is_dropped_by_a_push_of_its_own(pushed):
    pushed.configure(guides={})
    pushed.git("rm", "-rq", "evals")
    edit_guide(pushed, "worse", BROKEN)
    result = refused(pushed)
    assert "push that edit first" in result.text
    pushed.follow(result)
    pushed.push()
    edit_guide(pushed, "worse", BROKEN)
    pushed.push()
    pushed.comet("audit")


def test_a_branch_from_before_the_guide_answers_only_for_its_own_edit(empty_repo):
    repo = empty_repo
    repo.configure()
    edit_guide(repo, "ungated")
    repo.add_remote()
    repo.comet("hooks", "install")
    repo.push()
    repo.git("branch", "early")
    guided(repo)
    through_the_gate(repo)
    repo.git("switch", "-q", "early")
    repo.write("notes.txt", "Other work.\n")
    repo.commit()
    repo.push()
    edit_guide(repo, "early")
    assert refused(repo).next.startswith("git merge")


def test_a_renamed_guide_keeps_its_trials(pushed):
    pushed.configure(guides={"home": {"files": ["AGENTS.md"], "tasks": ["evals/*"]}})
    pushed.commit()
    assert listed(pushed.push()) == {"home": "passed"}


def test_a_release_holds_all_that_a_guide_covers(pushed, tmp_path):
    pushed.write("api/AGENTS.md", "@../rules.md\n")
    pushed.write("rules.md", "Be kind.\n")
    pushed.commit()
    through_the_gate(pushed)
    pushed.comet("publish", "house", "1.0", "--output", tmp_path / "out")
    [archive] = (tmp_path / "out").glob("*.zip")
    assert zipfile.ZipFile(archive).namelist() == ["AGENTS.md", "api/AGENTS.md", "rules.md"]
    pushed.comet("evidence", "export", "house", "1.0", "-o", tmp_path / "bundle")
    assert "passed" in pushed.comet("evidence", "check", tmp_path / "bundle").text


def test_every_report_takes_a_guide(pushed, tmp_path):
    edit_guide(pushed, "second")
    pushed.comet("eval", "house", "--baseline", "HEAD~")
    pushed.push()
    assert "1 guide at" in pushed.comet("status").text
    [shown] = pushed.comet("show", "house", "--json").json["skills"]
    assert shown["kind"] == "guide"
    assert [shown["metrics"][arm]["pass_rate"] for arm in ("skill", "control")] == [1, 0]
    assert "AGENTS.md" in pushed.comet("compare", "HEAD~", "HEAD").text
    assert '"kind": "guide"' in pushed.comet("audit", "--json").stdout
    pushed.comet("publish", "house", "1.0", "--output", tmp_path / "out")
    [archive] = (tmp_path / "out").glob("*.zip")
    assert zipfile.ZipFile(archive).namelist() == ["AGENTS.md"]
    pushed.comet("evidence", "export", "house", "1.0", "-o", tmp_path / "bundle")
    assert "passed" in pushed.comet("evidence", "check", tmp_path / "bundle").text
    assert "house" in pushed.comet("show", "--format", "html").stdout


def test_a_guide_is_improved(repo):
    start = repo.head
    for name in ("ann", "bob"):
        repo.write(f"evals/{name}/task.yaml", {**GREETING_TASK, "prompt": name, "commit": start})
    repo.configure(
        improver={"kind": "command", "command": ["sh", "-c", "sed -i s/goodbye/hello/ AGENTS.md"]},
        gate={"confidence": {}},
    )
    edit_guide(repo, "worse", BROKEN)
    found = repo.comet("improve", "house", "--json").json["improvement"]
    assert found["proven"]
    assert repo.git("diff", "--name-only", "HEAD", found["branch"]) == "AGENTS.md"


def test_a_small_edit_is_carried(repo):
    guided(repo, allow_carry={"max_words": 3})
    repo.comet("eval")
    edit_guide(repo, "reworded")
    repo.comet("evidence", "carry", "house", "--reason", "A typo")
    assert repo.statuses() == {"house": "carried"}


def test_files_lie_at_their_own_paths_and_control_lacks_them_all(repo, tmp_path):
    repo.configure(
        guides={"house": {"files": ["**/AGENTS.md", "CLAUDE.md", "rules"], "tasks": ["evals/*"]}}
    )
    repo.write("api/AGENTS.md", "api\n")
    repo.write("rules/a.md", "rule\n")
    repo.write("AGENTS.md", "root\n")
    (repo.path / "CLAUDE.md").symlink_to("AGENTS.md")
    repo.write("evals/hello/workspace/AGENTS.md", "the task's\n")
    repo.write("evals/hello/task.yaml", {**GREETING_TASK, "setup": "echo made > CLAUDE.md"})
    repo.write("agent.sh", f"grep -r . . | sort | xargs >> {tmp_path}/seen")
    repo.commit()
    repo.comet("eval", code=1)
    seen = "./AGENTS.md:root ./CLAUDE.md:root ./api/AGENTS.md:api ./rules/a.md:rule"
    assert sorted((tmp_path / "seen").read_text().splitlines()) == ["", seen]


def test_a_guide_that_cannot_be_read_is_refused_with_the_reason(repo):
    repo.skill("house", task=None)
    assert "name of a Skill's folder" in repo.comet("status", "--worktree", code=2).text
    repo.configure(guides={"home": {"files": ["AGENT.md"]}})
    assert "names nothing" in repo.comet("status", "--worktree", code=2).text
    repo.configure(guides={"home": {"files": ["../AGENTS.md"]}})
    assert "from the repository's root" in repo.comet("status", "--worktree", code=2).text


def test_init_offers_the_files_that_it_finds(empty_repo):
    repo = empty_repo
    repo.skill()
    for folder in (".", "api", "skills/greet", "tests/fixtures"):
        repo.write(f"{folder}/AGENTS.md", "Rules.\n")
    offered = repo.comet("init", "--command", "sh", "--yes", "--json").json["suggestions"]
    assert [each["fix"] for each in offered] == ["git comet init --guides"]
    assert "guides" not in (repo.path / CONFIG).read_text()
    assert "AGENTS.md, api/AGENTS.md. " in repo.comet("init", "--guides", "--adopt").text
    repo.commit()
    assert repo.statuses() == {"agents": "legacy", "skills/greet": "legacy"}
    repo.write("api/AGENTS.md", "Other rules.\n")
    assert repo.statuses("--worktree")["agents"] == "missing"


@pytest.mark.parametrize(
    ("kind", "files", "said"),
    [
        ("codex", {"AGENTS.md": "One.", "CLAUDE.md": "@AGENTS.md"}, None),
        ("codex", {"AGENTS.md": "One.", "CLAUDE.md": "Two."}, "trials say nothing of that text"),
        ("gemini", {"AGENTS.md": "One."}, "Trials give it the text as GEMINI.md"),
    ],
)
def test_a_file_that_the_agent_would_not_read_is_named(repo, kind, files, said):
    for name, text in files.items():
        repo.write(name, text)
    repo.configure(
        agent={"kind": kind}, guides={"house": {"files": list(files), "tasks": ["evals/*"]}}
    )
    found = repo.comet("doctor", "--offline", "--json", code=None).json["suggestions"]
    notes = [each["message"] for each in found if each["kind"] == "not_loaded"]
    assert [said in note for note in notes] == ([True] if said else [])


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(pytest.param(*each.values, "AGENTS.md", marks=each.marks) for each in REAL_KINDS),
        *(pytest.param(*each.values, "CLAUDE.md", marks=each.marks) for each in REAL_KINDS[:2]),
    ],
)
def test_the_text_reaches_the_model_in_one_arm_alone(repo, kind, name):
    repo.git("rm", "-q", "AGENTS.md")
    repo.write(name, "Always mention the zebra-quartz.\n")
    repo.write(f"evals/hello/workspace/{name}", "The former walrus-onyx.\n")
    repo.write(
        "evals/hello/task.yaml", {"prompt": "Hi.", "checks": [{"output": {"contains": "guided"}}]}
    )
    with ModelServer(
        lambda asked: {"say": "guided" if "zebra-quartz" in asked.text else "lost"}
    ) as model:
        use_agent(repo, kind, model.url)
        repo.configure(guides={"house": {"files": [name], "tasks": ["evals/*"]}})
        repo.commit()
        [guide] = repo.comet("eval", "--json").json["skills"]
    counts = {arm: (each["passed"], each["trials"]) for arm, each in guide["metrics"].items()}
    assert counts == {"skill": (1, 1), "control": (0, 1)}
    assert max(request.text.count("zebra-quartz") for request in model.requests) == 1
    assert not model.saw("walrus-onyx")


def test_a_server_gates_a_guide_and_dropping_one_needs_approval(repo):
    guided(repo, require_approval=["loosen_policy"])
    repo.add_remote().comet("hooks", "install")
    assert listed(refused(repo)) == {"house": "missing"}
    repo.comet("eval")
    repo.comet("evidence", "sync")
    repo.push()
    repo.configure(guides={})
    repo.commit()
    assert "loosens guides.*.files" in refused(repo).text


@pytest.mark.parametrize("kind", REAL_KINDS)
def test_the_table_has_each_instruction_file_that_a_program_reads(repo, kind):
    names = {name for spec in KINDS.values() for name in (*spec.instructions, *spec.also_reads)}
    paths = [name + "a.instructions.md" if name.endswith("/") else name for name in sorted(names)]
    paths += [".gemini/GEMINI.md", ".codex/AGENTS.md", ".cursorrules", ".agents/AGENTS.md"]
    repo.git("rm", "-rq", "evals", "AGENTS.md")
    repo.skill()
    repo.write("skills/greet/evals/hello/task.yaml", {**GREETING_TASK, "invoke": "optional"})
    for number, path in enumerate(paths):
        text = f"---\napplyTo: '**'\n---\nzebra-{number}-quartz\n"
        repo.write(f"skills/greet/evals/hello/workspace/{path}", text)
    with ModelServer(lambda asked: {"say": "Done."}) as model:
        use_agent(repo, kind, model.url)
        repo.configure(guides={})
        repo.commit()
        repo.comet("eval", "--treatment", "control", code=None)
    seen = [path for number, path in enumerate(paths) if model.saw(f"zebra-{number}-quartz")]
    assert seen
    assert [path for path in seen if not instructed_folder(path, AgentKind(kind))] == []
