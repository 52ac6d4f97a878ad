"""The record of a published Skill version."""

from dataclasses import dataclass

from comet_git.model.records import Record


@dataclass(frozen=True, kw_only=True)
class Release(Record):
    KIND = "release"

    skill: str
    version: str
    tag: str

    @property
    def key(self) -> str:
        return self.skill
