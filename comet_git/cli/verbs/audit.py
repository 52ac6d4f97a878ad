import posixpath

import click

from comet_git.cli.options import complete_skill, finish, json_option, offline_option
from comet_git.cli.releasing import open_rules
from comet_git.git.repository import Repository
from comet_git.model.audit import Standing
from comet_git.model.verdict import Status
from comet_git.release.audit import audit
from comet_git.release.selection import Selection, moment
from comet_git.reports.audit import audit_lines, audit_report

_STATUSES = [str(each) for each in (*Status, *Standing)]


@click.command()
@click.argument("revisions", metavar="[RANGE]", default="HEAD")
@click.option(
    "--skill",
    "skills",
    metavar="SKILL",
    multiple=True,
    shell_complete=complete_skill,
    help="Only this Skill.",
)
@click.option(
    "--status",
    "statuses",
    metavar="STATUS",
    multiple=True,
    type=click.Choice(_STATUSES),
    help=f"Only this status or standing: {', '.join(_STATUSES)}.",
)
@click.option("--since", metavar="DATE", help="Only commits from this day or time on (UTC).")
@click.option("--until", metavar="DATE", help="Only commits up to this day or time (UTC).")
@click.option("--tag", "tags", metavar="GLOB", multiple=True, help="Only commits with such a tag.")
@offline_option
@json_option
def command(
    revisions: str,
    skills: tuple[str, ...],
    statuses: tuple[str, ...],
    since: str | None,
    until: str | None,
    tags: tuple[str, ...],
    offline: bool,
    as_json: bool,
) -> None:
    """Show the evidence commit by commit; exit 1 if a release or a push got past the gate.

    RANGE is REV or OLD..NEW, along first parents. --skill, --status and --tag can be repeated.
    """
    period = moment(since, end_of_day=False), moment(until, end_of_day=True)
    selection = Selection(
        revisions, tuple(map(posixpath.normpath, skills)), statuses, *period, tags
    )
    repo = Repository()
    found = audit(repo, open_rules(repo, fetch=not offline), selection)
    finish(audit_report(found, [] if as_json else audit_lines(found), as_json=as_json), as_json)
