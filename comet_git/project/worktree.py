"""The work tree as a project, for previews; and the inputs that are not committed yet."""

import shlex
from collections.abc import Sequence

from comet_git.git.worktree import uncommitted, worktree_tree
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput
from comet_git.model.wording import some
from comet_git.project.project import Project, Projects

NO_COMMIT = "0" * 40


def worktree_project(projects: Projects, judge_decides: bool | None = None) -> Project:
    head = projects.repo.commit_at("HEAD") or NO_COMMIT
    return Project(projects, head, worktree_tree(projects.repo), judge_decides)


def uncommitted_inputs(project: Project, skills: Sequence[str]) -> tuple[list[str], list[str]]:
    """The edited or new inputs of these Skills, and the ignored ones."""
    repo = project.projects.repo
    if repo.bare:
        return [], []
    watched = {CONFIG_PATH, *(path for skill in skills for path in project.reads(skill))}

    def is_input(path: str) -> bool:
        return path == CONFIG_PATH or any(project.is_input(skill, path) for skill in skills)

    edited, ignored = uncommitted(repo, sorted(watched))
    return list(filter(is_input, edited)), list(filter(is_input, ignored))


def commit_command(project: Project, paths: Sequence[str], message: str) -> str:
    """Commits just these files, from any folder, whatever else is staged."""
    prefix = ":/" if project.projects.repo.prefix else ""
    names = shlex.join(prefix + path for path in paths)
    return f"git add -f -- {names} && git commit -m {shlex.quote(message)} -- {names}"


def require_committed(project: Project, skills: Sequence[str]) -> None:
    edited, ignored = uncommitted_inputs(project, skills)
    preview = "Only commits are judged; --worktree previews without recording"
    if edited:
        raise BadInput(
            "uncommitted_inputs",
            f"not committed: {some(edited)}. {preview}",
            commit_command(project, edited, "Update Skills and tasks"),
        )
    if ignored:
        raise BadInput(
            "ignored_inputs",
            f"Git ignores {some(ignored)}, so no trial would see it. Commit it, or list it "
            f"under skills.ignore in {CONFIG_PATH}",
            commit_command(project, ignored, "Add ignored Skill files"),
        )
