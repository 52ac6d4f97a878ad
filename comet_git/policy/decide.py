"""The one function behind every verdict on a Skill. Pure, and in exact fractions."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from comet_git.model.cell import Cell, Inputs
from comet_git.model.evidence import AssessedRecord, Evidence, Objection
from comet_git.model.grants import Void
from comet_git.model.policy import Freshness, Policy
from comet_git.model.records import RUN_DIGITS, Trial
from comet_git.model.skill import CONTROL, SKILL
from comet_git.model.task import Invoke
from comet_git.model.verdict import SkillVerdict, Status, Tally
from comet_git.model.wording import count, percent, some
from comet_git.policy.bars import Arms, first_shortfall, treatments_wanted
from comet_git.policy.staleness import is_current, staleness
from comet_git.policy.trust import SETUP_CODES, trial_objection
from comet_git.scoring.metrics import lift, pass_rate, tally

NEAR_MISS_ROUNDS = 3
"""A near miss is offered more trials up to this many times `min_trials`."""
MOST_OBJECTIONS = 5


def counted(policy: Policy, inputs: Inputs, evidence: Evidence, cell: Cell) -> list[Trial]:
    """The trials of a cell that the policy takes, errors included."""
    return [
        trial
        for trial in evidence.trials.get(cell.fingerprint, ())
        if _is_fresh(policy, inputs, trial) and not trial_objection(policy, cell.setup, trial)
    ]


def _set_aside(
    policy: Policy, inputs: Inputs, evidence: Evidence, cell: Cell
) -> list[tuple[Trial, Objection]]:
    """The trials that would count, but for who signed them or what they ran on."""
    found = [AssessedRecord(trial) for trial in evidence.trials.get(cell.fingerprint, ())]
    return [
        (each.record, objection)
        for each in (*found, *evidence.untrusted.get(cell.fingerprint, ()))
        if _is_fresh(policy, inputs, each.record)
        and (objection := trial_objection(policy, cell.setup, each.record) or each.objection)
    ]


def _is_fresh(policy: Policy, inputs: Inputs, trial: Trial) -> bool:
    return policy.freshness is Freshness.CONTENT or trial.commit == inputs.commit


def deciding_tasks(inputs: Inputs) -> set[str]:
    """The tasks whose outcome is checked. Staying unused proves nothing by itself."""
    tasks = [cell.task for cell in inputs.cells[SKILL] if cell.judged or not cell.task.prose_only]
    uses_skill = any(task.spec.invoke is not Invoke.NEVER for task in tasks)
    return {task.id for task in tasks} if uses_skill else set()


def decide(policy: Policy, inputs: Inputs, evidence: Evidence) -> SkillVerdict:
    deciding = deciding_tasks(inputs)
    arms = _arms(inputs, deciding, lambda cell: counted(policy, inputs, evidence, cell))
    verdict = _on_trials(policy, inputs, evidence, arms) if deciding else _without_tasks(inputs)
    if deciding and verdict.status is not Status.PASSED:
        verdict = _with_objections(policy, inputs, evidence, deciding, verdict)
    if verdict.status is not Status.PASSED and _is_legacy(policy, inputs):
        verdict = SkillVerdict(
            inputs.skill.path, Status.LEGACY, "adopted", "unedited since adoption"
        )
    if evidence.waivers and not verdict.status.allowed:
        from comet_git.policy.waivers import with_waivers

        verdict = with_waivers(policy, evidence, verdict)
    notes = (*verdict.notes, *_notes(inputs, deciding), *map(_void_note, evidence.voids))
    tallies = {name: _tallies(arms, name) for name in arms}
    return replace(verdict, tallies=tallies, notes=(*notes, *evidence.damaged))


def _arms(inputs: Inputs, deciding: set[str], trials_of: Callable[[Cell], list[Trial]]) -> Arms:
    return {
        name: {c.task.id: trials_of(c) for c in cells if c.task.id in deciding or not deciding}
        for name, cells in inputs.cells.items()
    }


def _with_objections(
    policy: Policy, inputs: Inputs, evidence: Evidence, deciding: set[str], refusal: SkillVerdict
) -> SkillVerdict:
    """Says which trials were not counted. `untrusted` where they would have made it pass."""
    objections: Counter[Objection] = Counter()

    def every_trial(cell: Cell) -> list[Trial]:
        aside = _set_aside(policy, inputs, evidence, cell)
        if cell.treatment.name in treatments_wanted(policy):
            objections.update(objection for _, objection in aside)
        return counted(policy, inputs, evidence, cell) + [trial for trial, _ in aside]

    arms = _arms(inputs, deciding, every_trial)
    if not objections:
        return refusal
    lines = [
        f"{count(number, 'trial')} not counted, being {objection.reason}"
        for objection, number in objections.most_common(MOST_OBJECTIONS)
    ]
    code = objections.most_common(1)[0][0].code
    # More trials of the same set-up would be set aside too, so the config must change first.
    edit_config = ("status", inputs.handle, "--worktree") if code in SETUP_CODES else None
    would_pass = _on_trials(policy, inputs, evidence, arms).status is Status.PASSED
    if refusal.status is Status.FAILING:
        return replace(refusal, notes=tuple(lines))
    if not would_pass:
        return replace(refusal, remedy=edit_config or refusal.remedy, notes=tuple(lines))
    remedy = edit_config or ("eval", inputs.handle)
    return SkillVerdict(
        refusal.path, Status.UNTRUSTED, code, lines[0], remedy, notes=tuple(lines[1:])
    )


def _void_note(void: AssessedRecord[Void]) -> str:
    run = f"run {void.record.run[:RUN_DIGITS]}"
    if void.objection:
        return f"{run} still counts: its void is {void.objection.reason}"
    return f"{run} was voided by {void.who}: {void.record.reason}"


def _is_legacy(policy: Policy, inputs: Inputs) -> bool:
    # By digest alone, so that moving an adopted Skill keeps it adopted.
    return inputs.skill.digest in policy.legacy.values()


def _tallies(arms: Arms, treatment: str) -> tuple[Tally, ...]:
    return tuple(tally(task, trials) for task, trials in arms.get(treatment, {}).items())


def _notes(inputs: Inputs, deciding: set[str]) -> list[str]:
    cells, notes = inputs.cells[SKILL], []
    if judged := sum(cell.judged for cell in cells):
        notes.append(f"a model's verdicts decide {count(judged, 'task')} (gate.judged_tasks)")
    if deciding and (unchecked := len(cells) - len(deciding)):
        notes.append(f"outcome unchecked, so not counted: {count(unchecked, 'task')}")
    return notes


def _without_tasks(inputs: Inputs) -> SkillVerdict:
    if not inputs.tasks:
        code, reason = "no_tasks", "it has no tasks"
    elif any(task.prose_only for task in inputs.tasks):
        code = "outcome_unchecked"
        reason = (
            "outcome unchecked: its tasks have no checks but prose. Add a task with a file, output "
            "or run check; or let a model decide, with gate.judged_tasks on the default branch"
        )
    else:
        code, reason = "no_tasks", "none of its tasks uses it"
    return SkillVerdict(
        inputs.skill.path, Status.MISSING, code, reason, ("task", "new", inputs.handle)
    )


def _best_case(tallies: Sequence[Tally], trials: int) -> list[Tally]:
    """The tallies if every task were topped up to `trials`, and every new trial passed."""
    return [
        Tally(each.task, max(each.trials, trials), each.passed + max(0, trials - each.trials))
        for each in tallies
    ]


def meets(policy: Policy, tallies: Sequence[Tally]) -> bool:
    rate = pass_rate(tallies)
    return rate is not None and rate >= policy.min_pass_rate and all(t.passed for t in tallies)


def _on_trials(policy: Policy, inputs: Inputs, evidence: Evidence, arms: Arms) -> SkillVerdict:
    path, evaluate = inputs.skill.path, ("eval", inputs.handle)
    tallies = _tallies(arms, SKILL)
    if not meets(policy, _best_case(tallies, policy.min_trials)):
        return _failing(policy, inputs, tallies)
    short = [each for each in tallies if each.trials < policy.min_trials]
    if not short:
        if shortfall := first_shortfall(policy, arms, inputs.floored):
            return SkillVerdict(path, *shortfall[:3], shortfall.remedy(inputs.handle))
        return SkillVerdict(path, Status.PASSED, "policy_met", _summary(arms))
    untried = any(not each.trials and not each.errors for each in tallies)
    if untried and (stale := staleness(policy, inputs, evidence)):
        return SkillVerdict(path, Status.STALE, *stale, evaluate)
    errors = sum(each.errors for each in tallies)
    if errors or _valid(tallies) or any(is_current(policy, inputs, run) for run in evidence.runs()):
        due = sum(policy.min_trials - each.trials for each in short)
        reason = f"{count(due, 'valid trial')} still due for {some([t.task for t in short])}"
        reason += f"; {count(errors, 'trial')} ended in an error" if errors else ""
        return SkillVerdict(path, Status.INCOMPLETE, "too_few_trials", reason, evaluate)
    return SkillVerdict(path, Status.MISSING, "never_evaluated", "never evaluated", evaluate)


def _valid(tallies: Sequence[Tally]) -> int:
    return sum(each.trials for each in tallies)


def _score(tallies: Sequence[Tally]) -> str:
    return f"{sum(each.passed for each in tallies)}/{_valid(tallies)} trials"


def _summary(arms: Arms) -> str:
    tallies = _tallies(arms, SKILL)
    gain = lift(tallies, _tallies(arms, CONTROL))
    over_control = "" if gain is None else f", {round(gain * 100):+d} points over control"
    return _score(tallies) + over_control


def _failing(policy: Policy, inputs: Inputs, tallies: Sequence[Tally]) -> SkillVerdict:
    never = [t.task for t in tallies if t.trials >= policy.min_trials and not t.passed]
    remedy: tuple[str, ...] = ("show", inputs.handle)
    if never:
        code, reason = "task_never_passes", f"{_score(tallies)} passed; no pass in {some(never)}"
        return SkillVerdict(inputs.skill.path, Status.FAILING, code, reason, remedy)
    rate = pass_rate(tallies) or 0
    code = "low_pass_rate"
    asked = percent(policy.min_pass_rate)
    reason = f"{_score(tallies)} passed ({percent(rate)}); the policy asks for {asked}"
    more = max(policy.min_trials, *(each.trials for each in tallies)) + policy.min_trials
    # After a run that stopped early, even 0% could still be made up.
    is_near = 2 * rate >= policy.min_pass_rate and more <= NEAR_MISS_ROUNDS * policy.min_trials
    if is_near and meets(policy, _best_case(tallies, more)):
        code, remedy = "near_miss", ("eval", inputs.handle, "--trials", str(more))
    return SkillVerdict(inputs.skill.path, Status.FAILING, code, reason, remedy)


def can_still_pass(policy: Policy, inputs: Inputs, evidence: Evidence, trials: int) -> bool:
    """Whether the pass rate would be met if every trial still due, up to `trials`, passed."""
    deciding = deciding_tasks(inputs)
    tallies = [
        tally(cell.task.id, counted(policy, inputs, evidence, cell))
        for cell in inputs.cells[SKILL]
        if cell.task.id in deciding
    ]
    return not tallies or meets(policy, _best_case(tallies, max(trials, policy.min_trials)))
