"""The frozen baseline: an earlier version of a Skill, run on today's tasks as a treatment."""

from dataclasses import replace

from comet_git.evidence.ledger import Ledger
from comet_git.model.cell import Cell, Inputs
from comet_git.model.policy import Policy
from comet_git.model.skill import BASELINE, SKILL
from comet_git.project.project import Projects


def with_baseline(projects: Projects, ledger: Ledger, policy: Policy, inputs: Inputs) -> Inputs:
    if policy.baseline is None:
        return inputs
    frozen = projects.at(projects.repo.resolve(policy.baseline))
    if inputs.skill.path not in frozen.all_skills:
        return inputs
    cells = frozen.inputs(inputs.skill.path).cells[SKILL]
    if not cells:
        return inputs
    treatment = replace(cells[0].treatment, name=BASELINE)
    baseline = tuple(Cell(task, treatment, inputs.setup) for task in inputs.tasks)
    return replace(inputs, cells={**inputs.cells, BASELINE: baseline})
