"""Judge a commit by the recorded results of the project's own checks.

A result is looked up by the check, its setup, and the files that they name or read. Only a pass
from a clone that had a failure's record, and its variables, clears that failure.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from comet_git.evidence.trust import trusted
from comet_git.gate.changes import lands_a_change
from comet_git.gate.check_access import PassesHere, kept_from, own_values, variables_for
from comet_git.gate.gate import Gate
from comet_git.gate.project_check import ProjectCheck
from comet_git.gate.scope import Scope
from comet_git.gate.unlisted_variables import UnlistedVariables, ask_about
from comet_git.git.snapshot import Snapshot, changed_paths
from comet_git.model.change import is_loop_path
from comet_git.model.change_records import CheckRecord, Verification, check_key, commit_key
from comet_git.model.commands import Command, after_asking_for, comet
from comet_git.model.config import LoopConfig
from comet_git.model.files import covers
from comet_git.model.policy import ApprovalAction
from comet_git.model.records import FIRST_GRADING
from comet_git.model.verdict import CHECK, Status, Verdict
from comet_git.model.wording import short, some
from comet_git.policy.project_checks import (
    LAX_PASS,
    Records,
    failures_in,
    flaky,
    has_pass_with,
    left_out,
    standing,
)
from comet_git.project.check_inputs import CheckInputs, definition_of, input_patterns
from comet_git.project.project import is_readable

_NO_RUN = (
    "never_checked",
    "inputs_changed",
    "lax_shell",
    "reads_unknown",
    "history_changed",
    "variable_set",
)
_MOST_ANCESTORS = 30
"""How far back the run is looked for that a stale check names."""


def checks_of(gate: Gate, *, lands: bool = False, tagged: bool = False) -> list[ProjectCheck]:
    """Return the commit's own checks, and then those that the default branch requires of it.

    Those are the ones that it had where the commit left it. If the commit `lands` on that branch,
    they are today's. A commit that lands or is `tagged` must also pass them under that branch's
    setup and caches.
    """
    files, own = CheckInputs(gate.project.snapshot), gate.rules.proposed.loop
    checks = {}
    if gate.policy.require_checks and not gate.rules.is_own:
        for found in _borrowed(gate, files, lands, tagged):
            checks[found.definition] = found
    return [*(ProjectCheck(own, check, files) for check in own.checks), *checks.values()]


def checks_to_verify(gate: Gate) -> list[ProjectCheck]:
    """Return the checks of a plain `verify`: those that a push to HEAD's own branch needs."""
    rules = gate.rules
    if rules.proposed.loop == rules.config.loop or gate.project.is_preview or not gate.is_head:
        return checks_of(gate)
    lands = gate.repo.branch() == rules.default.ref and gate.fork_point() == rules.source
    return checks_of(gate, lands=lands)


def own_form(gate: Gate, borrowed: ProjectCheck) -> ProjectCheck | None:
    """Return the commit's own check that differs from this one only in its setup and caches."""
    own = gate.rules.proposed.loop
    wanted = definition_of(
        replace(borrowed.loop, setup=own.setup, caches=own.caches), borrowed.check
    )
    found = (ProjectCheck(own, check, borrowed.files) for check in own.checks)
    return next((check for check in found if check.definition == wanted), None)


def _setup_needs_approval(gate: Gate) -> bool:
    """Return whether an approver must agree to the commit's setup before it lands."""
    if ApprovalAction.LOOSEN_POLICY not in gate.policy.require_approval:
        return False
    return gate.repo.has_commit(gate.commit) and gate.fork_point() == gate.rules.source


