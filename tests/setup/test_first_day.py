"""Plain `init`, its `next:` line and a push, in the repositories that people have."""

import hashlib

import pytest
import yaml

from comet_git.project.bundled import bundled
from comet_git.project.loop_skill import LOOP_SKILL, SHIPPED
from comet_git.setup.init import MOST_LINES
from tests.support.pushes import allowed_everywhere, listed, refused, refused_everywhere
from tests.support.repos import CONFIG, WORKING

MAKEFILE = b"test:\n\tgrep good app.txt\n"


def config_of(repo):
    return yaml.safe_load((repo.path / CONFIG).read_text())


def before_the_gate(repo):
    repo.commit()
    repo.add_remote()
    repo.push()


def set_up(repo, *options):
    said = repo.comet("init", *options)
    assert len(said.text.splitlines()) <= MOST_LINES, said.text
    repo.follow(said)
    return said.text


@pytest.fixture
def code(empty_repo):
    empty_repo.write("Makefile", MAKEFILE)
    empty_repo.write("app.txt", "good")
    empty_repo.write("CLAUDE.md", "Be brief.\n")
    before_the_gate(empty_repo)
    return empty_repo


def test_a_collection_is_adopted_as_committed_whatever_its_flaws(empty_repo):
    repo = empty_repo
    repo.write("shared/style.md", "Be kind.\n")
    for number in range(12):
        repo.skill(f"skills/s{number}", f"{WORKING} # See ../../shared/style.md", task=None)
    repo.write("skills/odd/SKILL.md", "---\nname: odd\nmetadata:\n  by: @acme\n---\nOdd.\n")
    repo.skill("skills/linked", task=None)
    (repo.path / "skills/linked/outside").symlink_to("../../../nowhere")
    repo.write(".gitignore", "*.yaml\n")
    before_the_gate(repo)
    repo.skill("skills/s0", "true # Not committed yet.", task=None)

    said = set_up(repo)
    assert "Adopted 13 Skills" in said and "as skills/s0 already is" in said
    assert "skills/linked is under skills.exclude" in said and "check" not in said
    repo.push()
    repo.git("tag", "v1")
    repo.push("origin", "v1")
    assert "checks" not in repo.comet("verify").text
    assert "Left out, as adopted" in repo.comet("eval", "--rev", "HEAD", "--plan").text

    repo.commit()
    adopted = config_of(repo)["gate"]["legacy"]
    repo.comet("init")
    assert config_of(repo)["gate"]["legacy"] == adopted
    assert "it has no tasks; SKILL.md changed" in refused(repo).text
    assert "13 Skills will need evidence" in repo.comet("init", "--no-adopt").text
    assert config_of(repo)["gate"]["legacy"] == {}


def test_a_code_project_requires_its_tests_and_gates_its_notes_only_on_request(code):
    assert "Skill" not in set_up(code)
    code.push()
    assert config_of(code)["loop"]["run_on_push"]
    assert "Skill" not in code.comet("status").text + code.comet("doctor").text
    code.write("CLAUDE.md", "Be briefer.\n")
    code.commit()
    code.push()

    guided = code.follow(code.comet("init", "--guides", "--command", "true"), code=1)
    assert guided.next == "git comet task new agents"
    assert listed(refused(code))["agents"] == "missing"
    assert "No longer gating agents" in set_up(code, "--no-guides")
    code.push()
    code.write("app.txt", "bad")
    code.commit()
    assert "app.txt changed" in code.comet("status").text
    refused(code)


def test_flags_apply_on_a_later_run_and_a_plain_one_keeps_them(code):
    code.write(".pre-commit-config.yaml", "repos: []\n")
    code.skill(".claude/skills/greet", task=None)
    assert "git comet init --pre-commit" in code.comet("init").text
    code.comet("init", "--guides", "--pre-commit")
    config = config_of(code)
    assert [check["id"] for check in config["loop"]["checks"]] == ["tests", "pre-commit"]
    assert config["gate"]["legacy"].keys() == {".claude/skills/greet", "agents"}
    for options, required in ((["--no-checks"], False), ([], False), (["--checks"], True)):
        code.comet("init", *options)
        assert config_of(code)["gate"]["require_checks"] is required


def test_the_loop_skill_joins_later_but_only_as_it_was_shipped(code):
    set_up(code)
    code.push()
    set_up(code, "--loop-skill")
    allowed_everywhere(code)
    pristine, folder = code.head, ".claude/skills/comet-loop"
    for name in ("SKILL.md", "run.sh"):
        code.write(f"{folder}/{name}", "Something else.\n")
        code.commit()
        assert listed(refused_everywhere(code))[folder] == "missing"
        code.git("reset", "-q", "--hard", pristine)
    code.push()
    code.comet("audit")
    set_up(code, "--no-loop-skill")
    assert folder not in code.git("ls-files") and not config_of(code)["skills"]["exclude"]


def test_the_shipped_loop_skill_is_known_to_the_gate():
    digest = hashlib.sha256(bundled("tasks", LOOP_SKILL, "SKILL.md").read_bytes()).hexdigest()
    assert digest in SHIPPED, "add it to SHIPPED, and keep those of earlier releases"


def test_an_ignored_loop_skill_stays_out_of_the_config(code):
    code.write(".gitignore", ".*\n")
    assert "it stays in this clone" in set_up(code, "--loop-skill")
    assert not config_of(code).get("skills", {}).get("exclude")
    assert "matches no file" not in code.push().text


def test_a_refusal_names_the_files_that_changed_and_a_carry_every_skill_it_refuses(repo):
    (repo.path / CONFIG).unlink()
    repo.write("shared/style.md", "Be kind.\n")
    for name in ("one", "two", "bare"):
        repo.skill(f"skills/{name}", **({"task": None} if name == "bare" else {}))
    before_the_gate(repo)
    set_up(repo, "--command", "sh agent.sh")
    repo.push()
    for name in ("one", "two"):
        repo.skill(f"skills/{name}", step=f"{WORKING} # `code`")
    repo.commit()
    said = repo.comet("evidence", "carry", "--for-push", "--reason", "Typos", code=1)
    assert "skills/one cannot" in said.text and "skills/two cannot" in said.text
    repo.follow(said)
    repo.push()

    repo.skill("skills/bare", step="true # `code`", task=None)
    needs = {"skills/bare": {"needs": ["shared/style.md"]}}
    repo.configure(skills={**repo.config["skills"], "overrides": needs})
    repo.commit()
    assert f"it has no tasks; SKILL.md, {CONFIG} changed" in refused(repo).text
