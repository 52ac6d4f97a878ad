"""Trials that a scripted history of edits costs, against running both arms after every edit."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests.support.repos import BROKEN, GREETING_TASK, WORKING, Repo

TRIALS, ARMS, OTHERS = 3, 2, 9
FRONTMATTER = {"skills": {"ignore_frontmatter": ["metadata"]}}
CARRY = {"gate": {"allow_carry": {}}}
CONFIDENCE = {"gate": {"confidence": {}}}
WAYS = [
    ("eval --for-push", {}),
    ("eval --for-push", FRONTMATTER),
    ("eval --for-push", CARRY),
    ("eval --for-push", FRONTMATTER | CARRY),
    ("eval --for-push", CONFIDENCE),
    ("eval --for-push", FRONTMATTER | {"gate": CARRY["gate"] | CONFIDENCE["gate"]}),
    ("eval", {}),
    ("eval", CONFIDENCE),
]


def edits(repo: Repo, settings: dict[str, Any]) -> Iterator[str]:
    def task(name: str, prompt: str, skill: str = "greet") -> None:
        repo.write(f"skills/{skill}/evals/{name}/task.yaml", {**GREETING_TASK, "prompt": prompt})

    def skill(step: str, name: str = "greet") -> None:
        head = f"name: {name}\ndescription: Greets.\nmetadata:\n  version: '1'"
        repo.write(f"skills/{name}/SKILL.md", f"---\n{head}\n---\nGreet teh usr.\n$ {step}\n")

    def substitute(pattern: str, old: str, new: str) -> None:
        for file in repo.path.glob(f"skills/{pattern}/SKILL.md"):
            file.write_text(file.read_text().replace(old, new))

    for name in ("greet", *(f"other-{number}" for number in range(OTHERS))):
        skill(WORKING, name)
        for each in "abcd":
            task(each, f"Greet {each}, says {name}.", name)
    yield "ten new Skills with four tasks each"
    for number in range(3):
        skill(f"{WORKING} # {number}")
        yield "reword a Skill"
    skill(BROKEN)
    yield "break it"
    skill(f"{WORKING} # 2")
    yield "revert that"
    task("a", "Greet again.")
    yield "edit a task"
    task("e", "Greet e.")
    yield "add a task"
    substitute("*", "version: '1'", "version: '2'")
    yield "raise every Skill's version"
    for typo, word in (("teh", "the"), ("usr", "user")):
        substitute("greet", typo, word)
        yield "fix a typo"
    repo.configure(gate={**settings.get("gate", {}), "min_pass_rate": 0.9})
    yield "raise the threshold"
    repo.git("mv", "skills", "moved")
    yield "move the Skills"


def main(folder: Path) -> None:
    for number, (command, settings) in enumerate(WAYS):
        repo = Repo.create(folder / str(number))
        repo.configure(**settings)
        ran = rerun = 0
        for edit in edits(repo, settings):
            repo.commit(edit)
            if edit == "fix a typo" and "allow_carry" in settings.get("gate", {}):
                repo.comet("evidence", "carry", "greet", "--reason", "A typo")
            code = int(edit == "break it")
            ran += repo.comet(*command.split(), "--json", "--jobs=1", code=code).json["ran"]
            repo.comet("gate", code=code)
            touched = repo.git("show", "--format=", "--name-only").splitlines()
            names = {path.split("/")[1] for path in touched if path.count("/") > 1}
            tasks = [each for name in names for each in repo.path.glob(f"*/{name}/evals/*")]
            rerun += TRIALS * ARMS * len(tasks)
        keys = ", ".join(key for section in settings.values() for key in section)
        print(f"{command:18}{keys:46}{ran:4} of {rerun} trials, {1 - ran / rerun:.0%} saved")
