"""`audit --json` beside `git log`, as the commits and the Skills grow."""

from functools import partial
from pathlib import Path

from benchmarks.history import forget, make_history, timed_cold
from benchmarks.timing import medians, show, timed
from tests.support.processes import peak_megabytes

ROUNDS = 3
SIZES = ((1_000, 350), (10_000, 350), (4_000, 1_400))
"""Commits and Skills. The last is four times the first."""
PEER = "git log --first-parent --raw"
AUDIT = ("git", "comet", "audit", "--json", "--offline", "first..HEAD")


def main(folder: Path) -> None:
    repos = {size: make_history(folder / str(size[0]), *size) for size in SIZES}
    for (commits, skills), repo in repos.items():
        repo.git("branch", "first", f"HEAD~{commits}")
        contenders = {
            PEER: partial(timed, repo.path, *PEER.split()),
            "audit, the first time": partial(timed_cold, repo, *AUDIT),
            "audit, again": partial(timed, repo.path, *AUDIT),
        }
        times = medians(contenders, ROUNDS)
        print(f"{commits} commits, {skills} Skills, {10 * commits} records")
        show(times, PEER)
        forget(repo)
        peaks = [peak_megabytes(repo, *AUDIT) for _ in range(2)]
        print(f"peak memory: {peaks[0]} MB the first time, {peaks[1]} MB again")