def _borrowed(gate: Gate, files: CheckInputs, lands: bool, tagged: bool) -> list[ProjectCheck]:
    own = gate.rules.proposed.loop
    have = {definition_of(own, check) for check in own.checks}
    # Old data: the first release held every commit to today's checks, as they were configured.
    is_first = gate.rules.options.grading == FIRST_GRADING

    def is_met(found: ProjectCheck) -> bool:
        if found.definition in have:
            return True
        if is_first or tagged or not own_form(gate, found):
            return False
        return not lands or _setup_needs_approval(gate)

    def lacking(commit: str, loop: LoopConfig) -> list[ProjectCheck]:
        if not is_first:
            # A further variable is no loosening: its value is the user's, and not the commit's.
            loop = replace(loop, env=(*loop.env, *(n for n in own.env if n not in loop.env)))
        theirs = (ProjectCheck(loop, c, files, commit) for c in loop.checks if c.decides)
        return [found for found in theirs if not is_met(found)]

    tip = gate.rules.source
    today = lacking(tip, gate.rules.config.loop)
    # With all of today's checks, a commit has followed whatever the default branch replaced.
    if not today or _edits_only_config(gate, tip):
        return []
    if not gate.project.is_preview and gate.projects.contains(tip, gate.commit):
        return []
    if lands or is_first:
        return today
    fork = gate.fork_point() if gate.repo.has_commit(gate.commit) else None
    if fork is None:
        # A shallow clone cannot tell an orphan from a branch whose start it lacks.
        return today if gate.repo.is_shallow else []
    if fork == tip or not is_readable(gate.projects.at(fork)):
        return today
    then = lacking(fork, gate.projects.at(fork).config.loop)
    if not then or _edits_only_config(gate, fork):
        return []
    return [found for found in then if not _was_replaced(gate, found, today)]


def _edits_only_config(gate: Gate, since: str) -> bool:
    """Such a commit needs only its own checks, so that a broken check can be fixed."""
    source = gate.projects.at(since)
    edits = changed_paths(gate.projects.objects, source.snapshot.tree, gate.project.snapshot.tree)
    return all(path in source.config_paths for path in edits)


def _was_replaced(gate: Gate, old: ProjectCheck, today: Sequence[ProjectCheck]) -> bool:
    """Return whether the default branch has given up a check too, so that a branch may.

    Where it only edited the check, the branch must keep one of the two forms, under any setup.
    """
    if any(found.definition == old.definition for found in today):
        return False
    edited = [found.check for found in today if found.name == old.name]
    own = gate.rules.proposed.loop.checks
    return not edited or any(check in own for check in (old.check, *edited))


def checks_at_stake(gate: Gate, scope: Scope) -> bool:
    """Return whether any check must be judged.

    This reads no record: a hook calls it to learn whether it must sync.
    """
    if scope.only is not None or scope.before_gate:
        return False
    if gate.policy.require_checks:
        return not scope.release(gate)
    if not (scope.lands and gate.rules.proposed.loop.checks) or scope.tag:
        return False
    base = gate.project_at(scope.base) if scope.base else None
    return bool(base or scope.ref) and lands_a_change(gate.project, base)


def deciding_checks(gate: Gate, scope: Scope) -> list[ProjectCheck]:
    found = checks_of(gate, lands=scope.lands and not scope.tag, tagged=bool(scope.tag))
    return [check for check in found if check.check.decides]


def judge_checks(gate: Gate, scope: Scope, *, ever: bool = False) -> tuple[Verdict, ...]:
    """Return the verdict on each check that the commit must pass.

    Without `gate.require_checks`, only known failures are returned, and only where a change lands.
    With `ever`, for a past push, a pass counts even if a failure came after it.
    """
    if not checks_at_stake(gate, scope):
        return ()
    checks = deciding_checks(gate, scope)
    if not checks and gate.rules.proposed.gate.require_checks and gate.policy.require_checks:
        reason = "gate.require_checks is set, and there is no check that could fail"
        code, command = "no_checks", comet("init")
        return (Verdict(CHECK, "loop.checks", Status.MISSING, code, reason, command),)
    command = comet("verify", *gate.rev_option)
    findings = [_judge(gate, scope, found, command, ever) for found in checks]
    if scope.lands and any(found.borrowed for found in checks):
        findings = _naming_further_checks(gate, checks, findings)
    return tuple(f for f in findings if gate.policy.require_checks or f.status is Status.FAILING)


