"""Find the edits of the config and of Skills that need an approval."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from comet_git.evidence.gather import gather_trials
from comet_git.evidence.trust import trusted
from comet_git.gate.gate import Gate
from comet_git.model.cell import Cell, Inputs
from comet_git.model.check import FlooredCheck
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput
from comet_git.model.files import unescaped
from comet_git.model.grants import RequiredApproval
from comet_git.model.policy import ApprovalAction, Policy
from comet_git.model.records import FIRST_GRADING, Run
from comet_git.model.skill import CONTROL, SKILL
from comet_git.model.task import Task
from comet_git.model.verdict import Tally
from comet_git.model.wording import some
from comet_git.policy.counting import meets, under_share
from comet_git.policy.loosening import (
    added_checks,
    bars_loosened,
    lost_checks,
    lost_tasks,
    newly_listed,
)
from comet_git.policy.metrics import tally
from comet_git.policy.settings import SettingEdit, opening_edits, policy_edits
from comet_git.policy.task_sets import deciding_tasks
from comet_git.project.changed import changed_skills
from comet_git.project.project import Project
from comet_git.project.renames import earlier_paths


def approvals_for_edits(
    gate: Gate, base: Project, paths: Sequence[str], actions: Collection[ApprovalAction]
) -> Iterator[RequiredApproval]:
    """Yield the approvals of these kinds for the edits since `base`, to the config and `paths`."""
    tip = gate.project
    if ApprovalAction.LOOSEN_POLICY in actions:
        yield from _for_loosening(base, tip)
        yield from _for_adding_variables(base, tip)
        if gate.rules.options.floors:
            yield from _for_weakening_floors(_before_and_after(gate.policy, base, tip, paths))
        if gate.policy.skills:
            yield from _for_moving(gate, _before_and_after(gate.policy, base, tip, paths))
    if ApprovalAction.CHANGE_AGENT in actions:
        yield from _for_changing_agent(base, tip)
    if ApprovalAction.REMOVE_FAILING_TASK in actions:
        for earlier, after in _before_and_after(gate.policy, base, tip, paths):
            yield from _for_removing_tasks(gate, base, earlier, after)


def _before_and_after(
    policy: Policy, base: Project, tip: Project, paths: Sequence[str]
) -> Iterator[tuple[list[Inputs], Inputs]]:
    """Yield, for each changed Skill, the inputs that it may have had before, and its new ones."""
    for path in changed_skills(policy, tip, base, paths):
        earlier = []
        for place in earlier_paths(base, tip, path):
            with contextlib.suppress(BadInput):
                if place == path or not base.excludes(place):
                    earlier.append(base.inputs(place))
        try:
            yield earlier, tip.inputs(path)
        except BadInput:
            # An adopted Skill passes with unreadable tasks, so count them all as removed.
            with contextlib.suppress(BadInput):
                yield earlier, tip.without_tasks(path)


def _for_loosening(base: Project, tip: Project) -> Iterator[RequiredApproval]:
    edits = policy_edits(base.config, tip.config)
    if loosened := [_describe(edit) for edit in edits if edit.loosens]:
        # The approval covers the other edits too: it may have been given for a lower bar only
        # because another bar was raised.
        details = [edit[:3] for edit in edits]
        summary = f"loosens {', '.join(loosened)}"
        yield RequiredApproval(
            ApprovalAction.LOOSEN_POLICY,
            CONFIG_PATH,
            summary,
            details,
            first_details=_typed(details),
        )


def _for_adding_variables(base: Project, tip: Project) -> Iterator[RequiredApproval]:
    """A variable can switch a check off, and so can doing without one."""
    if tip.options.grading == FIRST_GRADING:  # Old data: adding one needed no approval.
        return
    before = base.config.loop
    for key in ("env", "ci_unused", "ci_without"):
        added = sorted(set(getattr(tip.config.loop, key)).difference(getattr(before, key)))
        if added and any(check.decides for check in before.checks):
            summary = f"adds {some(added)} to loop.{key}"
            yield RequiredApproval(ApprovalAction.LOOSEN_POLICY, CONFIG_PATH, summary, [key, added])


# Old data: a stored approval names patterns as they were typed.
def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {_typed(key): _typed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_typed, value))
    return unescaped(value) if isinstance(value, str) else value


def _for_weakening_floors(
    skills: Iterable[tuple[list[Inputs], Inputs]],
) -> Iterator[RequiredApproval]:
    """Yield one approval for all the Skills, since they may share the profile that was edited."""
    lost: set[FlooredCheck] = set()
    left: set[FlooredCheck] = set()
    added: set[FlooredCheck] = set()
    for earlier, after in skills:
        if after.setup.grading != FIRST_GRADING:  # Old data: adding one needed no approval.
            added.update(check for before in earlier for check in added_checks(before, after))
        gone = {check for before in earlier for check in lost_checks(before, after)}
        if not gone:
            continue
        lost |= gone
        for checks in (after.floored or {}).values():
            left.update(check for check in checks if not check.borrowed)
    if edited := lost or added:
        dimensions = sorted({check.dimension for check in edited})
        names = some(sorted({check.name for check in edited}), 2)
        what = "drops or edits a check of" if lost else "adds a check to"
        summary = f"{what} {', '.join(dimensions)}, which has a floor ({names})"
        details = [sorted({check.digest for check in checks}) for checks in (lost, left | added)]
        first = [details[0], sorted({check.digest for check in left})] if lost else None
        yield RequiredApproval(
            ApprovalAction.LOOSEN_POLICY, CONFIG_PATH, summary, details, first_details=first
        )


def _for_moving(
    gate: Gate, skills: Iterable[tuple[list[Inputs], Inputs]]
) -> Iterator[RequiredApproval]:
    for earlier, after in skills:
        path = after.skill.path
        for place in (before.skill.path for before in earlier):
            if bars_loosened(gate.policy_for(place), gate.policy_for(path)):
                summary = f"moves {place} to {path}, where gate.skills asks less"
                yield RequiredApproval(
                    ApprovalAction.LOOSEN_POLICY, CONFIG_PATH, summary, [place, path]
                )


def _describe(edit: SettingEdit) -> str:
    if any(isinstance(value, list | dict) for value in (edit.before, edit.after)):
        return edit.key
    before, after = ("unset" if value is None else str(value).lower() for value in edit[1:3])
    return f"{edit.key} from {before} to {after}"


def _for_changing_agent(base: Project, tip: Project) -> Iterator[RequiredApproval]:
    before, after = base.agents, tip.agents
    changed = {key: [before[key], after[key]] for key in before if before[key] != after[key]}
    changed |= opening_edits(base.config, tip.config)
    if changed:
        yield RequiredApproval(
            ApprovalAction.CHANGE_AGENT, CONFIG_PATH, f"changes {', '.join(changed)}", changed
        )


def _for_removing_tasks(
    gate: Gate, base: Project, earlier: Sequence[Inputs], after: Inputs
) -> Iterator[RequiredApproval]:
    # To list a task is to say that it fails, whether or not a trial has shown that.
    listed = {name for before in earlier for name in newly_listed(before, after)}
    known = {task.id: task for task in after.tasks if task.id in listed}
    failing: dict[str, Task] = {}
    others = set()
    for before, runs in _with_runs(gate, base, earlier, after):
        for cell in lost_tasks(before, after):
            if cell.task.id not in listed and _was_failing(gate, cell, before, after, runs):
                failing[cell.task.id] = cell.task
                others.add(before.skill.path)
    if not failing and not known:
        return
    path, deciding = after.skill.path, deciding_tasks(after)
    edited = {task.id: task for task in after.tasks if task.id in deciding & failing.keys()}
    removed = sorted(failing.keys() - edited.keys())
    parts = []
    if removed:
        parts.append(f"removes {some(removed)} from {path}")
    if edited:
        parts.append(f"edits {some(sorted(edited))} of {path}")
    place = f" as {', '.join(sorted(others - {path}))}" if others - {path} else ""
    summary = [f"{' and '.join(parts)}, where it was failing{place}"] if parts else []
    if known:
        summary.append(f"lists {some(sorted(known))} among the known failures of {path}")

    def details(digest_of: Callable[[Task], str]) -> list[object]:
        found: list[object] = [after.skill.digest]
        for tasks in (failing, edited):
            if tasks:
                found.append({id: digest_of(task) for id, task in tasks.items()})
        if known:
            found.append(["known_failures", {id: task.digest for id, task in known.items()}])
        return found

    yield RequiredApproval(
        ApprovalAction.REMOVE_FAILING_TASK,
        path,
        ", and ".join(summary),
        details(lambda task: task.digest),
        first_details=details(lambda task: task.as_first_read.digest),
    )


def _with_runs(
    gate: Gate, base: Project, earlier: Sequence[Inputs], after: Inputs
) -> Iterator[tuple[Inputs, list[Run]]]:
    """Yield what a Skill was at `base`, and each failing one that it copies, with their runs."""
    for before in earlier:
        paths = {before.skill.path, after.skill.path}
        yield before, [run for p in paths for run in trusted(gate.ledger, gate.policy, Run, p)]
    if any(before.skill.path == after.skill.path for before in earlier):
        return
    history = gate.history(after)
    # Old data: a past push followed no copy.
    if all(run.grading == FIRST_GRADING for run in (*history.runs, *history.runs_elsewhere)):
        return
    places = {run.skill for run in history.runs_elsewhere} - {e.skill.path for e in earlier}
    for place in sorted(places.intersection(base.all_skills)):
        with contextlib.suppress(BadInput):
            if not base.excludes(place):
                yield base.inputs(place), [r for r in history.runs_elsewhere if r.skill == place]


def _was_failing(
    gate: Gate, cell: Cell, before: Inputs, after: Inputs, runs: Sequence[Run]
) -> bool:
    """Return whether a task failed with the Skill as it was, as it is now, or when it last ran."""
    ledger, policy = gate.ledger, gate.policy_for(before.skill.path)

    def tally_of(fingerprint: str) -> Tally:
        found = gather_trials(ledger, policy, [fingerprint]).counted[fingerprint]
        return tally(cell.task.id, [under_share(policy, trial) for trial in found])

    today = {replace(other, task=cell.task).fingerprint for other in after.cells[SKILL]}
    tallies = [tally_of(key) for key in {*cell.keys, *today}]
    # Prefer runs of this exact task: a later run may have used a weakened version of it.
    runs = sorted(runs, key=lambda run: (_ran_task(run, cell, before), run.created), reverse=True)
    current = {key for other in after.cells[SKILL] for key in other.keys}
    for run in runs:
        key = run.cells.get(SKILL, {}).get(cell.task.id)
        if key and key not in current and (last := tally_of(key)).trials:
            tallies.append(last)
            break
    return any(found.trials and not meets(policy, [found]) for found in tallies)


def _ran_task(run: Run, cell: Cell, inputs: Inputs) -> bool:
    """Return whether a run used this exact task, going by its control cell or its files."""
    control = inputs.fingerprints.get(CONTROL, {}).get(cell.task.id)
    if control and run.cells.get(CONTROL, {}).get(cell.task.id) == control:
        return True
    return set(cell.task.manifest.values()) <= set(run.manifest.values())
