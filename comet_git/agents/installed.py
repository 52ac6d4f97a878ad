"""How Codex and Gemini CLI know a Skill: by the name that its SKILL.md declares, not its folder."""

import re

from comet_git.model.files import Blobs
from comet_git.model.skill import Treatment
from comet_git.model.values import immutable

_FRONTMATTER = re.compile(r"\s*---[ \t\r]*\n(.*?)^---[ \t\r]*$", re.DOTALL | re.MULTILINE)
_NAME = re.compile(r"""^name:\s*["']?([^"'#\r\n]*)""", re.MULTILINE)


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


def _describe(folder: str, text: str) -> InstalledSkill:
    frontmatter = _FRONTMATTER.match(text)
    name = _NAME.search(frontmatter[1]) if frontmatter else None
    opening = text[frontmatter.end() if frontmatter else 0 :].strip().partition("\n")[0]
    landmarks = (name[0].strip() if name else "", opening.strip())
    return InstalledSkill(
        folder, (name and name[1].strip()) or folder, tuple(filter(None, landmarks))
    )


def installed_skills(treatment: Treatment, blobs: Blobs) -> dict[str, InstalledSkill]:
    """By folder."""
    return {
        folder: _describe(folder, blobs.blob(entry.id).decode("utf-8-sig", errors="replace"))
        for folder in treatment.installed
        if (entry := treatment.files.get(f"{folder}/SKILL.md"))
    }
