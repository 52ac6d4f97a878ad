"""Choose the next command of a refusal, and the notes to read before running it."""

import shlex
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from comet_git.gate.by_ci import way_by_ci
from comet_git.gate.calibration import calibration_advice
from comet_git.gate.checks import deciding_checks
from comet_git.gate.config_first import (
    ADOPT_AGAIN,
    NextStep,
    adopts_anew,
    push_config_alone,
    push_in_two_steps,
    setup_first,
)
from comet_git.gate.gate import Gate
from comet_git.gate.git_commands import (
    baseline_command,
    merge_command,
    on_commit,
    restore_config,
    restore_guides,
)
from comet_git.gate.savings import carriable, price, saving_by_settings
from comet_git.gate.scope import Scope
from comet_git.git.remote import HEADS, TAGS
from comet_git.model.commands import Command, chain, comet, shell
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import CannotCheck
from comet_git.model.grants import Carry
from comet_git.model.records import Trial
from comet_git.model.verdict import (
    BASELINE_UNAVAILABLE,
    CHECK,
    INVALID_INPUTS,
    CommitVerdict,
    Status,
    Verdict,
)
from comet_git.model.wording import short, some
from comet_git.policy.settings import policy_edits

TRUST_SETUP = "--trust-setup"
_EDITS_FILES = ("task", "status", "init")
"""The verbs of remedies that work on the work tree."""


def next_step(
    gate: Gate,
    scope: Scope,
    verdicts: Sequence[Verdict],
    findings: Sequence[Verdict],
    inherited: Collection[str],
) -> NextStep:
    """Return the command, and notes. `inherited` are Skills that the default branch replaced."""
    command, notes = _own_step(gate, scope, verdicts, findings, inherited)
    kind = _signed_kind(command.first, findings) if command else None
    if kind is None or scope.is_request:
        return command, notes
    skills = [v.name for v in verdicts if not v.status.allowed and v.next_verb == "eval"]
    way = way_by_ci(gate, skills, kind=kind, ref=scope.ref)
    return (way.command, (*notes, way.note)) if way else (command, notes)


def _signed_kind(command: Command, findings: Sequence[Verdict]) -> str | None:
    """Return the kind of record that a command is run to get, if CI can stand in for it."""
    if command.verb == "evidence" and command.args[0] == "carry":
        return Carry.KIND
    has_failed = any(finding.status is Status.FAILING for finding in findings)
    # Checks take the same role as trials.
    is_run = command.verb == "eval" or (command.verb == "verify" and not has_failed)
    return Trial.KIND if is_run else None


def _own_step(
    gate: Gate,
    scope: Scope,
    verdicts: Sequence[Verdict],
    findings: Sequence[Verdict],
    inherited: Collection[str],
) -> NextStep:
    refused = [verdict for verdict in verdicts if not verdict.status.allowed]
    notes = _policy_notes(gate) if verdicts or findings else ()
    lacks_approval = any(f.kind == "approval" and not f.status.allowed for f in findings)
    if lacks_approval and not scope.is_request:
        notes += ("an approver elsewhere needs this commit on the remote, on any branch",)
    if not refused:
        command, more = _for_findings(gate, scope, findings)
        return command, (*notes, *more)
    is_branch = scope.base is not None and not scope.tag
    if is_branch and gate.rules.lacks_gate:
        why = f"this branch is from before {CONFIG_PATH}; merge the default branch, then evaluate"
        return merge_command(gate, scope), (*notes, why)
    if is_branch and not gate.project.has_config and not gate.rules.is_own:
        why = f"this commit has no {CONFIG_PATH}, so no trial can run"
        restore = restore_config(gate, "Restore the config")
        return on_commit(gate, scope, restore), (*notes, why)
    if command := push_in_two_steps(gate, scope, refused):
        return command, notes
    if message := _config_that_allows(gate, refused, is_branch=is_branch):
        return push_config_alone(gate, scope, notes, message)
    dropped_guides = {name for name, *_ in gate.rules.options.guides}
    if guides := sorted(dropped_guides.intersection(verdict.name for verdict in refused)):
        why = f"the default branch gates files that this commit's config omits: {some(guides)}"
        notes += (f"{why}. To drop a file from `guides`, push that edit first, without the file",)
        if is_branch and not gate.projects.contains(gate.commit, gate.rules.source):
            return merge_command(gate, scope), notes
        if _remedy_for(refused).verb == "task":
            return on_commit(gate, scope, restore_guides(gate, guides)), notes
    if any(verdict.name in inherited for verdict in refused):
        return merge_command(gate, scope), notes
    if all(verdict.code == BASELINE_UNAVAILABLE for verdict in refused) and (
        command := baseline_command(gate, refused[0].name)
    ):
        return command, notes
    return _with_savings(gate, scope, refused, notes)


def _config_that_allows(gate: Gate, refused: Sequence[Verdict], *, is_branch: bool) -> str | None:
    """Return a commit message for the commit's config, if the way on is to push that first."""
    if is_branch and adopts_anew(gate, [verdict.name for verdict in refused]):
        return ADOPT_AGAIN
    if gate.rules.proposed.gate.judged_tasks and _remedy_for(refused).verb == "init":
        return "Let a judge decide prose checks"
    return None


