"""Trials that a scripted history of edits costs, against running both arms after every edit."""

from collections.abc import Iterator
from pathlib import Path

from tests.support.repos import BROKEN, GREETING_TASK, WORKING, Repo

TRIALS, ARMS = 3, 2


def edits(repo: Repo) -> Iterator[str]:
    def task(name: str, prompt: str) -> None:
        repo.write(f"skills/greet/evals/{name}/task.yaml", {**GREETING_TASK, "prompt": prompt})

    def skill(step: str) -> None:
        repo.skill(step=step, task=None)

    skill(WORKING)
    for name in "abcd":
        task(name, f"Greet {name}.")
    yield "a new Skill with four tasks"
    for number in range(3):
        skill(f"{WORKING} # {number}")
        yield "reword the Skill"
    skill(BROKEN)
    yield "break it"
    skill(f"{WORKING} # 2")
    yield "revert that"
    task("a", "Greet again.")
    yield "edit a task"
    task("e", "Greet e.")
    yield "add a task"
    repo.configure(gate={"min_pass_rate": 0.9})
    yield "raise the threshold"
    repo.git("mv", "skills", "moved")
    yield "move the Skill"


def main(folder: Path) -> None:
    for number, options in enumerate([(), ("--fail-fast",), ("--fail-fast", "--no-control")]):
        repo = Repo.create(folder / str(number))
        repo.configure()
        ran = rerun = 0
        for edit in edits(repo):
            repo.commit(edit)
            ran += repo.comet("eval", "--json", "--jobs=1", *options, code=None).json["ran"]
            rerun += TRIALS * ARMS * len(list(repo.path.glob("*/greet/evals/*")))
        command = " ".join(("eval", *options))
        print(f"{command:32}{ran:4} of {rerun} trials, {1 - ran / rerun:.0%} saved")
