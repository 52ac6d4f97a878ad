"""The three forms of `verify` without a change: HEAD, the work tree, and other commits."""

import re
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from comet_git.evidence.ledger import Ledger
from comet_git.gate import Gate, GateContext, NextStep, ProjectCheck, Scope, checks_of, setup_first
from comet_git.git.committing import make_tree
from comet_git.git.repository import Repository
from comet_git.git.worktree import overlooked, require_work_tree
from comet_git.hooks.install import with_gate_warning
from comet_git.model.change_records import Verification
from comet_git.model.commands import Command, chain, comet
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput, CannotCheck
from comet_git.model.verdict import Status
from comet_git.model.wording import short
from comet_git.output.report import Report, tell
from comet_git.project.check_inputs import CheckInputs
from comet_git.project.project import Project, is_readable
from comet_git.project.worktree import NO_COMMIT, commit_command, uncommitted_work
from comet_git.verify.checking import Checking
from comet_git.verify.options import CheckOptions
from comet_git.verify.report import (
    MERGING,
    REPLACING,
    SHALLOW,
    CheckedCommit,
    failures_of,
    head_report,
    revisions_report,
    with_notes,
    worktree_report,
)

_RANGE = re.compile(r"(.*?)(\.\.\.?)(.*)")


def verify_head(context: GateContext, said: Sequence[str], options: CheckOptions) -> Report:
    """Run HEAD's checks, record them, and judge a push. `said` are notes on uncommitted files."""
    repo, gate = context.repo, context.at(context.repo.resolve("HEAD"))
    checking = Checking(gate, tell, options, known=[Status.PASSED], only_elsewhere=True)
    record, project = checking.of_commit(), checking.gate.project
    push = context.judge_push_of_head()
    report = head_report(repo, record, push, checking.shown, is_partial=bool(options.only))
    if record and record.is_failure:
        report = replace(report, next=checking.next_after(record))
        if first := _setup_first(checking, record):
            command, said_of_it = first
            report = with_notes(replace(report, next=command), said_of_it, said)
            return with_gate_warning(report, repo)
    if not (record or project.has_config) and (repo.root / CONFIG_PATH).exists():
        commit = commit_command(project, [CONFIG_PATH], "Set up comet-git")
        lines = ["comet: nothing was checked: the config is not committed", *report.lines[1:]]
        report = replace(report, lines=lines, next=chain(commit, comet("verify")))
    notes = [*_borrowed_notes(checking, record), *checking.notes]
    return with_gate_warning(with_notes(report, notes, said), repo)


def verify_worktree(context: GateContext, options: CheckOptions) -> Report:
    """Run the checks on the files as they are, and record nothing."""
    gate = _worktree_gate(context)
    _ = gate.project.config  # It raises where a config that cannot be read would name no checks.
    checking = Checking(gate, tell, options)
    record = checking.of_commit()
    report = worktree_report(context.repo, record, checking.shown)
    if record and record.is_failure:
        report = replace(report, next=checking.next_after(record))
    return with_notes(report, checking.notes) if options.notes else report


def verify_revisions(
    context: GateContext, revisions: Sequence[str], options: CheckOptions
) -> Report:
    """Check each commit of the revisions and ranges once. A range goes from its oldest.

    A commit that is named by itself runs again if it failed before. In a range, a recorded failure
    is reused.
    """
    repo = context.repo
    is_named: dict[str, bool] = {}
    for revision in revisions:
        if span := _RANGE.fullmatch(revision):
            start, dots, end = span.groups()
            resolved = repo.resolve(start or "HEAD") + dots + repo.resolve(end or "HEAD")
            for commit in repo.git("rev-list", "--reverse", "--topo-order", resolved, "--").split():
                is_named.setdefault(commit, False)
        else:
            is_named[repo.resolve(revision)] = True
    # The table is followed by one commit's failures, and no other's are printed.
    options = replace(options, show=None, revisions=tuple(revisions))
    checked = [_check_commit(context, commit, options, named) for commit, named in is_named.items()]
    return revisions_report(repo, " ".join(revisions), checked)


