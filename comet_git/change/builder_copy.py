"""Take a Builder's work out of its checkout: its own commits, and what it left uncommitted.

The checkout is held from before the Builder starts until its work is in the user's repository. So
the same steps serve a turn that ended, and one whose command was killed.

No Git command runs in that checkout, since Git would obey the settings that the Builder left there.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from comet_git.agents.secrets import redact
from comet_git.change.agents import edits_in, new_work, tell_if_heard
from comet_git.change.change import Change
from comet_git.change.ignored_files import keep_ignored
from comet_git.change.local_state import local_name
from comet_git.change.work import TRAILER, Piece, Work, set_aside, waiting_work, write_waiting
from comet_git.checks.workspace import MAX_FILE_BYTES, Workspace, read_regular
from comet_git.git.committing import Edits, ignored_in, store
from comet_git.git.repository import Repository
from comet_git.git.snapshot import Snapshot, changed_paths
from comet_git.git.store import write_atomically
from comet_git.model.codec import decode, encode
from comet_git.model.errors import CannotCheck
from comet_git.model.files import CONFIG_FOLDER, SUBMODULE, TREE, Entry, is_within
from comet_git.model.wording import short, some
from comet_git.project.candidates import candidate_files
from comet_git.project.generated_files import is_litter
from comet_git.project.inputs import load_program
from comet_git.verify import HELD

LONGEST_MESSAGE = 20_000


class Loan(Struct, frozen=True):
    """A checkout that a Builder was given."""

    workspace: str
    commit: str
    agent: str
    furnished: tuple[str, ...]
    """The files that were there before the Builder, though not in the commit."""
    token: str
    """What the checkout's mark holds. After a restart, the same path may be another checkout."""


def _note(change: Change) -> Path:
    return change.repo.state_dir / "builders" / f"{local_name(change.state)}.json"


def lend(change: Change, loan: Loan) -> None:
    write_atomically(_note(change), json.dumps(encode(loan)).encode())
    write_atomically(Path(loan.workspace).parent / HELD, loan.token.encode())


def open_loan(change: Change) -> Loan | None:
    """Return the checkout in which a Builder works now, or worked when its command was killed."""
    with suppress(OSError, ValueError):
        loan = decode(Loan, json.loads(_note(change).read_bytes()))
        if (Path(loan.workspace).parent / HELD).read_text() == loan.token:
            return loan
    return None


def take_back(change: Change, loan: Loan, summary: str) -> None:
    """Add the Builder's work to what waits for the branch, and free the checkout.

    `summary` describes what it left uncommitted.
    """
    copy = _Copy(change, loan)
    earlier = waiting_work(change)
    pieces = list(earlier.pieces) if earlier else []
    head = copy.refs.get("HEAD")
    pieces += copy.commits(head) if head else ()
    pieces.append(copy.rest(pieces, f"Build {change.name}\n\n{summary}"))
    write_waiting(change, Work(loan.commit, tuple(pieces)))
    for ref, tip in copy.refs.items():
        if ref != "HEAD" and (aside := copy.commits(tip, head)):
            kept = set_aside(change, Work(loan.commit, tuple(aside)))
            where = f"the Builder's {redact(ref, change.project.config, 100)}"
            tell_if_heard(f"note: {where} is no part of its result; it is kept as {short(kept)}")
    if copy.dropped:
        edited = some(sorted(copy.dropped))
        tell_if_heard(f"note: the Builder may not edit what judges it; left out: {edited!r}")
    keep_ignored(change, Path(loan.workspace), copy.ignored())
    (Path(loan.workspace).parent / HELD).unlink()
    _note(change).unlink()


