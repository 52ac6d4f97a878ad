"""Records of what a person allowed: approvals, waivers and voids."""

from dataclasses import dataclass

from comet_git.model.records import Record


@dataclass(frozen=True, kw_only=True)
class Approval(Record):
    KIND = "approval"

    action: str
    """An `Action`; text, so that a later release may add others."""
    subject: str
    """A Skill's path, or the config's."""
    content: str
    """The digest of exactly what was approved."""
    summary: str
    reason: str = ""

    @property
    def key(self) -> str:
        return self.subject


@dataclass(frozen=True, kw_only=True)
class Waiver(Record):
    KIND = "waiver"

    skill: str
    inputs: str
    """`Inputs.digest`: any edit ends the waiver."""
    reason: str
    expires: str

    @property
    def key(self) -> str:
        return self.inputs


@dataclass(frozen=True, kw_only=True)
class Void(Record):
    """Takes every trial of one run out of the count, passes and failures alike."""

    KIND = "void"

    skill: str
    run: str
    reason: str

    @property
    def key(self) -> str:
        return self.run
