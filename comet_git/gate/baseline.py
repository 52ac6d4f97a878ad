"""The frozen baseline: an earlier version of a Skill, run on today's tasks as a treatment."""

import posixpath
from dataclasses import replace

from comet_git.evidence.ledger import Ledger
from comet_git.evidence.trust import trusted
from comet_git.git.repository import Repository
from comet_git.model.cell import Cell, Inputs
from comet_git.model.config import SkillOverride
from comet_git.model.errors import BadInput
from comet_git.model.policy import Policy
from comet_git.model.release import Release
from comet_git.model.skill import BASELINE, SKILL, Skill, Treatment
from comet_git.model.values import immutable
from comet_git.model.wording import short
from comet_git.project.project import Project, Projects
from comet_git.project.skills import load_skill, override_for
from comet_git.project.source import Source


@immutable
class Baseline:
    name: str
    """The revision as it was given, or the tag of a release."""
    commit: str | None = None
    """None where this clone lacks it."""
    cells: tuple[Cell, ...] = ()
    moot: str | None = None
    """Why there is nothing to compare: the Skill is new, unchanged, or has no tasks."""
    problem: str | None = None
    """Why it cannot be run, although there may be something to compare."""
    project: Project | None = None
    path: str | None = None
    """Where the Skill was then."""


def find_baseline(
    projects: Projects, ledger: Ledger, policy: Policy, inputs: Inputs
) -> Baseline | None:
    """None where the policy names none and the Skill was never published."""
    repo = projects.repo
    if policy.baseline is not None:
        name, commit = policy.baseline, _commit_named(repo, policy.baseline)
        name = short(name) if name == commit else name
    elif release := _last_release(repo, ledger, policy, inputs):
        name, commit = release.tag, repo.commit_at(release.commit)
    else:
        return None
    if commit is None:
        return Baseline(name, problem=f"this clone lacks the baseline, {name}")
    frozen = projects.at(commit)
    path = _place_of(frozen, inputs.skill.path)
    found = Baseline(name, commit, project=frozen, path=path)
    if path is None:
        return replace(found, moot=f"the Skill is new since {name}")
    try:
        if frozen.has_config:
            source, config = frozen.source, frozen.config.skills
        else:
            # From before `init`, so it gets today's `needs` and `ignore`, and shares no reading.
            source = Source(frozen.snapshot, projects.cache)
            config = projects.at(inputs.commit).config.skills
        skill = load_skill(source, config, path)
    except BadInput as error:
        return replace(found, problem=f"the baseline, {name}, cannot be read: {error}")
    today, override = inputs.cells[SKILL], override_for(config, path)
    then = [_with_version(cell.treatment, inputs.skill, skill, override) for cell in today]
    if not today:
        return replace(found, moot="the Skill has no tasks")
    if then == [cell.treatment for cell in today]:
        return replace(found, moot=f"the Skill is unchanged since {name}")
    cells = (
        replace(cell, treatment=replace(treatment, name=BASELINE))
        for cell, treatment in zip(today, then, strict=True)
    )
    return replace(found, cells=tuple(cells))


def add_baseline(inputs: Inputs, baseline: Baseline | None) -> Inputs:
    """A baseline that cannot be run becomes a treatment with no cells, which meets no bar."""
    if baseline is None:
        return inputs
    cells = {name: cells for name, cells in inputs.cells.items() if name != BASELINE}
    return replace(inputs, cells=cells if baseline.moot else {**cells, BASELINE: baseline.cells})


def with_baseline(projects: Projects, ledger: Ledger, policy: Policy, inputs: Inputs) -> Inputs:
    return add_baseline(inputs, find_baseline(projects, ledger, policy, inputs))


def dropped_tasks(baseline: Baseline, inputs: Inputs) -> list[str]:
    """The baseline's tasks that are gone: a regression could hide behind their removal."""
    return sorted((_tasks_then(baseline) or set()) - {task.id for task in inputs.tasks})


def added_tasks(baseline: Baseline, inputs: Inputs) -> list[str]:
    then = _tasks_then(baseline)
    return [] if then is None else sorted({task.id for task in inputs.tasks} - then)


def _tasks_then(baseline: Baseline) -> set[str] | None:
    if baseline.project is None or baseline.path is None:
        return None
    try:
        return {task.id for task in baseline.project.inputs(baseline.path).tasks}
    except BadInput:
        return None


def _commit_named(repo: Repository, revision: str) -> str | None:
    try:
        return repo.resolve(revision)
    except BadInput:
        return None


def _last_release(
    repo: Repository, ledger: Ledger, policy: Policy, inputs: Inputs
) -> Release | None:
    """Releases from this commit's future are passed over, so that an audit keeps its verdicts."""
    for release in reversed(trusted(ledger, policy, Release, inputs.skill.path)):
        if release.commit == inputs.commit or not repo.is_ancestor(inputs.commit, release.commit):
            return release
    return None


def _place_of(frozen: Project, path: str) -> str | None:
    """The same path, or else the one Skill with that folder name."""
    name = posixpath.basename(path)
    namesakes = [other for other in frozen.all_skills if posixpath.basename(other) == name]
    if path in namesakes:
        return path
    return namesakes[0] if len(namesakes) == 1 else None


def _with_version(today: Treatment, now: Skill, then: Skill, override: SkillOverride) -> Treatment:
    """Only the Skill goes back in time: a trigger task keeps today's distractors."""
    rivals = {path: file for path, file in today.files.items() if path not in now.files}
    names = (name for name in today.installed if name not in now.installed)
    return replace(
        today,
        files={**rivals, **then.files},
        installed=tuple(dict.fromkeys((*then.installed, *names))),
        plugins=then.plugins,
        entry=then.name,
        explicit_only=then.explicit_only,
        requires=override.requires,
        contract=override.contract,
        guard=override.guard and f"{then.name}/{override.guard}",
        distractors={path: id for path, id in today.distractors.items() if path not in then.files},
    )
