"""What the work tree holds that HEAD does not."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from comet_git.git.repository import Repository
from comet_git.model.errors import BadInput


def require_work_tree(repo: Repository) -> None:
    if repo.bare:
        raise BadInput("no_work_tree", "this command needs a work tree; this repository is bare")


def worktree_tree(repo: Repository) -> str:
    """The tree that `git add -A` would stage. The user's index is left alone."""
    require_work_tree(repo)
    index = Path(repo.git("rev-parse", "--path-format=absolute", "--git-path", "index"))
    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        if index.exists():
            shutil.copy2(index, env["GIT_INDEX_FILE"])
        repo.git("add", "-A", env=env)
        return repo.git("write-tree", env=env)


def uncommitted(repo: Repository, paths: Iterable[str]) -> tuple[list[str], list[str]]:
    """The edited or new files below `paths`, and the ignored ones."""
    options = ["--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored"]
    listing = repo.git("status", *options, "--", *paths, env={"GIT_LITERAL_PATHSPECS": "1"})
    lines = listing.split("\0")[:-1]
    ignored = [line[3:] for line in lines if line.startswith("!!")]
    return [line[3:] for line in lines if not line.startswith("!!")], ignored
