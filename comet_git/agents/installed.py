"""A treatment's Skills as a program knows them: by folder, and by the name that each declares."""

import re
from collections.abc import Iterable

from comet_git.model.files import Blobs
from comet_git.model.frontmatter import decode, read_frontmatter, split_frontmatter
from comet_git.model.skill import Treatment
from comet_git.model.values import immutable


@immutable
class InstalledSkill:
    folder: str
    declared: str
    landmarks: tuple[str, ...]
    """Its `name:` line and the first line of its body."""

    def is_shown_in(self, output: str) -> bool:
        return bool(self.landmarks) and all(
            re.search(rf"{re.escape(landmark)}(?![\w-])", output) for landmark in self.landmarks
        )


def _describe(folder: str, data: bytes) -> InstalledSkill:
    head, body = split_frontmatter(decode(data))
    name_line = next((line for line in (head or "").split("\n") if line.startswith("name:")), "")
    landmarks = (name_line.strip(), body.strip().partition("\n")[0].strip())
    return InstalledSkill(
        folder, read_frontmatter(data).name or folder, tuple(filter(None, landmarks))
    )


def installed_skills(treatment: Treatment, blobs: Blobs) -> dict[str, InstalledSkill]:
    """Return the treatment's Skills by folder."""
    return {
        folder: _describe(folder, blobs.blob(entry.id))
        for folder in treatment.installed
        if (entry := treatment.files.get(f"{folder}/SKILL.md"))
    }


def folders_by_name(skills: Iterable[InstalledSkill]) -> dict[str, str]:
    """Map each declared name to its folder, which is the name that trials record."""
    return {skill.declared: skill.folder for skill in skills}
