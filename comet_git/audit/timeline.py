"""Which Skills each commit changed. The work for one commit is in proportion to its edits."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from comet_git.git.history import Edit, HistoryObjects
from comet_git.git.repository import Repository
from comet_git.git.snapshot import Reads
from comet_git.model.change.state import ARCHIVE
from comet_git.model.config import CONFIG_PATH, Config
from comet_git.model.errors import BadInput
from comet_git.model.files import ROOT, SYMLINK, TREE
from comet_git.policy.decide import deciding_tasks
from comet_git.project.cache import Cache
from comet_git.project.project import Project, Projects
from comet_git.project.source import Shared, Source


class CommitStep(NamedTuple):
    """One commit, beside its first parent."""

    author: str
    time: int
    subject: str
    changed: Sequence[str]
    """Skills that are new, have other fingerprints, or are no longer excluded."""
    excluded: Sequence[str]
    """Those of `changed` that this commit's config excludes."""
    lost_tasks: Sequence[str]
    """Those of `changed` that may have lost a deciding task."""
    removed: Sequence[str]
    config: str
    """Empty where there is none; otherwise the same for the same config."""
    edits_programs: bool
    lands: bool
    """It touches the archive of changes."""


class _Known(NamedTuple):
    digest: str
    excluded: bool
    reads: Reads
    tasks: Sequence[str]


class _WalkedProject(Project):
    def handle(self, path: str) -> str:
        # Telling whether the short name is unique would take a look at every Skill.
        return f"./{path}" if path.startswith("-") else path


class WalkedProjects(Projects):
    """Keeps the last few commits open, and shares what was read among those with one config."""

    def __init__(self, repo: Repository, objects: HistoryObjects) -> None:
        super().__init__(repo, objects)
        self.history = objects
        self._open = lru_cache(maxsize=16)(self._project)
        self._configs: dict[str, Config] = {}
        self._shared: Callable[[str], Shared] = lru_cache(maxsize=4)(lambda config: {})

    def at(self, commit: str, *, judge_decides: bool | None = None) -> Project:
        return self._open(commit, judge_decides)

    def _project(self, commit: str, judge_decides: bool | None) -> Project:
        project = _WalkedProject(self, commit, self.objects.commit(commit).tree, judge_decides)
        stamp = config_stamp(project)
        project.source = Source(project.snapshot, self.cache, self._shared(stamp))
        if stamp in self._configs:
            project.config = self._configs[stamp]
        else:
            with contextlib.suppress(BadInput):
                self._configs[stamp] = project.config
        return project


def config_stamp(project: Project) -> str:
    try:
        entry = project.snapshot.peek(CONFIG_PATH)
        if entry is None or entry.mode == SYMLINK:
            entry = project.source.file(CONFIG_PATH)
    except BadInput:
        return project.commit
    return entry.id if entry else ""


