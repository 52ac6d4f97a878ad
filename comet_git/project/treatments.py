"""The treatments that a Skill's tasks run under."""

from collections.abc import Sequence

from comet_git.model.cell import Cell, Setup
from comet_git.model.config import CONFIG_PATH, SkillsConfig, TreatmentConfig
from comet_git.model.errors import BadInput
from comet_git.model.skill import CONTROL, SKILL, Skill, Treatment
from comet_git.model.task import Task
from comet_git.project.skills import load_skill, override_for
from comet_git.project.source import Source


def _treatment(
    source: Source, config: SkillsConfig, name: str, wanted: TreatmentConfig, own: Skill
) -> Treatment:
    paths = (own.path,) if wanted.skills is None else wanted.skills
    skills = [own if path == own.path else load_skill(source, config, path) for path in paths]
    if not skills:
        return Treatment(name, contract=wanted.contract)
    entry = skills[0]
    files = {path: file for skill in skills for path, file in skill.files.items()}
    guard = wanted.guard and f"{entry.name}/{wanted.guard}"
    if guard and guard not in files:
        problem = f"the guard {wanted.guard} is not a committed file of {entry.path}"
        raise BadInput("missing_guard", f"{CONFIG_PATH}: {problem}")
    return Treatment(
        name,
        files=files,
        installed=tuple(dict.fromkeys(each for skill in skills for each in skill.installed)),
        plugins={key: plugin for skill in skills for key, plugin in skill.plugins.items()},
        entry=entry.name,
        requires=override_for(config, entry.path).requires,
        explicit_only=entry.explicit_only,
        contract=wanted.contract,
        guard=guard,
    )


def load_cells(
    source: Source, config: SkillsConfig, skill: Skill, tasks: Sequence[Task], setup: Setup
) -> dict[str, tuple[Cell, ...]]:
    override = override_for(config, skill.path)
    wanted = {
        SKILL: TreatmentConfig(contract=override.contract, guard=override.guard),
        CONTROL: TreatmentConfig(skills=()),
        **override.treatments,
    }
    treatments = [_treatment(source, config, name, each, skill) for name, each in wanted.items()]
    return {each.name: tuple(Cell(task, each, setup) for task in tasks) for each in treatments}
