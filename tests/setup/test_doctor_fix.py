"""Eval files that are not read are named, and `doctor --fix` applies what it suggests."""

import json

import pytest
import yaml

from comet_git.setup.config_text import CannotEdit, set_key, set_key_alone
from tests.support.repos import CONFIG, GREETING_TASK

pytestmark = pytest.mark.slow

CASES = json.dumps(
    {"skill_name": "greet", "evals": [{"id": "far", "prompt": "Hi.", "assertions": ["Is polite"]}]}
)
COMMENTED = """\
# Ours.
version: 1
agent: {kind: command, command: [sh, agent.sh]}  # no model
sandbox: {kind: local}
skills:
  exclude:
    # Kept for reference.
    - old  # since May
  overrides:
    skills/greet: {contract: "Rule #1"}  # be strict
"""


def doctor(repo, *options):
    return repo.comet("doctor", "--offline", *options, code=None)


def refers(repo, path, target):
    name = path.rpartition("/")[2]
    repo.write(f"{path}/SKILL.md", f"---\nname: {name}\ndescription: d\n---\nRead {target}.\n")


def test_each_unread_file_is_named_by_init_status_and_doctor(repo):
    unread = {
        "qa/suites/evals.json": (CASES, "no `tasks` in the config names it"),
        "bench/box/task.toml": ("[verifier]\n", "no `tasks` in the config names it"),
        "promptfooconfig.yaml": ("prompts: [Hi]\n", "neither Vally's `stimuli` nor"),
        "evals/greet/eval.yaml": ("stimulus:\n- prompt: Hi\n", "neither Vally's `stimuli` nor"),
        "skills/greet/evals.jsonl": ('{"prompt": "Hi"}\n', "in no format that is read"),
        "skills/greet/evals/cases.csv": ("prompt\nHi\n", "in no format that is read"),
    }
    quiet = ["evals/results/run.json", ".github/workflows/evals.yml", "old/s/evals/evals.json"]
    for path, text in (*((p, t) for p, (t, _) in unread.items()), *((p, CASES) for p in quiet)):
        repo.write(path, text)
    repo.write("conf/eval.yaml", "batch_size: 8\n")
    repo.write("evals.schema.json", '{"$schema": "https://json-schema.org/schema", "prompt": {}}')
    repo.skill("old/s")
    repo.configure(skills={"exclude": ["old"]})
    repo.commit()
    places = {path.removesuffix("/task.toml"): why for path, (_, why) in unread.items()}
    listed = repo.comet("status", "--json").json["unread_evals"]
    assert [each["path"] for each in listed] == sorted(places)
    for said in (repo.comet("status").text, doctor(repo).text):
        for place, why in places.items():
            [line] = [line for line in said.splitlines() if f" {place} " in line]
            assert why in line


def test_fix_applies_each_suggestion_and_keeps_every_comment(repo, read):
    repo.write(CONFIG, COMMENTED)
    refers(repo, "skills/greet", "../plan/SKILL.md")
    refers(repo, "skills/plan", "../../shared/style.md")
    repo.write("shared/style.md", "Text.\n")
    repo.skill("tests/fixtures/a", task=None)
    repo.write("qa/evals.json", CASES)
    repo.write(".gitignore", "hidden/\n")
    repo.commit()
    repo.write("skills/plan/evals/hidden/task.yaml", GREETING_TASK)
    repo.comet("hooks", "install")
    fixed = doctor(repo, "--fix", "--only", "needs")
    assert "+      needs:" in fixed.text
    assert "+    - tests" not in fixed.text
    fixed = doctor(repo, "--fix")
    assert "judged_tasks: true" not in (repo.path / CONFIG).read_text()
    assert "+    - tests" in fixed.text and "Review skills.exclude" in fixed.text
    repo.follow(fixed)
    fixed = doctor(repo, "--fix")
    assert "Review gate.judged_share, gate.judged_tasks" in fixed.text
    repo.follow(fixed)
    assert not repo.git("status", "--porcelain")
    text = (repo.path / CONFIG).read_text()
    for comment in ("Ours.", "no model", "Kept for reference.", "since May", "be strict"):
        assert text.count(f"# {comment}") == 1
    assert list(read.tasks()) == ["far", "hello"]
    assert list(read.tasks("skills/plan")) == ["hidden"]
    assert "../shared/style.md" in read.inputs().skill.files
    assert "Nothing to fix." in doctor(repo, "--fix").text
    assert (repo.path / CONFIG).read_text() == text