class Timeline:
    def __init__(self, projects: WalkedProjects, judge_decides: bool | None) -> None:
        self._projects = projects
        self._judge_decides = judge_decides
        self._cache, self._key = Cache(projects.repo.state_dir), f"audit-steps-{judge_decides}"
        kept = self._cache.get(self._key) or {"steps": {}, "skills": {}}
        self._steps = kept["steps"]
        self._hints = kept["skills"]
        """What each Skill was at the end of the last walk. It holds wherever its reads do."""
        self._at: Project | None = None
        self._known: dict[str, _Known] = {}
        self._readers: dict[str, set[str]] = defaultdict(set)

    def step(self, commit: str, parent: str | None) -> CommitStep:
        """Quickest when asked from the oldest commit to the newest."""
        key = f"{commit} {(parent or '')[:8]}"
        if key not in self._steps:
            self._start_at(parent)
            self._steps[key] = self._advance(self._project(commit))
        return CommitStep(*self._steps[key])

    def save(self) -> None:
        if self._at:
            self._cache.put(self._key, {"steps": self._steps, "skills": self._known})

    def _project(self, commit: str) -> Project:
        return self._projects.at(commit, judge_decides=self._judge_decides)

    def _start_at(self, commit: str | None) -> None:
        if (self._at and self._at.commit) == commit:
            return
        hints = {**self._hints, **self._known}
        self._known, self._readers = {}, defaultdict(set)
        self._at = project = self._project(commit) if commit else None
        for path in project.all_skills if project else ():
            assert project
            hint = _Known(*hints[path]) if path in hints else None
            holds = hint and project.snapshot.holds(hint.reads)
            self._learn(path, hint if hint and holds else _read(project, path))

    def _learn(self, path: str, known: _Known | None) -> None:
        before = self._known.pop(path, None)
        for read in before.reads if before else ():
            self._readers[read].discard(path)
        if known:
            self._known[path] = known
            for read in known.reads:
                self._readers[read].add(path)

    def _advance(self, project: Project) -> CommitStep:
        old_tree = self._at.snapshot.tree if self._at else None
        edits = list(self._projects.history.edits(old_tree, project.snapshot.tree))
        suspects, removed = self._suspects(project, edits), []
        if any(_adds_or_removes_a_skill(edit) for edit in edits):
            removed = sorted(self._known.keys() - set(project.all_skills))
            suspects = suspects.difference(removed) | (set(project.all_skills) - self._known.keys())
        gated_removed = [path for path in removed if not self._known[path].excluded]
        for path in removed:
            self._learn(path, None)
        changed, lost_tasks = [], []
        for path in sorted(suspects):
            before, now = self._known.get(path), _read(project, path)
            if not before or before.digest != now.digest or before.excluded > now.excluded:
                changed.append(path)
            # A new Skill may be one that moved.
            if set(before.tasks).difference(now.tasks) if before else removed:
                lost_tasks.append(path)
            self._learn(path, now)
        other_programs = self._at is not None and edits_programs(self._at, project)
        self._at, commit = project, self._projects.objects.commit(project.commit)
        return CommitStep(
            commit.author,
            commit.time,
            commit.subject,
            changed,
            [path for path in changed if self._known[path].excluded],
            lost_tasks,
            gated_removed,
            config_stamp(project),
            other_programs,
            any(edit.path == ARCHIVE for edit in edits),
        )

    def _suspects(self, project: Project, edits: Sequence[Edit]) -> set[str]:
        """The Skills whose inputs were derived from something that was edited."""
        paths: Iterable[str] = [ROOT, *(edit.path for edit in edits)] if edits else []
        if self._at and CONFIG_PATH in paths and _same_for_skills(self._at, project):
            paths = (path for path in paths if path != CONFIG_PATH)
        found = {skill for path in paths for skill in self._readers.get(path, ())}
        # A path that was absent may exist through a new link above it.
        for edit in edits:
            if any(side and side.mode == SYMLINK for side in (edit.old, edit.new)):
                below = (read for read in self._readers if read.startswith(f"{edit.path}/"))
                found.update(skill for read in below for skill in self._readers[read])
        return found


def _adds_or_removes_a_skill(edit: Edit) -> bool:
    if edit.path.rpartition("/")[2].lower() != "skill.md":
        return False
    return not edit.old or not edit.new or edit.old.mode != edit.new.mode or edit.new.mode == TREE


def _same_for_skills(one: Project, other: Project) -> bool:
    """Whether two configs differ only in parts that no fingerprint covers."""
    try:
        rest = replace(one.config, gate=other.config.gate, loop=other.config.loop)
        return rest == other.config and one.judge_decides == other.judge_decides
    except BadInput:
        return False


def edits_programs(before: Project, after: Project) -> bool:
    try:
        return before.programs != after.programs
    except BadInput:
        return False


def _read(project: Project, path: str) -> _Known:
    try:
        inputs = project.inputs(path)
        digest, tasks = inputs.digest, sorted(deciding_tasks(inputs))
    except BadInput as error:
        digest, tasks = f"{project.snapshot.stamp(path)} {error}", []
    try:
        excluded = project.excludes(path)
    except BadInput:
        excluded = False
    return _Known(digest, excluded, project.reads(path), tasks)
