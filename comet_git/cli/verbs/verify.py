import json
import sys
from pathlib import Path

import click

from comet_git.change import left_out_notes, open_here, open_repository, verify_change
from comet_git.cli.options import finish, json_option, offline_option
from comet_git.cli.verbs.change import INPUT_FILE, name_argument
from comet_git.gate import open_context
from comet_git.git.store import trim_logs_and_caches
from comet_git.output.report import emit, say, tell
from comet_git.verify import CheckOptions, verify_head, verify_revisions, verify_worktree


@click.command()
@name_argument
@click.option("--request", is_flag=True, help="Print the request, for a Verifier of your own.")
@click.option("--response", type=INPUT_FILE, help="Take that Verifier's reply.")
@click.option(
    "--rev",
    "revisions",
    metavar="REV",
    multiple=True,
    help="Check this commit, or each one of A..B. Repeatable.",
)
@click.option(
    "--check", "only", metavar="ID", multiple=True, help="Run only this check. Repeatable."
)
@click.option("-v", "--verbose", is_flag=True, help="Print the checks' output as it comes.")
@click.option("--worktree", is_flag=True, help="Check the files as they are, uncommitted ones too.")
@click.option("--fresh", is_flag=True, help="Reuse no result, setup or cache.")
@offline_option
@json_option
def command(
    name: str | None,
    request: bool,
    response: Path | None,
    revisions: tuple[str, ...],
    only: tuple[str, ...],
    verbose: bool,
    worktree: bool,
    fresh: bool,
    offline: bool,
    as_json: bool,
) -> None:
    """Run the checks and, for a change, the Verifier; then say whether HEAD may be pushed.

    NAME is the branch's open change by default, and may be an archived one.
    """
    if request and response:
        raise click.UsageError("give --request or --response, not both")
    if sum((bool(name or request or response), bool(revisions), worktree)) > 1:
        raise click.UsageError("--rev and --worktree go with neither each other nor a change")
    if only and (name or request or response):
        raise click.UsageError("--check does not go with a change, which needs all the checks")
    options = CheckOptions(fresh, only, verbose, tell if as_json else say)
    repo = open_repository()
    trim_logs_and_caches(repo.state_dir)
    if worktree:
        finish(verify_worktree(open_context(repo, fetch=False), options), as_json)
    if revisions:
        finish(verify_revisions(open_context(repo, fetch=not offline), revisions, options), as_json)
    # Say this before any check runs, so that nobody waits for the wrong answer.
    said = left_out_notes(repo)
    for note in said:
        say(f"note: {note}", sys.stderr if as_json or request or response else None)
    context = open_context(repo, fetch=not offline)
    if only or not (name or request or response or open_here(repo)):
        finish(verify_head(context, said, options), as_json)
    options = CheckOptions(fresh, verbose=verbose)
    report = verify_change(context, name, said, request=request, response=response, options=options)
    if as_json or "request" not in report.data:
        finish(report, as_json)
    # Standard output holds the request alone, so that it can be piped.
    print(json.dumps(report.data["request"], indent=2), flush=True)
    emit(report, stream=sys.stderr)