def run_lacking_checks(gate: Gate, names: Sequence[str]) -> Command | None:
    """Run and record some checks, for the pre-push hook. If one fails, return what to run next."""
    options = CheckOptions(only=tuple(names), show=tell)
    checking = Checking(gate.refreshed(), partial(_tell_about, gate.commit), options)
    record = checking.of_commit()
    assert record
    for line in failures_of(gate.repo, record, checking.shown):
        tell(line)
    if _setup_first(checking, record):
        return None  # The verdict on the push says so.
    for note in (*_borrowed_notes(checking, record), *checking.notes):
        tell(f"note: {note}")
    return checking.next_after(record) if record.is_failure else None


def _setup_first(checking: Checking, record: Verification) -> NextStep | None:
    """Return the push of a new setup, if the checks failed only under the default branch's."""
    runs = zip(checking.checks, record.checks, strict=True)
    return setup_first(checking.gate.refreshed(), Scope(), [c for c, run in runs if run.fails])


def _tell_about(commit: str, text: str) -> None:
    tell(f"{short(commit)}: {text}")


def _borrowed_notes(checking: Checking, record: Verification | None) -> list[str]:
    """Say what to do about a failed check that only the default branch has."""
    runs, notes = record.checks if record else (), []
    for check, run in zip(checking.checks, runs, strict=True):
        if not (check.borrowed and run.fails):
            continue
        fork = checking.gate.fork_point()
        if fork is None and checking.gate.repo.is_shallow:
            notes.append(SHALLOW)
        else:
            notes.append(REPLACING if check.borrowed == fork else MERGING)
    return list(dict.fromkeys(notes))


def _check_commit(
    context: GateContext, commit: str, options: CheckOptions, is_named: bool
) -> CheckedCommit:
    known = [Status.PASSED] if is_named else [Status.PASSED, Status.FAILING]
    subject = context.repo.git("log", "-1", "--no-show-signature", "--format=%s", commit, "--")
    try:
        gate = context.at(commit)
        checks, notes = _checks(context, gate)
        checking = Checking(gate, partial(_tell_about, commit), options, known=known, checks=checks)
        record = checking.of_commit()
    except (BadInput, CannotCheck) as error:
        return CheckedCommit(commit, subject, error=error)
    notes += [*_borrowed_notes(checking, record), *checking.notes]
    return CheckedCommit(commit, subject, record, notes=notes, is_named=is_named)


def _checks(context: GateContext, gate: Gate) -> tuple[list[ProjectCheck], list[str]]:
    """Return a commit's checks, and notes. A commit whose config names none gets HEAD's."""
    gate.project.config  # noqa: B018 (It raises if the config cannot be read.)
    head = context.repo.commit_at("HEAD")
    if (own := checks_of(gate)) or not head or not is_readable(context.projects.at(head)):
        return own, []
    context.projects.at(head).refuse_slips()
    config, files = context.projects.at(head).config, CheckInputs(gate.project.snapshot)
    loop = replace(config.loop, sandbox=config.loop.sandbox or config.sandbox)
    checks = [ProjectCheck(loop, check, files) for check in loop.checks]
    return checks, ["a commit whose config names no checks got those of HEAD"] if checks else []


def previewed_tree(repo: Repository) -> str:
    """Return the tree of the files that `--worktree` checks."""
    require_work_tree(repo)
    # Git lists a repository inside the work tree as a folder.
    typed = [path for path in uncommitted_work(repo) if not path.endswith("/")] + overlooked(repo)
    return make_tree(repo, repo.commit_at("HEAD") or repo.git("mktree"), {}, typed)


def _worktree_gate(context: GateContext) -> Gate:
    repo = context.repo
    tree, head = previewed_tree(repo), repo.commit_at("HEAD")
    project = Project(context.projects, head or NO_COMMIT, tree, is_preview=True)
    return Gate.of(context.source, project, Ledger(repo).view())
