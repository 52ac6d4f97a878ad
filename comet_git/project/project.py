"""One commit, seen as a config and Skills with their tasks."""

import contextlib
import posixpath
from collections import Counter
from functools import cached_property

from comet_git.git.objects import Objects
from comet_git.git.repository import Repository
from comet_git.git.snapshot import Reads, Snapshot
from comet_git.model.cell import Inputs, Setup
from comet_git.model.codec import decode
from comet_git.model.commands import comet
from comet_git.model.config import CONFIG_PATH, Config
from comet_git.model.errors import BadInput
from comet_git.model.files import ROOT, covers, is_within, join
from comet_git.project.cache import Cache
from comet_git.project.litter import is_litter, is_local
from comet_git.project.setups import load_setup
from comet_git.project.skills import EVALS, SkillFinder, is_installed, load_skill, override_for
from comet_git.project.source import Source
from comet_git.project.tasks import load_tasks
from comet_git.project.treatments import load_cells


class Projects:
    """Opens the commits of one repository, which share what was read for any of them."""

    def __init__(self, repo: Repository, objects: Objects | None = None) -> None:
        self.repo = repo
        self.objects = objects or repo.objects
        self.cache = Cache(repo.state_dir)
        self.finder = SkillFinder(self.objects)
        self._listed = self.objects is not repo.objects

    def at(self, commit: str, *, judge_decides: bool | None = None) -> "Project":
        """`judge_decides` is the policy's `judged_tasks`; by default, the commit's own."""
        return Project(self, commit, self.objects.commit(commit).tree, judge_decides)

    def skills_in(self, tree: str) -> tuple[str, ...]:
        if not self._listed:
            self._listed = True
            listing = self.repo.git("ls-tree", "-r", "-t", "-z", "--full-tree", tree)
            self.repo.objects.remember_listing(tree, listing)
        return self.finder.find(tree)


class Project:
    def __init__(
        self, projects: Projects, commit: str, tree: str, judge_decides: bool | None = None
    ) -> None:
        self.projects = projects
        self.commit = commit
        self.snapshot = Snapshot(projects.objects, tree)
        self.source = Source(self.snapshot, projects.cache)
        self._judge_decides = judge_decides
        self._inputs: dict[str, Inputs | BadInput] = {}
        self._reads: dict[str, Reads] = {}

    @property
    def has_config(self) -> bool:
        return self.snapshot.peek(CONFIG_PATH) is not None

    @cached_property
    def config(self) -> Config:
        return decode(Config, self.source.document(CONFIG_PATH, "config") or {})

    @property
    def judge_decides(self) -> bool:
        return self.config.gate.judged_tasks if self._judge_decides is None else self._judge_decides

    @cached_property
    def all_skills(self) -> tuple[str, ...]:
        """The path of every Skill, excluded or not."""
        return tuple(sorted(self.projects.skills_in(self.snapshot.tree)))

    def excludes(self, path: str) -> bool:
        return covers(path, self.config.skills.exclude)

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(posixpath.basename(path) for path in self.all_skills)

    def handle(self, path: str) -> str:
        """The shortest argument that names a Skill in a command."""
        name = posixpath.basename(path)
        handle = name if self._name_counts[name] == 1 else path
        return f"./{path}" if handle.startswith("-") else handle

    def find(self, typed: str) -> str:
        """The path of the Skill that the user means by a path or a unique folder name."""
        given = posixpath.normpath(typed.removesuffix("SKILL.md") or ROOT)
        for path in (posixpath.normpath(self.projects.repo.prefix + given), given):
            if path in self.all_skills:
                return path
        named = [path for path in self.all_skills if posixpath.basename(path) == given]
        if len(named) == 1:
            return named[0]
        if named:
            message = f"{typed!r} could be {' or '.join(named)}; give the path"
            raise BadInput("ambiguous_skill", message, comet("status"))
        import difflib

        close = difflib.get_close_matches(given, [*self.all_skills, *self._name_counts], n=1)
        hint = f"; did you mean {close[0]!r}?" if close else "; is its SKILL.md committed?"
        raise BadInput("unknown_skill", f"no Skill {typed!r} at this commit{hint}", comet("status"))

    def setup(self, source: Source | None = None) -> Setup:
        return load_setup(source or self.source, self.config, judge_decides=self.judge_decides)

    def inputs(self, path: str) -> Inputs:
        """Raises `BadInput` if the config, the Skill or one of its tasks cannot be read."""
        if path not in self._inputs:
            source = Source(self.snapshot.traced(), self.projects.cache)
            try:
                self._inputs[path] = self._load(source, path)
            except BadInput as error:
                self._inputs[path] = error
            self._reads[path] = source.snapshot.reads
        found = self._inputs[path]
        if isinstance(found, BadInput):
            raise found
        return found

    def reads(self, path: str) -> Reads:
        """All that a Skill's inputs were derived from, even where they could not be read."""
        try:
            self.inputs(path)
        except BadInput:
            return self._reads[path]
        return self._reads[path]

    def is_input(self, skill_path: str, repo_path: str) -> bool:
        """Whether a file at `repo_path`, committed or not, would be an input of the Skill."""
        if repo_path == CONFIG_PATH:
            return True
        with contextlib.suppress(BadInput):
            if repo_path in self.inputs(skill_path).manifest:
                return True
        if is_litter(repo_path) or is_local(repo_path):
            return False
        config = self.config.skills
        override = override_for(config, skill_path)
        evals = join(skill_path, EVALS)
        if is_within(repo_path, evals):
            return not is_within(repo_path, join(evals, "results"))
        return covers(repo_path, override.tasks) or any(
            is_within(repo_path, folder)
            and is_installed(posixpath.relpath(repo_path, folder), config)
            for folder in (skill_path, *override.needs)
        )

    def _load(self, source: Source, path: str) -> Inputs:
        source.snapshot.entry(path)
        source.file(CONFIG_PATH)
        config = self.config
        skill = load_skill(source, config.skills, path)
        tasks = load_tasks(source, config.skills, path)
        setup = self.setup(source)
        manifest = dict(skill.manifest)
        for task in tasks:
            manifest.update(task.manifest)
        if setup.agent:
            manifest.update((name, entry.id) for name, entry in setup.agent.files.items())
        return Inputs(
            commit=self.commit,
            skill=skill,
            tasks=tasks,
            setup=setup,
            cells=load_cells(source, config.skills, skill, tasks, setup),
            manifest=manifest,
            handle=self.handle(path),
            profile=override_for(config.skills, path).profile or config.eval.profile,
        )
