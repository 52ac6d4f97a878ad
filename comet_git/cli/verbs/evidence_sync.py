import click

from comet_git.cli.options import finish, json_option
from comet_git.evidence.ledger import Ledger
from comet_git.evidence.losses import loss_notes
from comet_git.evidence.sync import sync
from comet_git.git.remote import require_remote
from comet_git.git.repository import Repository
from comet_git.reports.report import Report


@click.command()
@click.argument("remote_name", metavar="[REMOTE]", required=False)
@click.option("--fetch-only", is_flag=True, help="Receive records, and publish none.")
@json_option
def command(remote_name: str | None, fetch_only: bool, as_json: bool) -> None:
    """Fetch the remote's ledger, unite it with this one, and publish the result."""
    repo = Repository()
    remote, ledger = require_remote(repo, remote_name), Ledger(repo)
    remote.ask_default_branch()
    synced = sync(ledger, remote, publish=not fetch_only)
    moves = {"received": synced.received, "published": synced.published}
    moved = " and ".join(move for move, happened in moves.items() if happened)
    done = f"{moved} records" if moved else "nothing new"
    data = {"ledger": ledger.tip, **synced._asdict(), "removed": sorted(ledger.removed)}
    warnings = [f"warning: {note}" for note in loss_notes(ledger)]
    finish(Report([*warnings, f"Synced with {remote.name}: {done}."], data), as_json)
