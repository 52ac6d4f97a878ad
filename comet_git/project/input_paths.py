"""Whether a file that is not committed yet would be an input of a Skill or a guide."""

from comet_git.model.config import GuideConfig, SkillsConfig
from comet_git.model.files import ROOT, covers, is_within, join
from comet_git.project.formats import harbor, plugin_cases, vally
from comet_git.project.generated_files import is_eval_yaml
from comet_git.project.guides import is_task_file, suite_of
from comet_git.project.plugins import EVALS, enclosing_plugin
from comet_git.project.skills import is_installed, override_for, parent_of, relative_to
from comet_git.project.source import Source
from comet_git.project.tasks import is_output


def would_be_input(source: Source, config: SkillsConfig, skill_path: str, path: str) -> bool:
    override = override_for(config, skill_path)
    suites = [join(skill_path, EVALS), harbor.host_task(source, skill_path), *override.tasks]
    if suite := _topmost(path, [each for each in suites if each]):
        return suite == path or not is_output(source, suite, relative_to(path, suite))
    if is_eval_yaml(path.rpartition("/")[2]) and parent_of(path) in (
        skill_path,
        *vally.folders_apart(skill_path),
    ):
        return True
    plugin = enclosing_plugin(source, skill_path)
    if plugin and is_within(path, plugin.evals):
        # Which Skill a case belongs to is not known before it is read.
        relative = relative_to(path, plugin.evals)
        return plugin_cases.may_define_case(path) and not is_output(source, plugin.evals, relative)
    installed = [skill_path]
    installed.extend(each for t in override.treatments.values() for each in t.skills or ())
    for pattern in installed:
        installed.extend(set(override_for(config, pattern).needs).difference(installed))
        folder = _topmost(path, [pattern])
        if folder and is_installed(source, config, folder, relative_to(path, folder)):
            return True
    return False


def would_be_guide_input(source: Source, name: str, guide: GuideConfig, path: str) -> bool:
    if suite := _topmost(path, [suite_of(name), *guide.tasks]):
        return suite == path or not is_output(source, suite, relative_to(path, suite))
    return covers(path, guide.files) and not is_task_file(path, guide)


def _topmost(path: str, patterns: list[str]) -> str | None:
    """Return the highest folder above `path`, or `path` itself, that a pattern names."""
    if ROOT in patterns:
        return ROOT
    found = None
    while path != ROOT and covers(path, patterns):
        found, path = path, parent_of(path)
    return found
