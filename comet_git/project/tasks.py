"""Finding a Skill's tasks, and reading our own format."""

import posixpath
from collections.abc import Mapping
from typing import Any

from comet_git.model.codec import decode
from comet_git.model.config import SkillsConfig
from comet_git.model.errors import BadInput
from comet_git.model.files import ROOT, Files, join, matches, under
from comet_git.model.fingerprint import fingerprint
from comet_git.model.task import Task, TaskSpec
from comet_git.project.skills import EVALS, override_for
from comet_git.project.source import Source

TASK_FILE = "task.yaml"
_UNSEEN_BY_AGENT = ("description", "drafted_by", "profile")


def build_task(
    task_id: str,
    source: str,
    task_format: str,
    document: Mapping[str, Any],
    *,
    manifest: Mapping[str, str],
    workspace: Files,
    tests: Files,
    solution: Files,
    build: Files,
    warnings: tuple[str, ...] = (),
) -> Task:
    """`document` is in the shape of `schemas/task.json`, whatever format it was read from."""
    spec = {key: value for key, value in document.items() if key not in _UNSEEN_BY_AGENT}
    return Task(
        id=task_id,
        source=source,
        format=task_format,
        digest=fingerprint([spec, workspace, tests, build]),
        spec=decode(TaskSpec, document),
        workspace=workspace,
        tests=tests,
        solution=solution,
        build=build,
        manifest=manifest,
        warnings=warnings,
    )


def _read_task(source: Source, folder: str) -> Task | None:
    path = join(folder, TASK_FILE)
    document = source.document(path, "task")
    if document is None:
        return None
    contents = source.contents(folder)
    files = {name: entry for name, (_, entry) in contents.items()}
    workspace = under(files, "workspace")
    build = {}
    if "Dockerfile" in files:
        hidden = ("tests/", "solution/", TASK_FILE)
        build = {name: entry for name, entry in files.items() if not name.startswith(hidden)}
    return build_task(
        posixpath.basename(folder),
        path,
        "comet",
        document,
        manifest={origin: entry.id for origin, entry in contents.values()},
        workspace=workspace,
        tests=under(files, "tests"),
        solution=under(files, "solution"),
        build=build,
    )


def _expand(source: Source, pattern: str) -> list[str]:
    folders = [ROOT]
    for part in pattern.strip("/").split("/"):
        if "*" in part or "?" in part:
            folders = [
                join(folder, name)
                for folder in folders
                for name in source.snapshot.children(source.snapshot.follow(folder))
                if matches(name, [part])
            ]
        else:
            folders = [join(folder, part) for folder in folders]
    return folders


def load_tasks(source: Source, config: SkillsConfig, skill_path: str) -> tuple[Task, ...]:
    evals = join(skill_path, EVALS)
    folders = [join(evals, n) for n in source.snapshot.children(source.snapshot.follow(evals))]
    for pattern in override_for(config, skill_path).tasks:
        folders.extend(_expand(source, pattern))
    tasks: dict[str, Task] = {}
    for task in filter(None, (_read_task(source, folder) for folder in dict.fromkeys(folders))):
        if task.id in tasks:
            both = f"{tasks[task.id].source} and {task.source}"
            raise BadInput("duplicate_task", f"{both} are both called {task.id!r}; rename one")
        tasks[task.id] = task
    return tuple(tasks[name] for name in sorted(tasks))
