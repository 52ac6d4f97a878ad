"""`status` of one evaluated Skill with 4,000 tasks beside one with 1,000, in two formats.

Then `show` beside `status`, on 350 Skills with 1,000 evaluated versions.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.history import make_history, record, timed_cold
from benchmarks.timing import medians, show, timed
from tests.support.repos import GREETING_TASK, Repo

ROUNDS, SKILL = 3, "skills/greet"
STATUS = ("git", "comet", "status")


def in_folders(repo: Repo, tasks: int) -> None:
    for n in range(tasks):
        repo.write(f"{SKILL}/evals/t{n}/task.yaml", {**GREETING_TASK, "prompt": f"Greet {n}."})


def in_one_file(repo: Repo, tasks: int) -> None:
    cases = [{"id": n, "prompt": f"Greet {n}.", "expectations": ["Polite"]} for n in range(tasks)]
    repo.write(f"{SKILL}/evals/evals.json", json.dumps({"skill_name": "greet", "evals": cases}))


def make_skill(folder: Path, write_tasks: Callable[[Repo, int], None], tasks: int) -> Repo:
    repo = Repo.create(folder)
    repo.configure()
    repo.skill(SKILL, task=None)
    write_tasks(repo, tasks)
    record(repo, [(repo.commit(), SKILL)])
    return repo


def main(folder: Path) -> None:
    layouts = {"task.yaml": in_folders, "evals.json": in_one_file}
    repos = {
        name: {n: make_skill(folder / f"{name}-{n}", write, n) for n in (1_000, 4_000)}
        for name, write in layouts.items()
    }
    many = make_history(folder / "many", 1_000)
    for name, by_size in repos.items():
        cold = {f"{name}, {n}, first": partial(timed_cold, r, *STATUS) for n, r in by_size.items()}
        warm = {f"{name}, {n}, again": partial(timed, r.path, *STATUS) for n, r in by_size.items()}
        for contenders in (cold, warm):
            show(medians(contenders, ROUNDS), next(iter(contenders)))
    verbs = {verb: partial(timed, many.path, "git", "comet", verb) for verb in ("status", "show")}
    show(medians(verbs, ROUNDS), "status")