def _for_findings(gate: Gate, scope: Scope, findings: Sequence[Verdict]) -> NextStep:
    unmet = [finding for finding in findings if not finding.status.allowed]
    if failing := {f.name for f in unmet if f.kind == CHECK and f.status is Status.FAILING}:
        failed = [check for check in deciding_checks(gate, scope) if check.name in failing]
        if first := setup_first(gate, scope, failed):
            return first
    return (unmet[0].next if unmet else None), ()


def _with_savings(
    gate: Gate, scope: Scope, refused: Sequence[Verdict], notes: tuple[str, ...]
) -> NextStep:
    """Return the cheapest command: a push of settings that spare the trials, or the usual one."""
    saving = saving_by_settings(gate, scope.base, refused) if scope.base and not scope.tag else None
    if saving and saving.is_proposed:
        return push_config_alone(gate, scope, (saving.note,), "Spare small edits their trials")
    command, cautions = _cheapest(gate, scope, refused)
    return command, (*notes, *cautions, *([saving.note] if saving else ()))


def _cheapest(gate: Gate, scope: Scope, refused: Sequence[Verdict]) -> NextStep:
    """Return a carry of the small edits, and then the other Skills' remedy; each with its price."""
    may_carry = scope.may_carry and not gate.project.is_preview
    small, misses = carriable(gate, refused) if may_carry else ([], ())
    others = [verdict for verdict in refused if verdict.name not in small]
    command, notes = _for_skills(gate, scope, others) if others else (None, ())
    notes += misses
    if (scope.ref or scope.base) and (cost := price(gate, others)):
        notes += (f"evaluating {'the others' if small else 'that'} takes {cost}",)
    if not small:
        return command, notes
    edits = [verdict for verdict in refused if verdict.name in small]
    note = f"only a few words changed in {some(small)}. A carry runs no trial, and is your word "
    note += "that the edit does no harm"
    if cost := price(gate, edits):
        note += (
            f"; if in doubt, `{_skill_command(gate, scope, _remedy_for(edits))[0]}` takes {cost}"
        )
    which = ["--for-push"] if _is_push_of_head(gate, scope) else map(gate.project.handle, small)
    reason = _subject_of_edit(gate, small)
    carry = comet("evidence", "carry", *which, *gate.rev_option, "--reason", reason)
    return chain(carry, command), (note, *notes)


def _subject_of_edit(gate: Gate, skills: Sequence[str]) -> str:
    """Return the subject of the last commit that edited these Skills, which may not be the tip."""
    for commit in gate.repo.commits_editing(gate.commit, skills, "-1"):
        subject = gate.projects.objects.commit(commit).subject.strip()
        if subject and subject.isprintable():
            return subject
    return "A small edit"


def _is_push_of_head(gate: Gate, scope: Scope) -> bool:
    return bool(scope.ref) and gate.is_head and scope.ref == gate.repo.branch()


def with_merge_advice(gate: Gate, judgement: CommitVerdict, base: str) -> CommitVerdict:
    """Where a host has merged a branch that is behind `base`, have its author do the same.

    No one else has that commit, so a command that is run on the branch changes nothing.
    """
    repo, then = gate.repo, judgement.next
    parents = gate.projects.objects.commit(gate.commit).parents
    adds_records = then and then.first.verb in ("eval", "verify", "evidence")
    if not adds_records or repo.branch() or not gate.is_head:
        return judgement
    if len(parents) != 2 or parents[0] != base or not repo.has_commit(parents[1]):
        return judgement
    if gate.projects.at(parents[1]).snapshot.tree == gate.project.snapshot.tree:
        return judgement
    branch = (gate.rules.default.ref or "").removeprefix(HEADS)
    target = f"origin/{branch}" if branch else base[:12]
    merge = shell(shlex.join(["git", "merge", "--no-edit", target]))
    note = "this is the merge of a branch that is behind; run the command on that branch, and push"
    command = chain(shell("git fetch origin"), merge, then)
    return replace(judgement, notes=(*judgement.notes, note), next=command)


def _for_skills(gate: Gate, scope: Scope, refused: Sequence[Verdict]) -> NextStep:
    """Return the refused Skills' own remedy, or `task calibrate` where that is the way on."""
    remedy = _remedy_for(refused)
    advice = calibration_advice(gate, refused[0]) if remedy == refused[0].next else None
    if advice and advice.command:
        return on_commit(gate, scope, advice.command), (advice.note,)
    command, cautions = _skill_command(gate, scope, remedy)
    return command, (advice.note, *cautions) if advice else cautions


