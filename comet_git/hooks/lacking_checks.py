"""`loop.run_on_push`: the pre-push hook runs the checks that a tip lacks, before it answers."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from comet_git.gate import Gate, PushedRef, lacks_a_run
from comet_git.git.remote import Remote
from comet_git.git.repository import Repository
from comet_git.model.commands import Command
from comet_git.model.config import Config
from comet_git.model.errors import BadInput, CannotCheck
from comet_git.model.sandbox import SandboxConfig, SandboxKind
from comet_git.model.verdict import CHECK, RefVerdict, Status
from comet_git.model.wording import short, some

RunChecks = Callable[[Gate, Sequence[str]], Command | None]
"""Runs and records the checks of these names. If one fails, it returns what to run next."""


class LackingChecks(Struct):
    """What came of running them."""

    were_run: bool = False
    warnings: list[str] = field(default_factory=list)
    next: dict[str, Command] = field(default_factory=dict)
    """By commit, what to run after its checks failed or could not start."""


def run_lacking(
    remote: Remote,
    refs: Sequence[PushedRef],
    judged: Sequence[RefVerdict],
    run_checks: RunChecks,
    *,
    dry_run: bool,
) -> LackingChecks:
    """Run the checks that the tips lack, up to the first tip that fails."""
    done, lacking = LackingChecks(), _checks_to_run(refs, judged)
    for gate, _ in lacking:
        if why := "this is a dry run" if dry_run else _why_not_run(remote, gate):
            done.warnings.append(f"loop.run_on_push ran no check: {why}")
            return done
    for gate, names in lacking:
        done.were_run = True
        try:
            command = run_checks(gate, names)
        except (BadInput, CannotCheck) as error:
            done.warnings.append(f"{short(gate.commit)} could not be checked: {error}")
            if error.next:
                done.next[gate.commit] = error.next
            break
        if command:
            done.next[gate.commit] = command
            break
    return done


def naming_left_out(repo: Repository, verdict: RefVerdict) -> RefVerdict:
    """Name the uncommitted files where a check fails at HEAD, since it may need one of them."""
    judgement = verdict.judgement
    fails = any(row.kind == CHECK and row.status is Status.FAILING for row in judgement.findings)
    if not fails or repo.bare or judgement.commit != repo.commit_at("HEAD"):
        return verdict
    from comet_git.project.worktree import uncommitted_work  # Slow for a hook to import.

    if not (left := uncommitted_work(repo)):
        return verdict
    notes = (*judgement.notes, f"not committed, so left out of the checks: {some(left)}")
    return replace(verdict, judgement=replace(judgement, notes=notes))


def _checks_to_run(
    refs: Sequence[PushedRef], judged: Sequence[RefVerdict]
) -> list[tuple[Gate, list[str]]]:
    """Return each tip that lacks a run of some checks, with their names.

    Return none if the push would be refused even with a pass of each. Drafts wait for no check.
    """
    lacking: dict[str, tuple[Gate, list[str]]] = {}
    for (gate, _, _), verdict in zip(refs, judged, strict=True):
        if not verdict.refused:
            continue
        rows = (*verdict.judgement.verdicts, *verdict.judgement.findings)
        unmet = [row for row in rows if not row.status.allowed]
        if verdict.problem or not (all(map(lacks_a_run, unmet)) and _runs_on_push(gate)):
            return []
        lacking.setdefault(gate.commit, (gate, []))[1].extend(row.name for row in unmet)
    return list(lacking.values())


def _runs_on_push(gate: Gate) -> bool:
    return gate.rules.config.loop.run_on_push and gate.repo.switch("comet.runonpush", True)


def _why_not_run(remote: Remote, gate: Gate) -> str | None:
    """Return why a tip's checks must not run unasked: they are its authors' code."""
    rules = gate.rules
    if rules.is_own and not gate.is_head:
        return f"{short(gate.commit)} is not HEAD, and the default branch has no config"
    own, theirs = rules.proposed, rules.config
    is_same_sandbox = _sandbox(own) == _sandbox(theirs) or not gate.project.has_config
    if not is_same_sandbox or not set(own.loop.env) <= set(theirs.loop.env):
        return f"{short(gate.commit)} has another sandbox or loop.env than the default branch"
    if other := _foreign_commit(remote, gate):
        return f"{short(other)} is someone else's commit, and new to the remote"
    return None


def _sandbox(config: Config) -> SandboxConfig:
    return config.loop.sandbox or config.sandbox or SandboxConfig(SandboxKind.LOCAL)


def _foreign_commit(remote: Remote, gate: Gate) -> str | None:
    """Return a commit that the push brings, and that the user did not both write and commit."""
    repo, mine = gate.repo, set()
    for role in ("AUTHOR", "COMMITTER"):
        mine.update(re.findall(r"<(.*)>", repo.attempt("var", f"GIT_{role}_IDENT").stdout.lower()))
    known = "".join(f"^{tip}\n" for tip in set(remote.refs.tips.values())).encode()
    options = ("--format=%H%x00%ae%x00%ce", "--ignore-missing", "--stdin")
    for line in repo.git("rev-list", *options, gate.commit, "--", stdin=known).lower().split("\n"):
        commit, *addresses = line.split("\0")
        if not mine.issuperset(addresses):
            return commit
    return None
