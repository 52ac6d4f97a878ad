"""Whether an adopted Skill is unedited, where the config has since changed its digest."""

from collections.abc import Collection, Iterator
from functools import lru_cache

from comet_git.git.repository import Repository
from comet_git.model.config import CONFIG_PATH, SkillsConfig
from comet_git.model.errors import BadInput, CannotCheck
from comet_git.project.project import Project
from comet_git.project.skills import load_skill
from comet_git.project.source import Source


def is_unedited(project: Project, path: str, source: str, adopted: Collection[str]) -> bool:
    """Return whether the Skill is the same as at a commit where it had an adopted digest.

    Both are read with `project`'s config, so new `needs` or `ignore` lists are no edit, while
    an edit of a needed file is one. Only the history of `source`, the policy's commit, is trusted.
    """
    projects, config = project.projects, project.skills_config

    def digest(commit: str, settings: SkillsConfig | None) -> str | None:
        then = projects.at(commit)
        try:
            # A source of its own: what a project has read holds for its own config alone.
            files = Source(then.snapshot, projects.cache)
            return load_skill(files, settings or then.config.skills, path).digest
        except BadInput:
            return None

    today = load_skill(project.source, config, path).digest
    try:
        for commit, is_edit in _around_config_edits(projects.repo, source):
            if digest(commit, config) != today:
                return False
            # `init --adopt` and the edits that it suggests may have been one commit.
            if digest(commit, None) in adopted or (
                is_edit and digest(commit, SkillsConfig()) in adopted
            ):
                return True
    except CannotCheck:  # The history is not here.
        return False
    return False


def _around_config_edits(repo: Repository, tip: str) -> Iterator[tuple[str, bool]]:
    """Yield the tip, then each commit that edited the config and its parent. Newest first."""
    if not repo.has_commit(tip):
        return
    yield tip, False
    for edit in _config_edits(repo, tip):
        yield edit, True
        if parent := repo.first_parent(edit):
            yield parent, False


@lru_cache(maxsize=8)
def _config_edits(repo: Repository, tip: str) -> list[str]:
    return repo.commits_editing(tip, [CONFIG_PATH], "--first-parent")
