"""Finding the files that agents read unasked, and that no guide lists yet."""

import posixpath

from comet_git.model.agent_kinds import INSTRUCTION_FILES, SKILL_FOLDERS
from comet_git.model.files import CONFIG_FOLDER, ROOT, ancestry, covers
from comet_git.project.project import Project

_PATHS = INSTRUCTION_FILES | {".github/copilot-instructions.md"}
_NAMES = frozenset(path for path in INSTRUCTION_FILES if "/" not in path)
_NOT_OURS = frozenset(
    (
        "evals",
        "fixtures",
        "testdata",
        "examples",
        "templates",
        "node_modules",
        "vendor",
        "third_party",
    )
)


def ungated_guide_files(project: Project) -> list[str]:
    """Return those at the root first. One within a Skill is part of that Skill."""
    tree, guides = project.snapshot.tree, project.guides.values()
    listing = project.projects.repo.git("ls-tree", "-r", "-z", "--name-only", "--full-tree", tree)
    skills = set(project.all_skills).difference(project.guides, [ROOT])
    taken = [CONFIG_FOLDER, *SKILL_FOLDERS, *project.config.skills.exclude]
    taken += [pattern for guide in guides for pattern in (*guide.files, *guide.tasks)]
    found = (
        path
        for path in listing.split("\0")
        if (path in _PATHS or posixpath.basename(path) in _NAMES)
        and skills.isdisjoint(ancestry(path))
        and _NOT_OURS.isdisjoint(path.split("/"))
        and not covers(path, taken)
    )
    return sorted(found, key=lambda path: (path.count("/"), path))


def free_guide_name(project: Project) -> str:
    """Return the name of the guide that such files join: the only one, or a new one."""
    if len(project.guides) == 1:
        return next(iter(project.guides))
    taken = set(map(posixpath.basename, project.all_skills))
    names = ("agents", *(f"agents-{number}" for number in range(2, len(taken) + 3)))
    return next(name for name in names if name not in taken)
