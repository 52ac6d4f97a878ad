"""What a commit needs approved, and whether it has been."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from comet_git.evidence.gather import gather_trials
from comet_git.evidence.ledger import Ledger
from comet_git.evidence.trust import examine_stored, trusted
from comet_git.gate.changed_skills import changed_skills
from comet_git.model.cell import Cell, Inputs
from comet_git.model.codec import encode
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput
from comet_git.model.evidence import AssessedRecord
from comet_git.model.grants import Approval, RequiredApproval
from comet_git.model.policy import ApprovalAction, Policy
from comet_git.model.records import Run
from comet_git.model.skill import SKILL
from comet_git.model.verdict import RequirementVerdict, Status, Tally
from comet_git.model.wording import some
from comet_git.policy.decide import deciding_tasks, meets
from comet_git.policy.loosening import SettingEdit, policy_edits
from comet_git.project.project import Project
from comet_git.scoring.metrics import tally


def for_publishing(path: str, digest: str, version: str) -> RequiredApproval:
    """`digest` is that of the Skill's inputs."""
    return RequiredApproval(
        ApprovalAction.PUBLISH, path, f"publishes {path} {version}", [version, digest]
    )


def for_edits(
    ledger: Ledger, policy: Policy, base: Project, tip: Project, paths: Sequence[str]
) -> Iterator[RequiredApproval]:
    """For what `tip` changes since `base`, in the config and in these Skills."""
    yield from for_config(policy, base, tip)
    yield from for_tasks(ledger, policy, base, tip, paths)


def for_config(policy: Policy, base: Project, tip: Project) -> Iterator[RequiredApproval]:
    if ApprovalAction.LOOSEN_POLICY in policy.require_approval:
        yield from _for_loosening(base, tip)
    if ApprovalAction.CHANGE_AGENT in policy.require_approval:
        yield from _for_changing_agent(base, tip)


def for_tasks(
    ledger: Ledger, policy: Policy, base: Project, tip: Project, paths: Sequence[str]
) -> Iterator[RequiredApproval]:
    if ApprovalAction.REMOVE_FAILING_TASK in policy.require_approval:
        yield from _for_removing_tasks(ledger, policy, base, tip, changed_skills(tip, base, paths))


def _for_loosening(base: Project, tip: Project) -> Iterator[RequiredApproval]:
    edits = policy_edits(base.config, tip.config)
    if loosened := [_describe(edit) for edit in edits if edit.loosens]:
        # The other edits are bound too: a lower bar may have been traded for a higher one.
        details = [edit[:3] for edit in edits]
        yield RequiredApproval(
            ApprovalAction.LOOSEN_POLICY, CONFIG_PATH, f"loosens {', '.join(loosened)}", details
        )


def _describe(edit: SettingEdit) -> str:
    if isinstance(edit.before, list | dict):
        return edit.key
    before, after = ("unset" if value is None else str(value).lower() for value in edit[1:3])
    return f"{edit.key} from {before} to {after}"


def _for_changing_agent(base: Project, tip: Project) -> Iterator[RequiredApproval]:
    before, after = _agents(base), _agents(tip)
    if changed := {key: [before[key], after[key]] for key in before if before[key] != after[key]}:
        yield RequiredApproval(
            ApprovalAction.CHANGE_AGENT, CONFIG_PATH, f"changes {', '.join(changed)}", changed
        )


def _agents(project: Project) -> dict[str, Any]:
    """With the images that they are found in."""
    sandboxes = {"sandbox": project.config.sandbox, "loop.sandbox": project.config.loop.sandbox}
    images = {key: each and [each.kind, each.image] for key, each in sandboxes.items()}
    return {**encode(project.programs), **images}


def _for_removing_tasks(
    ledger: Ledger, policy: Policy, base: Project, tip: Project, paths: Sequence[str]
) -> Iterator[RequiredApproval]:
    for path in paths:
        try:
            after = tip.inputs(path)
            earlier = [base.inputs(place) for place in _places(base, tip, path)]
        except BadInput:
            continue
        failing = {
            cell.task.id: cell.task.digest
            for before in earlier
            for cell in _removed(before, after)
            if _was_failing(ledger, policy, cell, before, after)
        }
        if failing:
            summary = f"removes {some(sorted(failing))} from {path}, where it was failing"
            yield RequiredApproval(
                ApprovalAction.REMOVE_FAILING_TASK, path, summary, [after.skill.digest, failing]
            )


def _places(base: Project, tip: Project, path: str) -> list[str]:
    """Where a Skill was at the base: here, or in a folder of that name which has since gone."""
    if path in base.all_skills:
        return [path]
    gone = (place for place in base.all_skills if place not in tip.all_skills)
    return [place for place in gone if posixpath.basename(place) == posixpath.basename(path)]


def _removed(before: Inputs, after: Inputs) -> list[Cell]:
    """The tasks that no longer decide. One that was renamed or edited is still there."""
    kept = deciding_tasks(after)
    digests = {task.digest for task in after.tasks if task.id in kept}
    lost = deciding_tasks(before) - kept
    return [c for c in before.cells[SKILL] if c.task.id in lost and c.task.digest not in digests]


def _was_failing(ledger: Ledger, policy: Policy, cell: Cell, before: Inputs, after: Inputs) -> bool:
    """With the Skill as it was, as it is now, or as it was when the task last ran."""

    def tally_of(fingerprint: str) -> Tally:
        found = gather_trials(ledger, policy, [fingerprint])[0][fingerprint]
        return tally(cell.task.id, [each.record for each in found if each.trusted])

    today = {replace(other, task=cell.task).fingerprint for other in after.cells[SKILL]}
    tallies = [tally_of(each) for each in {cell.fingerprint, *today}]
    paths = {before.skill.path, after.skill.path}
    runs = [run for path in paths for run in trusted(ledger, policy, Run, path)]
    runs.sort(key=lambda run: run.created, reverse=True)
    ran_as = filter(None, (run.cells.get(SKILL, {}).get(cell.task.id) for run in runs))
    last = next((found for found in map(tally_of, ran_as) if found.trials), None)
    return any(each and each.trials and not meets(policy, [each]) for each in (*tallies, last))


def given(
    ledger: Ledger, policy: Policy, wanted: RequiredApproval
) -> list[AssessedRecord[Approval]]:
    """The approvals of exactly this, trusted or not, oldest first."""
    files = ledger.stored(Approval, wanted.subject)
    fitting = (stored for stored in files if stored.record.content == wanted.content)
    return examine_stored(ledger, policy, fitting, identify=True)


def judge_approval(
    ledger: Ledger, policy: Policy, wanted: RequiredApproval, next_command: str
) -> RequirementVerdict:
    approvals = given(ledger, policy, wanted)
    if good := next((each for each in approvals if each.trusted), None):
        status, code, reason = Status.PASSED, "approved", f"approved by {good.who}"
    elif approvals and (objection := approvals[-1].objection):
        status, code = Status.UNTRUSTED, objection.code
        reason = f"its approval is {objection.reason}"
    else:
        status, code, reason = Status.MISSING, "not_approved", "that needs an approval"
    reason = f"this {wanted.summary}; {reason}"
    return RequirementVerdict(
        "approval", wanted.action, status, code, reason, None if status.allowed else next_command
    )