def test_a_fix_that_would_break_a_skill_or_the_config_is_not_applied(repo):
    refers(repo, "skills/greet", "../../large.bin")
    repo.write(".gitattributes", "*.bin filter=lfs\n")
    repo.write(
        "large.bin", f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    )
    before = (repo.path / CONFIG).read_text()
    assert "not applied: skills/greet" in doctor(repo, "--fix", "--only", "needs").text
    assert (repo.path / CONFIG).read_text() == before
    repo.skill("tests/a", task=None)
    repo.write(CONFIG, aliased := before + "skills:\n  exclude: &both [old]\n  ignore: *both\n")
    assert "edit it by hand" in repo.comet("doctor", "--fix", code=2).text
    assert (repo.path / CONFIG).read_text() == aliased


def test_on_350_skills_the_output_fits_two_screens(repo):
    repo.write("shared.md", "Text.\n")
    for number in range(350):
        path = f"skills/s{number}"
        refers(repo, path, "../../shared.md" if number % 4 == 0 else "nothing")
        case = {"prompt": "Hi", "assertions": ["Warm."], f"field{number % 9}": 1}
        repo.write(f"{path}/evals/evals.json", json.dumps([case]))
        if number % 5 == 0:
            repo.write(f"{path}/evals/config{number}.yml", "a: 1\n")
        if number % 7 == 1:
            repo.write(f"{path}/SKILL.md", f"---\nname: other-{number}\ndescription: d\n---\n")
    said = doctor(repo).text
    assert len(said.splitlines()) < 40
    assert "and 69 more like it" in said
    fixed = doctor(repo, "--fix").text
    assert len(fixed.splitlines()) < 70
    assert "refers to" not in fixed


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a:\n  b: [x]  # c\n", "a:\n  b: [x, y]  # c\n"),
        ("a:\n  b:\n  - x # c\n# d\n", "a:\n  b:\n  - x # c\n  - y\n# d\n"),
        ("a:\r\n  b:\r\n    - x\r\n", "a:\r\n  b:\r\n    - x\r\n    - y\r\n"),
        ("z: 1\na:\r\n  b: x # c\r\n", "z: 1\na:\r\n  # c\r\n  b:\r\n    - x\r\n    - y\r\n"),
        ("a:\n  b: x # c\n", "a:\n  # c\n  b:\n    - x\n    - y\n"),
        ("a: # c\n", "# c\na:\n  b:\n    - x\n    - y\n"),
        ("a: {\n  # c\n  z: 'n #1'} # d\n", "# c\n# d\na:\n  z: 'n #1'\n  b:\n    - x\n    - y\n"),
        ("z: &n 1\nq: 2\nr: *n\n", "z: &n 1\nq: 2\nr: *n\na:\n  b:\n    - x\n    - y\n"),
        ("z: &n\n- x\na:\n  b: *n\n", "z: &n\n- x\na:\n  b:\n    - x\n    - y\n"),
        ("z: &n\n  k: 1\na: *n\n", "z: &n\n  k: 1\na:\n  k: 1\n  b:\n    - x\n    - y\n"),
        ("z: &n x\na:\n  b: [*n]\n", "z: &n x\na:\n  b: [*n, y]\n"),
        ("a:\n  b:\n  # w\n  - w\n  # x\n  - x\n  - y\n", "a:\n  b:\n  # x\n  - x\n  - y\n"),
        ("a:\n  b:\n  - y\n  # w\n  - w # v\n  - x\n", "a:\n  b:\n    - x\n    - y\n"),
        ("# c\n{}\n", "# c\na:\n  b:\n    - x\n    - y\n"),
    ],
)
def test_a_key_is_set_with_the_layout_and_comments_kept(before, after):
    assert set_key(before, ("a", "b"), ["x", "y"]) == after
    assert yaml.safe_load(after)["a"]["b"] == ["x", "y"]


def test_fix_leaves_a_choice_that_the_config_makes(repo):
    repo.skill(task={"prompt": "Greet.", "checks": [{"judge": "It is polite."}]})
    repo.configure(gate={"judged_tasks": False})
    doctor(repo, "--fix")
    assert "judged_tasks: false" in (repo.path / ".comet-git/config.yaml").read_text()


@pytest.mark.parametrize("text", ["a: &n\n  b: 1\nz: *n\n", "a:\n  b: &n 1\nz: *n\n"])
def test_a_key_is_not_set_where_an_alias_would_change_with_it(text):
    with pytest.raises(CannotEdit):
        set_key_alone(text, ("a", "b"), 2)


def test_init_sets_a_key_after_an_alias(repo):
    agent = "agent:\n  kind: command\n  command: sh agent.sh\n"
    repo.write(
        ".comet-git/config.yaml",
        f"version: 1\neval:\n  trials: &n 2\n{agent}gate:\n  min_trials: *n\n".encode(),
    )
    repo.comet("init", "--sandbox", "local", "--yes")
    assert (repo.config["sandbox"]["kind"], repo.config["gate"]["min_trials"]) == ("local", 2)
