"""`audit --json` beside `git log`, at two sizes."""

import shutil
import sys
from functools import partial
from pathlib import Path

from benchmarks.history import make_history
from benchmarks.timing import medians, show, timed
from tests.support.repos import Repo

ROUNDS = 3
PEER = "git log --first-parent --raw"
AUDIT = ("git", "comet", "audit", "--json", "--offline", "first..HEAD")
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)"""


def forget(repo: Repo) -> None:
    shutil.rmtree(repo.path / ".git/comet/cache", ignore_errors=True)


def first_audit(repo: Repo) -> float:
    forget(repo)
    return timed(repo.path, *AUDIT)


def main(folder: Path) -> None:
    for commits in (1_000, 10_000):
        repo = make_history(folder / str(commits), commits)
        repo.git("branch", "first", f"HEAD~{commits}")
        print(f"{commits} commits, {10 * commits} records")
        contenders = {
            PEER: partial(timed, repo.path, *PEER.split()),
            "audit, the first time": partial(first_audit, repo),
            "audit, again": partial(timed, repo.path, *AUDIT),
        }
        show(medians(contenders, ROUNDS), PEER)
        forget(repo)
        peaks = [repo.run(sys.executable, "-c", PEAK, *AUDIT).stdout.strip() for _ in range(2)]
        print(f"peak memory: {peaks[0]} MB the first time, {peaks[1]} MB again")
