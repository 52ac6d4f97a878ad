"""What a trial left in its workspace, as a difference from the files that it started with."""

from collections.abc import Mapping
from dataclasses import field

from comet_git.model.events import Ending
from comet_git.model.files import Blobs, Files
from comet_git.model.values import immutable


@immutable
class KeptFiles:
    """May hold secrets, so it stays on the machine that recorded the trial."""

    start: Files
    """The workspace before the agent's first turn. An empty folder has the mode of a submodule."""
    changed: Files = field(default_factory=dict)
    """Added, or different from `start`."""
    removed: tuple[str, ...] = ()
    permissions: Mapping[str, int] = field(default_factory=dict)
    """Of the files that ended with others than a checkout would give them."""
    ages: Mapping[str, int] = field(default_factory=dict)
    """How many nanoseconds before the end each file was last modified."""
    contents: Mapping[str, bytes] = field(default_factory=dict)
    """By blob id: those that the repository does not have."""
    gap: str | None = None
    """Why the workspace cannot be rebuilt whole. Reads on from "its files"."""
    names_workspace: bool = False
    """Some file holds the workspace's absolute path, as a virtual environment does."""
    ending: Ending = Ending.FINISHED
    unanswered: bool = False
    at_restart: Mapping[str, str] | None = None
    """These three say how the conversation went, which the checks need to know."""

    @property
    def end(self) -> Files:
        gone = set(self.removed)
        return {path: e for path, e in self.start.items() if path not in gone} | dict(self.changed)


@immutable
class KeptBlobs:
    kept: KeptFiles
    repository: Blobs

    def blob(self, object_id: str) -> bytes:
        data = self.kept.contents.get(object_id)
        return self.repository.blob(object_id) if data is None else data
