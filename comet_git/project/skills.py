"""Finding Skills in a tree, and what is installed for each."""

import posixpath
import re
from collections.abc import Iterable

from comet_git.git.objects import Objects
from comet_git.model.config import CONFIG_FOLDER, SkillOverride, SkillsConfig
from comet_git.model.errors import BadInput
from comet_git.model.files import ROOT, TREE, Entry, covers, is_within, join
from comet_git.model.fingerprint import fingerprint
from comet_git.model.skill import Skill
from comet_git.project.source import Source

EVALS = "evals"
SKILL_FILE = "SKILL.md"


def skill_file(names: Iterable[str]) -> str | None:
    return next((name for name in names if name.lower() == "skill.md"), None)


class SkillFinder:
    """Remembers by tree id, so that a walk through history visits each folder once."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._found: dict[str, tuple[str, ...]] = {}

    def find(self, tree_id: str) -> tuple[str, ...]:
        """The folders that hold a SKILL.md. One inside a Skill's `evals/` is a fixture."""
        if tree_id not in self._found:
            tree = self._objects.tree(tree_id)
            is_skill = skill_file(tree) is not None
            paths = [ROOT] if is_skill else []
            for name, entry in tree.items():
                if entry.mode == TREE and not (is_skill and name == EVALS):
                    paths.extend(join(name, path) for path in self.find(entry.id))
            self._found[tree_id] = tuple(paths)
        return self._found[tree_id]


def override_for(config: SkillsConfig, path: str) -> SkillOverride:
    return config.overrides.get(path) or SkillOverride()


def is_installed(relative: str, config: SkillsConfig) -> bool:
    """Whether a file of a Skill's folder reaches the agent."""
    if relative.lower() == "skill.md":
        return True
    if is_within(relative, EVALS) or is_within(relative, CONFIG_FOLDER):
        return False
    return not covers(relative, (f"**/{pattern}" for pattern in config.ignore))


def load_skill(source: Source, config: SkillsConfig, path: str) -> Skill:
    files: dict[str, Entry] = {}
    manifest: dict[str, str] = {}
    installed: list[str] = []
    parent = posixpath.dirname(path) or ROOT
    pending = [path]
    for need in pending:
        is_skill = skill_file(source.snapshot.children(need)) is not None
        place = posixpath.relpath(need, parent)
        if is_skill:
            place = posixpath.basename(need) if need != ROOT else "skill"
            installed.append(place)
            needs = map(source.snapshot.follow, override_for(config, need).needs)
            pending.extend(more for more in needs if more not in pending)
        if entry := source.file(need):
            contents = {ROOT: (need, entry)}
        else:
            contents = source.contents(need, lambda name: not is_installed(name, config))
        if not contents:
            raise BadInput("missing_need", f"{path} needs {need}, which is not committed")
        for relative, (origin, entry) in contents.items():
            files[join(place, relative)] = entry
            manifest[origin] = entry.id
    text = source.snapshot.read(join(path, skill_file(source.snapshot.children(path)) or "")) or b""
    return Skill(
        path=path,
        name=installed[0],
        files=files,
        installed=tuple(installed),
        digest=fingerprint(files),
        manifest=manifest,
        explicit_only=bool(re.search(rb"(?mi)^disable-model-invocation:\s*true", text)),
    )