def _policy_notes(gate: Gate) -> tuple[str, ...]:
    rules = gate.rules
    edits = [] if rules.lacks_gate else policy_edits(rules.config, rules.proposed)
    lists = [edit.key for edit in edits if edit.key.startswith("skills.") and edit.loosens]
    notes = []
    if any(edit.key.startswith("gate.") for edit in edits):
        notes.append("the policy is the default branch's; this commit's applies once it is there")
    if lists:
        notes.append(
            f"a new entry in {' or '.join(lists)} applies once it is on the default branch; "
            "push that edit first, without the files that it is for"
        )
    return tuple(notes)


def _remedy_for(refused: Sequence[Verdict]) -> Command:
    remedies: list[Command] = []
    unevaluated: list[str] = []
    for verdict in refused:
        assert verdict.next, "a refused Skill has a next command"
        if verdict.code == INVALID_INPUTS:
            return verdict.next
        remedies.append(verdict.next)
        if verdict.next.verb == "eval" and len(verdict.next.args) == 1:
            unevaluated += verdict.next.args
    # One `eval` serves every Skill that only lacks trials.
    return comet("eval", *unevaluated) if unevaluated else remedies[0]


def _skill_command(gate: Gate, scope: Scope, remedy: Command) -> NextStep:
    rules, verb, args = gate.rules, remedy.verb, remedy.args
    assert verb, "a Skill's remedy is one of our commands"
    if verb in _EDITS_FILES and scope.ref:
        cautions = ("a tag must be made on the commit that has the mend",)
        return on_commit(gate, scope, remedy), cautions if scope.tag else ()
    as_own = scope if rules.is_own else replace(scope, own=True)
    options = _revision_options(gate, as_own).get(verb, ())
    if scope.ref and verb == "eval" and "--trials" not in args and not _is_excepted(gate, args):
        is_enough = _is_push_of_head(gate, scope) and "--worth" not in args
        args = ("--for-push",) if is_enough else ("--for-push", *args)
    command = comet(verb, *args, *options)
    if verb != "eval" or rules.is_own or not _needs_trust(gate, as_own):
        return command, ()
    caution = f"this commit brings its own agent or sandbox, which {TRUST_SETUP} runs as it is"
    # A server speaks to whoever pushed, and cannot know who that is.
    author = gate.projects.objects.commit(gate.commit).author
    if scope.own and (gate.repo.bare or author == gate.repo.author):
        return command, (caution,)
    diff = shell(f"git diff {rules.source[:12]} {gate.commit[:12]}")
    return diff, (caution, f"once you have read its diff, run: {command}")


def _is_excepted(gate: Gate, args: Sequence[str]) -> bool:
    """Return whether only a release needs a named Skill's trials, which `--for-push` leaves out."""
    if not gate.is_release or "--worth" in args:
        return False
    unreleased = replace(gate, is_release=False)
    named = (path for path in gate.project.all_skills if gate.project.handle(path) in args)
    return any(unreleased.verdict(path).status in (Status.LEGACY, Status.CARRIED) for path in named)


def eval_options_for(gate: Gate) -> tuple[str, ...]:
    """Return the options that point an `eval` at this commit.

    Only a commit in HEAD's history is trusted with its own agent and sandbox.
    """
    own = gate.repo.is_ancestor(gate.commit, "HEAD")
    return _revision_options(gate, Scope(own=own))["eval"]


def _revision_options(gate: Gate, scope: Scope) -> dict[str, tuple[str, ...]]:
    """Return, by verb, the options that point a command at this commit if it is not HEAD."""
    revision = gate.rev_option
    trust = (TRUST_SETUP,) if _needs_trust(gate, scope) else ()
    return {"eval": (*revision, *trust, *scope.eval_options), "show": revision}


def _needs_trust(gate: Gate, scope: Scope) -> bool:
    """Return whether an `eval` of this commit is to run the commit's own agent and sandbox."""
    return scope.own and not gate.is_head and gate.has_own_setup()


def approve_command(gate: Gate, scope: Scope) -> Command:
    options: tuple[str, ...] = ("--base", scope.base[:12]) if scope.base else ()
    if release := scope.release(gate):
        options += ("--publish", gate.project.handle(release[0]), release[1])
    elif tag := scope.whole_release(gate):
        options += (f"--tag={tag.removeprefix(TAGS)}",)
    return comet("approve", gate.commit[:12], *options)


def unreadable_policy(gate: Gate) -> CannotCheck | None:
    """Return the refusal for a default branch whose config cannot be read."""
    rules = gate.rules
    if rules.unreadable is None:
        return None
    tip, error = rules.unreadable
    message = (
        f"not checked: the policy on the remote's default branch, at {short(tip)}, cannot be "
        f"read: {error}. If a later comet-git wrote it, upgrade. Otherwise push a commit on top of "
        "it that mends that file alone"
    )
    steps = [
        shell(f"git switch -c mend-config-{short(tip)} {tip[:12]}"),
        comet("status", "--worktree"),
    ]
    if not rules.is_own:
        steps[1:] = [restore_config(gate, "Restore the last config that could be read")]
    elif gate.repo.is_shallow:
        steps = [shell("git fetch --unshallow")]
    fetch = shell("git fetch origin") if gate.repo.bare else None
    return CannotCheck("policy_unreadable", message, chain(fetch, *steps))
