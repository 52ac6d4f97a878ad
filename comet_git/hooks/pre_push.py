"""The client's pre-push hook. It may run the project's checks, and never starts an agent."""

from collections.abc import Sequence

from msgspec.structs import replace

from comet_git.evidence.history import loss_notes
from comet_git.evidence.ledger import Ledger
from comet_git.evidence.sync import RemoteLedger
from comet_git.evidence.view import LedgerView
from comet_git.gate import (
    Gate,
    PolicySource,
    PushedRef,
    Wanted,
    current_source,
    fetch_ledger,
    fetch_other_ledgers,
    known_source,
    not_checked_error,
    publish_records,
    pushed_refs,
    read_source,
    skills_on,
    take_records,
)
from comet_git.git.default_branch import DefaultBranch
from comet_git.git.remote import Remote
from comet_git.git.updates import Update
from comet_git.hooks.append_only import moves_ledger, require_growth
from comet_git.hooks.audit_notes import (
    find_bypasses,
    note_allowed,
    record_first_policy,
    record_sightings,
)
from comet_git.hooks.fast_path import note_inputs
from comet_git.hooks.lacking_checks import LackingChecks, RunChecks, naming_left_out, run_lacking
from comet_git.hooks.report import JudgedPush
from comet_git.model.commands import chain, comet
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import CannotCheck, Rejected
from comet_git.model.verdict import CommitVerdict, RefVerdict
from comet_git.policy.settings import judges_any_path, policy_edits
from comet_git.project.changed import reads_by_skill
from comet_git.project.project import Projects, is_readable


def pre_push(
    remote: Remote,
    updates: Sequence[Update],
    default: DefaultBranch | CannotCheck,
    run_checks: RunChecks,
    *,
    dry_run: bool = False,
) -> JudgedPush:
    """Judge a push. `default` is the error where the remote could not be asked for that branch."""
    repo, projects = remote.repo, Projects(remote.repo)
    if isinstance(default, CannotCheck):
        refs = _refs(remote, projects, known_source(projects, remote), updates)
        return _drafts_only(refs, not_checked_error(remote, default))
    source = read_source(projects, default)
    refs = _refs(remote, projects, source, updates)
    if refs:
        _note_for_fast_path(refs[0].gate)
    judged, warnings = list[RefVerdict](), list[str]()
    if any(pushed.needs_evidence() for pushed in refs):
        try:
            source = current_source(projects, remote, [update.ref for update in updates])
            others, warnings = fetch_other_ledgers(remote, source, [r.gate.commit for r in refs])
            theirs = fetch_ledger(remote, source)
            if not all(ledger.is_shared for ledger in (*others, theirs)):
                take_records([*others, theirs], _refs(remote, projects, source, updates))
            refs = _refs(remote, projects, source, updates)
            judged = list(map(_judge, refs))
            checks = run_lacking(remote, refs, judged, run_checks, dry_run=dry_run)
            if checks.were_run:
                refs = _refs(remote, projects, source, updates)
                judged = list(map(_judge, refs))
            if not dry_run and _may_publish(remote, source, updates):
                received = theirs.received.tips
                publish_records(theirs, source, _wanted(theirs, refs, judged))
                # Another clone won a race, and its records may change the verdict.
                if theirs.received.tips != received:
                    take_records([theirs], refs)
                    refs = _refs(remote, projects, source, updates)
                    judged = list(map(_judge, refs))
        except CannotCheck as error:
            return _drafts_only(refs, error)
        warnings += [*loss_notes(theirs.removed), *checks.warnings]
        judged = [_after_running(verdict, checks) for verdict in judged]
        judged = [naming_left_out(repo, verdict) for verdict in judged]
    if not dry_run:
        record_sightings(remote, source, find_bypasses(remote, source, updates, refs))
    is_allowed = not any(verdict.refused for verdict in judged)
    if is_allowed and not dry_run:
        record_first_policy(remote, source, refs, may_publish=_may_publish(remote, source, updates))
    if is_allowed and source.default.tip:
        tags = [(pushed.scope.tag, pushed.gate.commit) for pushed in refs if pushed.scope.tag]
        note_allowed(repo, tags, source.default.tip)
    lands = any(r.scope.lands and not r.scope.tag and r.gate.project.has_config for r in refs)
    is_first = lands and not (source.config or source.unreadable)
    is_silent = not any(v.refused or v.judgement.verdicts or v.judgement.findings for v in judged)
    return JudgedPush(judged, warnings, is_first and is_silent)