class _Copy:
    def __init__(self, change: Change, loan: Loan) -> None:
        self._repo, self._loan, self._root = change.repo, loan, Path(loan.workspace)
        project = change.context.at(loan.commit).project
        self._config, self._start = project.config, project.snapshot
        self._files = candidate_files(project.snapshot)
        self._furnished = set(loan.furnished)
        verifier = load_program(project.source, self._config.loop.verifier or self._config.agent)
        self._verifier: Collection[str] = verifier.files if verifier else ()
        self.dropped: set[str] = set()
        self.refs = _refs_in(self._root)
        objects = json.dumps(str(self._root / ".git/objects"), ensure_ascii=False)
        env = {**self._repo.env, "GIT_ALTERNATE_OBJECT_DIRECTORIES": objects}
        self._both = Repository(self._repo.root, env)
        """The user's repository, reading the checkout's objects too."""

    def commits(self, tip: str, without: str | None = None) -> list[Piece]:
        """Return the Builder's commits up to `tip`, in a line, or none if it broke its history."""
        try:
            return list(self._commits(tip, without))
        except CannotCheck:
            tell_if_heard("note: the Builder's own commits cannot be read; its files are kept")
            return []

    def _commits(self, tip: str, without: str | None) -> Iterator[Piece]:
        start, objects = self._loan.commit, self._both.objects
        # An amend or a rebase copies the user's commits, and their messages are not the Builder's.
        rewritten = {message for _, message in self._log(start, f"^{tip}")}
        for id, message in self._log(tip, f"^{start}", f"^{without or start}"):
            if message in rewritten or self._repo.objects.lookup(id):
                continue
            commit = objects.commit(id)
            before = objects.commit(commit.parents[0]).tree if commit.parents else None
            after = Snapshot(objects, commit.tree)
            edits: dict[str, Entry | None] = {}
            for path in self._taken(set(changed_paths(objects, before, commit.tree))):
                entry = after.peek(path)
                if entry is None or entry.mode == TREE:
                    edits[path] = None
                elif entry.mode != SUBMODULE:
                    edits[path] = store(self._repo, objects.blob(entry.id), entry.mode)
            if edits:
                yield self._piece(message, edits)

    def _log(self, *revisions: str) -> list[tuple[str, str]]:
        """Return the id and message of each commit, parents first."""
        options = ("--reverse", "--topo-order", "--no-commit-header", "--format=%H%B%x00")
        listing, size = self._both.git("rev-list", *options, *revisions), len(self._loan.commit)
        entries = (entry.strip() for entry in listing.split("\0")[:-1])
        return [(entry[:size], entry[size:]) for entry in entries]

    def rest(self, pieces: Collection[Piece], message: str) -> Piece:
        """Return the piece after which every file is as the Builder left it."""
        edits: dict[str, Entry | None] = {}
        for piece in pieces:
            edits |= {path: self._files.get(path) for path in piece.edits}
        for path, content in edits_in(self._repo, self._root, self._files, self._furnished).items():
            if self._may_edit(path):
                edits[path] = store(self._repo, content.data, content.mode) if content else None
        return self._piece(message, edits)

    def ignored(self) -> set[str]:
        """Return the Builder's new files that Git ignores."""
        new = Workspace(self._root).files_and_links() - self._files.keys() - self._furnished
        return ignored_in(self._repo, self._root, [path for path in new if not is_litter(path)])

    def _taken(self, paths: set[str]) -> list[str]:
        known = {path for path in paths if self._start.peek(path)}
        new = new_work(self._repo, self._root, paths - known, self._furnished)
        return [path for path in known | new if self._may_edit(path)]

    def _may_edit(self, path: str) -> bool:
        if is_within(path, CONFIG_FOLDER) or path in self._verifier:
            self.dropped.add(path)
            return False
        return True

    def _piece(self, message: str, edits: Edits) -> Piece:
        message = redact(message, self._config, LONGEST_MESSAGE).strip() or "Build"
        # A trailer of its own joins the last paragraph only if that is made of trailers.
        last = message.rpartition("\n\n")[2] if "\n\n" in message else ""
        gap = "\n" if re.fullmatch(r"([\w-]+: .*\n?)+", last) else "\n\n"
        return Piece(f"{message}{gap}{TRAILER}{self._loan.agent}", edits)


def _refs_in(root: Path) -> dict[str, str]:
    """Return the commits of a checkout's HEAD, branches and stash."""
    git = root / ".git"

    def read(name: str) -> str:
        with suppress(OSError):
            return read_regular(git / name, MAX_FILE_BYTES).decode(errors="replace").strip()
        return ""

    refs = {}
    for line in read("packed-refs").splitlines():
        id, _, name = line.partition(" ")
        refs[name] = id
    for name in Workspace(git / "refs").files_and_links():
        refs[f"refs/{name}"] = read(f"refs/{name}")
    head = read("HEAD")
    refs["HEAD"] = refs.get(head.removeprefix("ref: "), head)
    wanted = ("HEAD", "refs/heads/", "refs/stash")
    is_id = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}").fullmatch
    return {name: id for name, id in refs.items() if name.startswith(wanted) and is_id(id)}
