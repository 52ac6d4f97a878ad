"""Our own format: `evals/<task>/task.yaml`."""

import posixpath

from comet_git.model.files import join
from comet_git.model.task import Task
from comet_git.project.formats.common import Owner, build_task
from comet_git.project.source import Folder, Source

TASK_FILE = "task.yaml"


def is_task(folder: Folder) -> bool:
    return TASK_FILE in folder.files


def read_task(source: Source, folder: Folder, owner: Owner) -> Task:
    path = join(folder.path, TASK_FILE)
    context = folder.only(lambda name: not name.startswith(("tests/", "solution/", TASK_FILE)))
    return build_task(
        posixpath.basename(folder.path),
        path,
        "comet",
        source.document(path, "task"),
        manifest=folder.manifest,
        workspace=folder.sub("workspace").files,
        tests=folder.sub("tests").files,
        solution=folder.sub("solution").files,
        build=context.files if "Dockerfile" in folder.files else None,
    )
