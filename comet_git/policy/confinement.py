"""Which trials stop counting once a path is opened, that the local sandbox had closed to them.

One failure that names the path is enough. All trials that ran with it closed then go, the passes
too, so that none is chosen by its outcome. The path is open once the config lists it, or once a
later trial of the same version has run with it, so that its commits agree.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

from comet_git.model.cell import Inputs
from comet_git.model.evidence import Evidence
from comet_git.model.records import Trial
from comet_git.model.sandbox import Confinement
from comet_git.model.skill import SKILL
from comet_git.model.wording import count
from comet_git.policy.metrics import ByTask, valid

MOST_FRESH_STARTS = 3
"""Each opening is a fresh chance for the same Skill, so the trials of later ones count for good."""


def outgrown(inputs: Inputs, evidence: Evidence, more: Sequence[Trial] = ()) -> list[Trial]:
    """Return the trials that are set aside. `more` are another treatment's trials."""
    # This is asked for each task, so the usual answer must not take a look at every task.
    if not (evidence.has_denials or any(trial.denied for trial in more)):
        return []
    sandbox = inputs.setup.sandbox
    trials = [*_skills_trials(inputs, evidence), *more]
    return outgrown_among(trials, sandbox.confinement if sandbox else None)


def outgrown_among(trials: Sequence[Trial], configured: Confinement | None) -> list[Trial]:
    denials = {trial.denied for trial in trials if trial.denied}
    if not denials:
        return []
    found = []
    opened = {denied for denied in denials if configured and configured.opens(denied)}
    for trial in sorted(trials, key=lambda t: (t.started or t.created, t.id), reverse=True):
        if had := trial.confinement:
            if not all(map(had.opens, opened)):
                found.append(trial)
            opened.update(filter(had.opens, denials))
    earliest = list(dict.fromkeys(t.confinement for t in reversed(found)))[:MOST_FRESH_STARTS]
    return [trial for trial in found if trial.confinement in earliest]


def _skills_trials(inputs: Inputs, evidence: Evidence) -> Iterable[Trial]:
    return chain(*(evidence.trials.get(cell.fingerprint, ()) for cell in inputs.cells[SKILL]))


def confinement_notes(
    inputs: Inputs, evidence: Evidence, counted: ByTask, *, is_allowed: bool
) -> list[str]:
    trials, notes = valid(chain(*counted.values())), []
    exposures = [t.confinement.exposure for t in trials if t.confinement]
    for exposure in dict.fromkeys(filter(None, exposures)):
        notes.append(f"{count(exposures.count(exposure), 'trial')} ran {exposure}")
    aside = outgrown(inputs, evidence)
    if aside:
        number = count(len(aside), "trial")
        notes.append(f"not counted: {number} from before a needed path was opened")
    denied = sum(trial.is_failure and bool(trial.denied) for trial in trials)
    if denied and not is_allowed:
        way = "List it in sandbox.read or sandbox.write and commit; eval then runs them anew"
        if len({trial.confinement for trial in aside}) >= MOST_FRESH_STARTS:
            way = f"They count all the same: this version had its {MOST_FRESH_STARTS} fresh starts"
        notes.append(
            f"{count(denied, 'failed trial')} met a path that confinement closes, which `show` "
            f"names in the clone that ran them. {way}"
        )
    return notes
