"""One commit, seen as a config and Skills with their tasks."""

import contextlib
import os
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from comet_git.git.objects import Objects
from comet_git.git.repository import Repository
from comet_git.git.snapshot import Reads, Snapshot
from comet_git.model.cell import Inputs, Program, Setup
from comet_git.model.codec import decode
from comet_git.model.commands import comet
from comet_git.model.config import CONFIG_PATH, Config
from comet_git.model.errors import BadInput
from comet_git.model.files import ROOT, covers
from comet_git.project.cache import Cache
from comet_git.project.generated_files import is_litter, is_local
from comet_git.project.input_paths import would_be_input
from comet_git.project.lfs import refuse_pointers
from comet_git.project.setups import load_program, load_setup
from comet_git.project.skills import (
    SkillFinder,
    have_same_skills,
    load_skill,
    override_for,
    skill_name,
)
from comet_git.project.source import Source
from comet_git.project.tasks import load_tasks
from comet_git.project.treatments import load_cells

_LAST_SKILLS = "skills"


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

    def skills_in(self, tree: str) -> Sequence[str]:
        if self.objects is not self.repo.objects:
            return self.finder.find(tree)
        last = self.cache.get(_LAST_SKILLS)
        if last and have_same_skills(self.objects, last["tree"], tree):
            paths: Sequence[str] = last["paths"]
        else:
            self.read_ahead(tree)
            paths = self.finder.find(tree)
        if not last or last["tree"] != tree:
            self.cache.put(_LAST_SKILLS, {"tree": tree, "paths": paths})
        return paths

    def read_ahead(self, tree: str) -> None:
        """Before a look at every folder. Other trees share most of them, so once is enough."""
        if not self._listed:
            self._listed = True
            listing = self.repo.git("ls-tree", "-r", "-t", "-z", "--full-tree", tree)
            self.repo.objects.remember_listing(tree, listing)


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
        config = decode(Config, self.source.document(CONFIG_PATH, "config") or {})
        overrides = {posixpath.normpath(key): each for key, each in config.skills.overrides.items()}
        return replace(config, skills=replace(config.skills, overrides=overrides))

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """About the config, where it is valid and still cannot mean what it says."""
        unknown = set(self.config.skills.overrides).difference(self.all_skills)
        return tuple(
            f"{CONFIG_PATH}: the override {key!r} names no Skill, so it has no effect"
            + self._hint(key)
            for key in sorted(unknown)
        )

    def _hint(self, given: str) -> str:
        import difflib

        by_name = {posixpath.basename(path): path for path in self.all_skills}
        known = {**by_name, **{path: path for path in self.all_skills}}
        close = difflib.get_close_matches(given, known, n=1)
        return f"; did you mean {known[close[0]]!r}?" if close else ""

    @property
    def judge_decides(self) -> bool:
        return self.config.gate.judged_tasks if self._judge_decides is None else self._judge_decides

    @cached_property
    def all_skills(self) -> tuple[str, ...]:
        """The path of every Skill, excluded or not."""
        return tuple(sorted(self.projects.skills_in(self.snapshot.tree)))

    def excludes(self, path: str) -> bool:
        return covers(path, self.config.skills.exclude)

    def gates(self, path: str) -> bool:
        return not self.excludes(path) and path in self.all_skills

    @cached_property
    def gated_skills(self) -> tuple[str, ...]:
        """By this commit's own config. `Gate.gated` also heeds the default branch's."""
        return tuple(path for path in self.all_skills if not self.excludes(path))

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(posixpath.basename(path) for path in self.all_skills)

    def handle(self, path: str) -> str:
        """The shortest argument that names a Skill in a command."""
        name = posixpath.basename(path)
        # A path wins over a name in `find`, and a link of that name may lead to another Skill.
        is_unique = self._name_counts[name] == 1 and self.snapshot.peek(name) is None
        handle = name if is_unique else path
        return f"./{path}" if handle.startswith("-") else handle

    def find(self, typed: str) -> str:
        """The path of the Skill that the user means by a path or a unique folder name."""
        given = posixpath.normpath(re.sub(r"(?i)(^|/)skill\.md$", "", typed) or ROOT)
        repo = self.projects.repo
        if posixpath.isabs(given):
            given = os.path.relpath(os.path.realpath(given), repo.root / repo.prefix)
        for path in (repo.prefix + given, given):
            with contextlib.suppress(BadInput):
                if (real := self.snapshot.follow(path)) in self.all_skills:
                    return real
        named = [path for path in self.all_skills if skill_name(self.source, path) == given]
        if len(named) == 1:
            return named[0]
        if named:
            message = f"{typed!r} could be {' or '.join(named)}; give the path"
            raise BadInput("ambiguous_skill", message, comet("status"))
        hint = self._hint(given) or "; is its SKILL.md committed?"
        if submodule := self.source.submodule_at(given):
            hint = f": {submodule} is a submodule, whose Skills are gated in its own repository"
        raise BadInput("unknown_skill", f"no Skill {typed!r} at this commit{hint}", comet("status"))

    def setup(self, source: Source | None = None) -> Setup:
        return load_setup(source or self.source, self.config, judge_decides=self.judge_decides)

    @cached_property
    def programs(self) -> dict[str, Program | None]:
        """Every agent whose word becomes evidence, by its key in the config."""
        config = self.config
        agents = {
            "agent": config.agent,
            "simulator": config.simulator,
            "judge": config.judge,
            "loop.verifier": config.loop.verifier,
        }
        return {key: load_program(self.source, agent) for key, agent in agents.items()}

    def inputs(self, path: str) -> Inputs:
        """Raises `BadInput` if the config, the Skill or one of its tasks cannot be read."""
        if path not in self._inputs:
            source = self.source.traced()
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
        if repo_path == CONFIG_PATH or repo_path in self._setup_paths:
            return True
        with contextlib.suppress(BadInput):
            if repo_path in self.inputs(skill_path).manifest:
                return True
        if is_litter(repo_path) or is_local(repo_path):
            return False
        return would_be_input(self.source, self.config.skills, skill_path, repo_path)

    @cached_property
    def _setup_paths(self) -> set[str]:
        config = self.config
        programs = filter(None, (config.agent, config.simulator, config.judge))
        named = [config.eval.persona, *(word for each in programs for word in each.command)]
        return {posixpath.normpath(path) for path in named if path}

    def _load(self, source: Source, path: str) -> Inputs:
        source.snapshot.entry(path)
        source.file(CONFIG_PATH)
        config = self.config
        skill = load_skill(source, config.skills, path)
        tasks, warnings = load_tasks(source, config.skills, skill)
        setup = self.setup(source)
        cells, manifest = load_cells(source, config.skills, skill, tasks, setup)
        manifest.update(skill.manifest)
        for task in tasks:
            manifest.update(task.manifest)
        if setup.agent:
            manifest.update((name, entry.id) for name, entry in setup.agent.files.items())
        refuse_pointers(source, manifest)
        return Inputs(
            commit=self.commit,
            skill=replace(skill, warnings=skill.warnings + warnings),
            tasks=tasks,
            setup=setup,
            cells=cells,
            manifest=manifest,
            handle=self.handle(path),
            profile=override_for(config.skills, path).profile or config.eval.profile,
        )