def _naming_further_checks(
    gate: Gate, checks: Sequence[ProjectCheck], findings: list[Verdict]
) -> list[Verdict]:
    """Name the checks in the next command, if a plain `verify` would leave one of them out."""
    usual = {found.definition for found in checks_to_verify(gate)}
    unmet = [c for c, finding in zip(checks, findings, strict=True) if not finding.status.allowed]
    if all(check.definition in usual for check in unmet):
        return findings
    words = list(gate.rev_option)
    for check in unmet:
        words += ["--check", check.name]
    verify = comet("verify", *words)
    return [
        f if f.status.allowed or f.code == "variable_needed" else replace(f, next=verify)
        for f in findings
    ]


def lacks_a_run(verdict: Verdict) -> bool:
    """Return whether this is a check that has no result on the commit's files, and could run."""
    return verdict.kind == CHECK and verdict.code in _NO_RUN


def _lacked_here(
    gate: Gate, scope: Scope, check: ProjectCheck, records: Records, verify: Command
) -> tuple[str, str, Command] | None:
    """Return why no pass counts in the shell that asks: a code, a reason and what to run."""
    if not (scope.variables and check.check.run):
        return None
    given = variables_for(gate, check.loop)
    variables, names = UnlistedVariables(gate.project), sorted(scope.variables & {*given})
    if scope.runs_checks:  # Whoever chose to do without one has not chosen that for this shell.
        names += variables.unset(given)
    if not has_pass_with(records, names, check.loop.env):
        command = after_asking_for(names, verify) if scope.runs_checks else verify
        return "variable_set", f"it must run with {some(names)}", command
    own = own_values(gate, check.loop) if scope.runs_checks else []
    if not PassesHere(gate, own).suffice(records):
        reason = f"it must run with the value of {some(own)} that the pushing shell or job has"
        return "variable_set", reason, after_asking_for(own, verify)
    question = variables.unanswered(variables.lacking(given, check.loop.env, check.check.run))
    kept = kept_from(gate, question)
    # A report runs nothing and publishes nothing, so it asks only where there is a sign of need.
    asked = {n: at for n, at in question.items() if n not in kept and (at or scope.runs_checks)}
    if asked:
        names = sorted(asked, key=lambda name: not asked[name])
        reason = f"say whether it needs your {some(names)}"
        return "variable_needed", reason, ask_about(gate.repo, asked)
    if kept:
        reason = f"it needs your {some(kept)}, which the default branch does not list yet"
        return "variable_set", reason, verify
    return None


def _judge(gate: Gate, scope: Scope, check: ProjectCheck, command: Command, ever: bool) -> Verdict:
    # A host's squash or rebase makes a commit that nobody could check before it landed.
    records = check.records(gate, any_history=ever)
    passes = [other for other in records if other.trusted and not other.record.is_failure]
    status, record = standing(passes if ever and passes else records)
    at = short(record.commit if record else gate.commit)
    slip = None if ever else _slip_in(gate, check)
    if slip and status is not Status.FAILING:
        return Verdict(CHECK, check.name, Status.MISSING, "invalid_file", slip, command)
    at += left_out(record.skipped, record.lacked(check.loop.env)) if record else ""
    if status is Status.PASSED and (lacked := _lacked_here(gate, scope, check, records, command)):
        code, why_not, command = lacked
        reason = f"it passed at {at}; {why_not}"
        return Verdict(CHECK, check.name, Status.STALE, code, reason, command)
    if status is Status.PASSED:
        reason = f"passed at {at}"
        if failures := failures_in(records):
            reason += f", {flaky(failures)}"
        if record and record.confinement and record.confinement.exposure:
            reason += f"; it ran {record.confinement.exposure}"
        return Verdict(CHECK, check.name, status, "checked", reason)
    if status is Status.FAILING or (not check.all_records(gate) and _failed_as_commit(gate, check)):
        status, code, reason = Status.FAILING, "check_failed", f"failed at {at}"
        if record and record.variables:
            reason += f", with {some(record.variables)}"
        if record and record.denied:
            reason += ", perhaps for a path that sandbox.read or sandbox.write must open"
    elif status is Status.UNTRUSTED:
        code, reason = "unsigned", "it passed, but no trusted key signed the record"
    elif why := _why_stale(gate, check):
        status, (code, reason) = Status.STALE, why
    else:
        code, reason = "never_checked", "the ledger has no run of it"
    return Verdict(CHECK, check.name, status, code, reason, command)


