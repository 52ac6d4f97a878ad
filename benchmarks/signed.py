"""The first `gate` in a clone, on 1,000 signed records beside 1,000 unsigned ones."""

from functools import partial
from pathlib import Path

from benchmarks.history import make_history, timed_cold
from benchmarks.timing import medians, show, timed
from tests.support.signing import Key

ROUNDS, SKILLS = 5, 100
GATE = ("git", "comet", "gate")


def main(folder: Path) -> None:
    keys = {"unsigned": None, **{kind: Key(folder, kind, kind) for kind in ("ed25519", "rsa")}}
    contenders = {}
    for name, key in keys.items():
        repo = make_history(folder / name, SKILLS, SKILLS, key)
        contenders[f"{name}, the first time"] = partial(timed_cold, repo, *GATE)
        contenders[f"{name}, again"] = partial(timed, repo.path, *GATE)
    show(medians(contenders, ROUNDS), "unsigned, the first time")