def _refs(
    remote: Remote, projects: Projects, source: PolicySource, updates: Sequence[Update]
) -> list[PushedRef]:
    """Refuse any update that shrinks the ledger, and return the other refs."""
    repo = projects.repo
    to_ledger = [update for update in updates if moves_ledger(repo, update, source.ledger_ref)]
    for update in to_ledger:
        try:
            require_growth(repo, source, update)
        except Rejected as error:
            if remote.shares_ledger:
                raise
            unite = comet("evidence", "sync", "--fetch-only", "--all", remote.name)
            raise Rejected(error.code, error.message, unite) from error
    others = [update for update in updates if update not in to_ledger]
    ledger = LedgerView(repo, Ledger(repo).tip, with_text=False)
    refs = pushed_refs(projects, source, ledger, others)
    return [pushed._replace(scope=pushed.scope.in_this_shell(runs_checks=True)) for pushed in refs]


def _may_publish(remote: Remote, source: PolicySource, updates: Sequence[Update]) -> bool:
    repo, name = remote.repo, source.ledger_ref
    # If the user's push includes the ledger, do not publish it here: this push would land first,
    # and theirs would then find the ledger moved.
    carried = any(update.ref == name and moves_ledger(repo, update, name) for update in updates)
    return repo.switch("comet.publish", True) and not carried


def _wanted(
    theirs: RemoteLedger, refs: Sequence[PushedRef], judged: Sequence[RefVerdict]
) -> Wanted:
    """Return whose records a push publishes. A refused one publishes no more than `eval` would."""
    if not any(verdict.refused for verdict in judged):
        return Wanted(refs)
    skills = []
    for pushed, verdict in zip(refs, judged, strict=True):
        skills += skills_on(theirs, pushed.gate, [v.name for v in verdict.judgement.verdicts])
    return Wanted(refs, skills)


def _drafts_only(refs: Sequence[PushedRef], error: CannotCheck) -> JudgedPush:
    """Judge drafts by what this clone knows. Raise `error` if any ref is not a draft."""
    if not refs or not all(pushed.scope.draft for pushed in refs):
        raise error
    return JudgedPush(list(map(_judge, refs)), [str(error)])


def _note_for_fast_path(gate: Gate) -> None:
    """Cache a tree's input paths for the fast path, if it was judged under its own config."""
    rules, project = gate.rules, gate.project
    if not is_readable(project) or rules.lacks_gate or policy_edits(rules.config, rules.proposed):
        return
    if judges_any_path(rules.config) or (rules.is_own and rules.policy.ledger_branch):
        return
    paths = [*project.config_paths, *project.named_paths]
    for reads in reads_by_skill(project, gate.gated).values():
        paths.extend(reads)
    note_inputs(gate.projects.cache, project.snapshot.tree, rules.ledger_ref, paths)


def _judge(pushed: PushedRef) -> RefVerdict:
    judged = pushed.judge()
    if not judged.refused or judged.problem:
        return judged
    return replace(judged, judgement=_after_committing_config(judged.judgement, pushed.gate))


def _after_running(judged: RefVerdict, checks: LackingChecks) -> RefVerdict:
    """Lead on from checks that have just failed, and not to the same run again."""
    command = checks.next.get(judged.judgement.commit)
    if not (command and judged.refused):
        return judged
    return replace(judged, judgement=replace(judged.judgement, next=command))


def _after_committing_config(judgement: CommitVerdict, gate: Gate) -> CommitVerdict:
    """Prefix the next command with a commit of the config, if `init` left it uncommitted."""
    repo, tip = gate.repo, gate.project
    if not judgement.next or tip.has_config or not (repo.root / CONFIG_PATH).exists():
        return judgement
    if not gate.rules.is_own or tip.commit != repo.commit_at("HEAD"):
        return judgement
    from comet_git.project.worktree import commit_command

    commit = commit_command(tip, [CONFIG_PATH], "Set up comet-git")
    return replace(judgement, next=chain(commit, judgement.next))