def _why_stale(gate: Gate, check: ProjectCheck) -> tuple[str, str] | None:
    """Return a code and a reason for a check with no run that counts; None if it never ran."""
    records = check.all_records(gate)
    if any(found.record.history for found in records):
        return "history_changed", "it asks Git about the history, and ran at another commit"
    if records and check.needs_strict_run:
        return "lax_shell", f"it {LAX_PASS}"
    if records:
        reason = "it passed at another commit, under a release that did not watch what it read"
        return "reads_unknown", reason
    if gate.ledger.stored(CheckRecord, check_key(check.definition, None)):
        return "inputs_changed", _what_changed(gate, check)
    return None


def _earlier_inputs(gate: Gate, check: ProjectCheck) -> Iterator[str]:
    """Yield the digest of a check's inputs, and then those at the nearest ancestors."""
    yield check.inputs
    objects, patterns = gate.projects.objects, input_patterns(check.loop, check.check)
    commit, after = gate.commit, gate.project.snapshot.tree
    for _ in range(_MOST_ANCESTORS):
        if not gate.repo.has_commit(commit):
            return
        found = objects.commit(commit)
        edits = changed_paths(objects, found.tree, after)
        if any(not patterns or covers(path, patterns) for path in edits):
            yield CheckInputs(Snapshot(objects, found.tree)).digest(patterns)
        if not found.parents:
            return
        commit, after = found.parents[0], found.tree


def _what_changed(gate: Gate, check: ProjectCheck) -> str:
    """Name the inputs that differ from those of the check's nearest run, or else its first."""
    for inputs in chain(_earlier_inputs(gate, check), [None]):
        if runs := gate.ledger.stored(CheckRecord, check_key(check.definition, inputs)):
            break
    last = max((stored.record for stored in runs), key=lambda record: record.created)
    paths, patterns = [], input_patterns(check.loop, check.check)
    if gate.repo.has_commit(last.commit):
        objects = gate.projects.objects
        then, now = objects.commit(last.commit).tree, gate.project.snapshot.tree
        for path in changed_paths(objects, then, now):
            is_input = covers(path, patterns) if patterns else not is_loop_path(path)
            if is_input or path in last.reads:
                paths.append(path)
    if not paths:
        return "its inputs changed since it ran"
    return f"it ran at {short(last.commit)}; since then {some(sorted(paths))} changed"


def _slip_in(gate: Gate, check: ProjectCheck) -> str | None:
    """Return what YAML drops of the `loop` that a check is in. Its digest does not show that."""
    if gate.rules.options.grading == FIRST_GRADING:
        return None
    project = gate.projects.at(check.borrowed) if check.borrowed else gate.project
    return project.config_slip("loop")


def _failed_as_commit(gate: Gate, check: ProjectCheck) -> bool:
    """Return whether the check failed on this commit."""
    # Old data: the first release stored results by commit, not by the check's inputs.
    found: Sequence[Verification] = trusted(
        gate.ledger, gate.policy, Verification, commit_key(gate.commit)
    )
    return bool(found) and any(run.fails and run.id == check.name for run in found[-1].checks)
