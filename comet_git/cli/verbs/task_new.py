import posixpath

import click

from comet_git.cli.options import finish, json_option, skill_argument
from comet_git.evaluation.task_check import check_tasks
from comet_git.git.repository import Repository
from comet_git.project.project import Projects
from comet_git.project.worktree import worktree_project
from comet_git.reports.task_check import task_check_report
from comet_git.reports.task_new import drafts_report, scaffold_report
from comet_git.setup.drafting import draft_tasks
from comet_git.setup.new_task import scaffold


@click.command()
@skill_argument
@click.argument("name", required=False)
@click.option("--from-skill", is_flag=True, help="Have the configured agent draft tasks.")
@click.option(
    "--count", type=click.IntRange(1, 10), help="Tasks to draft. Default: 3, or 1 with NAME."
)
@json_option
def command(
    skill: str, name: str | None, from_skill: bool, count: int | None, as_json: bool
) -> None:
    """Start a task in the Skill's evals/ folder. Nothing is committed.

    NAME names its folder, and the task in reports. Default: typical-request, or the agent's choice.
    """
    if count and not from_skill:
        raise click.UsageError("--count goes only with --from-skill")
    projects = Projects(Repository())
    project = worktree_project(projects)
    path = project.find(skill)
    if not from_skill:
        written = scaffold(project, path, name)
        finish(scaffold_report(worktree_project(projects), path, written), as_json)
    drafts = draft_tasks(project, path, name, count or (1 if name else 3))
    project, names = worktree_project(projects), list(map(posixpath.basename, drafts.folders))
    reports = check_tasks(project, [path], names)
    checked = task_check_report(project, [path], reports, names) if reports else None
    finish(drafts_report(project, path, drafts, checked), as_json)
