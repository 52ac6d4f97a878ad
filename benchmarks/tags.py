"""`git push --tags` of 200 tags on evaluated commits, beside one tag and beside no hook."""

from functools import partial
from pathlib import Path

from benchmarks.history import make_history
from benchmarks.timing import medians, show, timed

ROUNDS, TAGS, SKILLS = 3, 200, 50
PUSH = ("git", "push", "--quiet", "--dry-run", "origin")


def main(folder: Path) -> None:
    repo = make_history(folder / "repo", SKILLS + TAGS, SKILLS)
    for number in range(TAGS):
        repo.git("tag", f"t{number}", f"HEAD~{number}")
    repo.comet("hooks", "install")
    contenders = {
        f"{TAGS} tags, no hook": partial(timed, repo.path, *PUSH, "--tags", "--no-verify"),
        "one tag": partial(timed, repo.path, *PUSH, "t0"),
        f"{TAGS} tags": partial(timed, repo.path, *PUSH, "--tags"),
    }
    show(medians(contenders, ROUNDS), "one tag")
    print(f"the hook prints {len(repo.run(*PUSH, '--tags').text.splitlines())} lines")
