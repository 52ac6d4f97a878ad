"""Commits and tags made for the user, with their identity and signing settings.

A commit is built beside the index, so nothing that the user has staged gets into it. The branch
moves first and the work tree follows; a note of what is left to do outlives a kill between the two.
"""

import json
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from comet_git.git.repository import Repository
from comet_git.model.errors import BadInput, CannotCheck
from comet_git.model.files import REGULAR, Entry

Edits = Mapping[str, Entry | None]
"""Path to what shall stand there; None deletes it."""

_UNFINISHED = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
_LITERAL = {"GIT_LITERAL_PATHSPECS": "1"}


def store(repo: Repository, data: bytes, mode: str = REGULAR) -> Entry:
    return Entry(mode, repo.git("hash-object", "-w", "--stdin", stdin=data))


def write_atomically(path: Path, data: bytes, *, executable: bool = False) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.swp")
    try:
        draft.write_bytes(data)
        if executable:
            draft.chmod(0o755)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def unfinished_operation(repo: Repository) -> str | None:
    folder = repo.own_dir
    if (folder / "rebase-merge").exists() or (folder / "rebase-apply").exists():
        return "rebase"
    return next((verb for name, verb in _UNFINISHED.items() if (folder / name).exists()), None)


def _as_user(repo: Repository, verb: str, *arguments: str) -> str:
    import git

    try:
        return str(getattr(git.Git(repo.root), verb)(*arguments, env=repo.env))
    except git.GitCommandError as error:
        reason = " ".join(str(error.stderr).split()).removeprefix("stderr: ").strip("'")
        raise CannotCheck("git_failed", f"git {verb.replace('_', '-')} failed: {reason}") from error


def make_tag(repo: Repository, name: str, commit: str, message: str) -> None:
    _as_user(repo, "tag", "--annotate", f"--message={message}", "--", name, commit)


def _listed(paths: Collection[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


@contextmanager
def _scratch_index(repo: Repository, commit: str) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        repo.git("read-tree", commit, env=env)
        yield env


def make_tree(repo: Repository, parent: str, edits: Edits, typed: Collection[str] = ()) -> str:
    """The `typed` paths are taken from the work tree."""
    lines = [
        f"{entry.mode} {entry.id}\t{path}" if entry else f"0 {'0' * len(parent)}\t{path}"
        for path, entry in sorted(edits.items(), key=lambda pair: pair[1] is not None)
    ]
    with _scratch_index(repo, parent) as env:
        if typed:
            options = ("--add", "--remove", "--replace", "-z", "--stdin")
            repo.git("update-index", *options, stdin=_listed(typed), env=env)
        repo.git("update-index", "-z", "--index-info", stdin=_listed(lines), env=env)
        return repo.git("write-tree", env=env)


def make_commit(
    repo: Repository, parent: str, message: str, edits: Edits, typed: Collection[str] = ()
) -> str:
    """`parent` itself if nothing differs."""
    tree = make_tree(repo, parent, edits, typed)
    if tree == repo.objects.commit(parent).tree:
        return parent
    repo.require_identity()
    signing = ("-S",) if repo.switch("commit.gpgsign", False) else ()
    return _as_user(repo, "commit_tree", *signing, "-p", parent, "-m", message, tree)


def commit_files(repo: Repository, message: str, edits: Edits, typed: Collection[str] = ()) -> None:
    """Commits on HEAD, and brings just these paths of the index and work tree along."""
    if verb := unfinished_operation(repo):
        raise BadInput("operation_unfinished", f"finish or abort the {verb} first", "git status")
    parent = repo.resolve("HEAD")
    commit = make_commit(repo, parent, message, edits, typed)
    note = {"commit": commit, "written": list(edits), "typed": list(typed)}
    write_atomically(_note(repo), json.dumps(note).encode())
    _shielded(repo, "update-ref", "-m", f"comet: {message}", "HEAD", commit, parent)
    catch_up(repo)


def _note(repo: Repository) -> Path:
    return repo.own_dir / "comet-checkout.json"


def catch_up(repo: Repository) -> None:
    """Does what the last `commit_files` left undone."""
    path = _note(repo)
    if not path.exists():
        return
    note = json.loads(path.read_bytes())
    if note["commit"] == repo.resolve("HEAD"):
        from_stdin = ("--pathspec-from-file=-", "--pathspec-file-nul")
        if note["typed"]:
            _shielded(repo, "reset", "--quiet", *from_stdin, stdin=_listed(note["typed"]))
        # Git refuses a path that is in neither the commit nor the index.
        known = set(repo.git("ls-files", "-z", "--with-tree=HEAD").split("\0"))
        if written := [path for path in note["written"] if path in known]:
            restore = ("restore", "--source=HEAD", "--staged", "--worktree", *from_stdin)
            _shielded(repo, *restore, stdin=_listed(written))
    path.unlink(missing_ok=True)


def _shielded(repo: Repository, *arguments: str, stdin: bytes = b"") -> None:
    # Out of our process group, so that our death leaves no lock file of Git's behind.
    done = repo.attempt(*arguments, stdin=stdin, env=_LITERAL, shielded=True)
    if done.code:
        raise CannotCheck("git_failed", f"git {arguments[0]} failed: {done.stderr.strip()}")


def ignored_in(repo: Repository, folder: Path, paths: Collection[str]) -> set[str]:
    """Those of `paths` that Git would ignore if `folder` were the work tree."""
    if not paths:
        return set()
    place = ("-C", str(folder), f"--git-dir={repo.common_dir}", f"--work-tree={folder}")
    asked = _listed([f"./{path}" for path in paths])
    found = repo.attempt(*place, "check-ignore", "--no-index", "-z", "--stdin", stdin=asked)
    return {path.removeprefix("./") for path in found.stdout.split("\0")[:-1]}
