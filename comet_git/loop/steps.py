"""The steps that a person or a Builder takes: new, confirm, submit, accept, resume and cancel."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from comet_git.git.committing import (
    commit_files,
    store,
    unfinished_operation,
    write_atomically,
)
from comet_git.git.locks import locked
from comet_git.git.repository import Repository
from comet_git.git.worktree import require_work_tree, uncommitted
from comet_git.loop.archive import moved
from comet_git.loop.brief import read_brief, template
from comet_git.loop.candidates import contract_of
from comet_git.loop.change import LOCK, Change, subject
from comet_git.loop.finding import PLACES, check_name, current_branch, folder_of, snapshot_at
from comet_git.loop.handoff import fit_to_store
from comet_git.loop.state_file import dump_state, load_state
from comet_git.model import change_events as on
from comet_git.model.change import (
    BRIEF,
    CANCELLED,
    OPEN,
    REPORT,
    STATE,
    ChangeState,
    Handoff,
    Phase,
)
from comet_git.model.change_records import Assurance, Verification
from comet_git.model.commands import comet
from comet_git.model.errors import BadInput, Rejected
from comet_git.model.stamps import new_id, timestamp
from comet_git.policy.loop_next import candidate_objection, handoff_objection
from comet_git.policy.loop_recovery import own_pass
from comet_git.project.documents import check_size
from comet_git.project.source import decode_text

MOST_VERSIONS_TRIED = 200


def create(
    repo: Repository, name: str, brief: bytes | None, items: Sequence[str], branch: str | None
) -> None:
    require_work_tree(repo)
    check_name(name)
    repo.require_identity()
    with locked(repo, LOCK):
        if taken := folder_of(snapshot_at(repo, repo.resolve("HEAD")), name):
            message = f"the name {name} is taken, by {taken}"
            is_open = taken.startswith(OPEN)
            way_on = ("next", name) if is_open else ("new", f"{name[:59]}-{new_id()[:4]}")
            raise BadInput("name_taken", message, comet("change", *way_on))
        path = f"{OPEN}/{name}/{BRIEF}"
        if (repo.root / path).exists() and (brief is not None or items):
            raise BadInput("brief_exists", f"{path} exists", comet("change", "new", name))
        if branch and branch != current_branch(repo):
            if (switched := repo.attempt("switch", f"--create={branch}")).code:
                reason = switched.stderr.strip().removeprefix("fatal: ")
                raise BadInput("bad_branch", reason, "git branch")
        elif current_branch(repo) is None:
            own = comet("change", "new", name, "--branch", name)
            raise BadInput("no_branch", "a change lives on a branch, and HEAD is on none", own)
        if not (repo.root / path).exists():
            write_atomically(repo.root / path, brief or template(name, items).encode())
        state = ChangeState(name=name, branch=current_branch(repo) or "")
        files = {f"{OPEN}/{name}/{STATE}": store(repo, dump_state(state))}
        commit_files(repo, subject(state), files, [path])


def confirm(change: Change) -> None:
    with change.editing():
        change.require(on.Confirmed, "confirmed")
        path = f"{change.folder}/{BRIEF}"
        file = change.repo.root / path
        data = file.read_bytes() if file.is_file() else b""
        check_size(len(data), path)
        text = decode_text(data, path)
        brief = read_brief(text, path, change.state.highest_item)
        if brief.text != text:
            ending = "\r\n" if b"\r\n" in data else "\n"
            write_atomically(file, brief.text.replace("\n", ending).encode())
        typed = {path, *change.typed}
        if change.repo.git("ls-files", "--unmerged", "--", f":(literal){change.folder}"):
            message = f"{change.folder} has unresolved merge conflicts"
            raise BadInput("operation_unfinished", message, "git status")
        contract = contract_of(change.as_typed(typed), change.folder)
        change.apply(on.Confirmed(contract, brief.highest))
        change.save(typed=typed)


def require_submittable(change: Change) -> None:
    change.require(on.Submitted, "submitted")
    if objection := candidate_objection(change.state, change.facts):
        raise Rejected(*objection)


def submit(change: Change, handoff: Handoff) -> None:
    with change.editing():
        require_submittable(change)
        items = change.brief().items
        if objection := handoff_objection(change.state, items, handoff):
            raise Rejected(*objection)
        stored = fit_to_store(handoff, items, change.project.config)
        change.apply(on.Submitted(change.facts.candidate, stored))
        change.save()


def accept(change: Change) -> None:
    with change.editing():
        change.require(on.Accepted, "accepted: no pass waits for that")
        unproven, author = own_pass(change.facts, proven=False), change.repo.author
        assert unproven
        change.gate.require_signer(change.project, Verification.KIND)
        accepted = replace(
            unproven, id=new_id(), created=timestamp(), author=author, assurance=Assurance.ACCEPTED
        )
        change.gate.ledger.append([accepted])
        change.reload()
        change.apply(on.Accepted(accepted.id, author))
        change.save()


def resume(change: Change, *, here: bool) -> None:
    with change.editing(anywhere=here):
        author = change.repo.author
        if change.misplaced:
            if change.branch is None:
                raise change.refusal("moved")
            change.apply(on.Moved(change.branch, author))
        elif not here:
            change.require(on.Resumed, "resumed; it waits for nothing")
            change.apply(on.Resumed(author, change.facts.max_failures))
        change.save()


def cancel(change: Change) -> None:
    with change.editing():
        change.require(on.Cancelled, "cancelled")
        if change.typed:
            change.save(typed=change.typed)
        change.apply(on.Cancelled(change.repo.author))
        target = f"{CANCELLED}/{change.name}"
        change.save(moved(change, target), folder=target)


def rebuild(repo: Repository, name: str) -> str | None:
    """Puts back the newest sound state. Returns the Git operation that is still to be finished."""
    with locked(repo, LOCK):
        head = snapshot_at(repo, repo.resolve("HEAD"))
        folder = folder_of(head, name)
        assert folder
        files = {f"{folder}/{STATE}": dump_state(_last_sound_state(repo, name))}
        report = f"{folder}/{REPORT}"
        if report in uncommitted(repo):
            files[report] = head.read(report) or b""
        operation = unfinished_operation(repo)
        if operation is None:
            edits = {path: store(repo, data) for path, data in files.items()}
            commit_files(repo, f"Change {name}: state rebuilt", edits)
            return None
        for path, data in files.items():
            write_atomically(repo.root / path, data)
        repo.git("add", "--", *files, env={"GIT_LITERAL_PATHSPECS": "1"})
        return operation


def _last_sound_state(repo: Repository, name: str) -> ChangeState:
    paths = [f"{place}/{name}/{STATE}" for place in PLACES]
    walk = ("rev-list", f"--max-count={MOST_VERSIONS_TRIED}", "HEAD", "--", *paths)
    for commit in repo.git(*walk, env={"GIT_LITERAL_PATHSPECS": "1"}).split():
        snapshot = snapshot_at(repo, commit)
        for path in paths:
            with contextlib.suppress(BadInput):
                return load_state(snapshot.read(path), path, name)
    return ChangeState(name=name, branch=current_branch(repo) or "HEAD", phase=Phase.SHAPE)
