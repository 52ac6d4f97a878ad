import click

from comet_git.cli.options import finish, json_option
from comet_git.evidence.losses import loss_notes
from comet_git.evidence.view import LEDGER_REF
from comet_git.gate.remotes import current_source, sync_ledger
from comet_git.git.remote import require_remote
from comet_git.git.repository import Repository
from comet_git.project.project import Projects
from comet_git.reports.report import Report


@click.command()
@click.argument("remote_name", metavar="[REMOTE]", required=False)
@click.option("--fetch-only", is_flag=True, help="Receive records, and publish none.")
@json_option
def command(remote_name: str | None, fetch_only: bool, as_json: bool) -> None:
    """Fetch the remote's ledger, unite it with this one, and publish the result."""
    repo = Repository()
    remote = require_remote(repo, remote_name)
    synced = sync_ledger(remote, current_source(Projects(repo), remote), publish=not fetch_only)
    moves = {"received": synced.received, "published": synced.published}
    moved = " and ".join(move for move, happened in moves.items() if happened)
    done = f"{moved} records" if moved else "nothing new"
    data = {"ledger": repo.commit_at(LEDGER_REF), **synced._asdict()}
    warnings = [f"warning: {note}" for note in loss_notes(synced.removed)]
    finish(Report([*warnings, f"Synced with {remote.name}: {done}."], data), as_json)
