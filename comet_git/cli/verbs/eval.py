import re
import sys
from typing import Any

import click

from comet_git.cli.options import as_typed, finish, json_option, offline_option, skills_argument
from comet_git.evaluation.commit_analysis import analyse_commit
from comet_git.evaluation.evaluate import evaluate
from comet_git.evaluation.forecast import shortfalls
from comet_git.evaluation.plan import estimate, make_plan
from comet_git.evaluation.request import Request, Shard
from comet_git.evaluation.target import open_target
from comet_git.export.after_eval import EvalExports
from comet_git.git.repository import Repository
from comet_git.model.errors import Rejected
from comet_git.model.skill import CONTROL
from comet_git.reports.evaluation import estimate_line, eval_report, plan_heading, plan_report
from comet_git.reports.progress import showing_progress
from comet_git.reports.report import say

LARGE_RUN = 36
"""Past this many trials, `eval` shows its estimate first."""
_COUNT = click.IntRange(1, 1000)


def _shard(ctx: click.Context, param: click.Parameter, typed: str | None) -> Shard | None:
    if typed is None:
        return None
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", typed)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise click.BadParameter("expected I/N with I from 1 to N, such as 2/4")
    return Shard(int(found[1]), int(found[2]))


@click.command()
@skills_argument
@click.option("--plan", "only_plan", is_flag=True, help="Say what would run, and run nothing.")
@click.option("--for-push", is_flag=True, help="Run just what a push of HEAD lacks.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before a large run.")
@click.option("--trials", type=_COUNT, metavar="N", help="Top each cell up to N valid trials.")
@click.option("--jobs", "-j", type=_COUNT, metavar="N", help="Run N trials at once.")
@click.option("--worktree", is_flag=True, help="Preview the files as they are; record nothing.")
@click.option("--task", "tasks", multiple=True, metavar="NAME", help="Only this task.")
@click.option(
    "--treatment", "treatments", multiple=True, metavar="NAME", help="Only this treatment."
)
@click.option("--no-control", is_flag=True, help="Skip the trials without the Skill.")
@click.option("--fail-fast", is_flag=True, help="Stop once the gate cannot be met.")
@click.option("--max-trials", type=click.IntRange(1), metavar="N", help="Start at most N trials.")
@click.option(
    "--max-cost",
    type=click.FloatRange(0, min_open=True),
    metavar="USD",
    help="Start no trial once this much is spent.",
)
@click.option("--baseline", metavar="REV", help="Also run REV's Skill on today's tasks.")
@click.option(
    "--rev",
    "revision",
    metavar="REV",
    help="Evaluate this commit, with the default branch's agent, variables and sandbox.",
)
@click.option("--trust-setup", is_flag=True, help="With --rev: use that commit's own instead.")
@click.option("--shard", callback=_shard, metavar="I/N", help="Run the I-th of N shards.")
@click.option("--scheduler", metavar="ADDRESS", help="Run trials on a dask.distributed cluster.")
@click.option(
    "--export",
    "targets",
    multiple=True,
    type=click.Choice(["langsmith", "otlp"]),
    help="Trace the trials, and export them afterwards.",
)
@offline_option
@json_option
def command(
    only_plan: bool, yes: bool, as_json: bool, targets: tuple[str, ...], **options: Any
) -> None:
    """Run the trials that Skills still lack, with and without the Skill."""
    request = Request(**options, typed=tuple(sys.argv[2:]))
    if request.worktree and request.revision:
        raise click.UsageError("--worktree and --rev cannot be used together")
    if request.worktree and targets:
        raise click.UsageError("--worktree records nothing, so there is nothing to --export")
    if request.no_control and CONTROL in request.treatments:
        raise click.UsageError("--no-control and --treatment control cannot be used together")
    target = open_target(Repository(), request)
    exports = EvalExports(target, targets)
    plan = make_plan(target, request)
    again = as_typed(without="--plan")
    for note in (*target.warnings(), *exports.warnings(), *shortfalls(target, request, plan)):
        say(f"note: {note}", sys.stderr)
    if only_plan:
        guess = estimate(target, plan)
        finish(plan_report(request, plan, guess, target.judgement(), again), as_json)
    say(plan_heading(plan), sys.stderr)
    if min(plan.due, request.max_trials or plan.due) > LARGE_RUN:
        say(estimate_line(plan, estimate(target, plan)), sys.stderr)
        is_terminal = sys.stdin.isatty() and sys.stderr.isatty()
        if is_terminal and not yes and not click.confirm("Run them?", err=True):
            raise Rejected("declined", "nothing was run", f"{again} --yes")
    with showing_progress(plan.due) as progress:
        totals = evaluate(target, request, plan, progress, exports.context)
    found = analyse_commit(
        target.gate,
        target.judgement(),
        wanted=plan.wanted,
        eval_options=target.eval_options,
    )
    report = eval_report(request, plan, totals, found, again, shared=bool(target.repo.remotes))
    finish(exports.added_to(report, found, again), as_json)
