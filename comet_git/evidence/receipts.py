"""Where receipts are kept.

A server cannot move its ledger during a push that moves it too. It then holds the receipts back
in a ref of their own, whose name is the server's id, until the next push.
"""

from collections.abc import Collection, Iterator, Mapping

from comet_git.evidence.commits import draft_commit, placing, writing
from comet_git.evidence.history import differences
from comet_git.evidence.ledger import Ledger
from comet_git.evidence.names import RECEIPT_REFS
from comet_git.evidence.view import LedgerView
from comet_git.git.remote import Remote
from comet_git.git.repository import Repository
from comet_git.model.fingerprint import sha256
from comet_git.model.receipts import Receipt
from comet_git.model.stamps import new_id

_SERVER_ID = "comet.serverid"
_MESSAGE = "Record receipt"


def server_id(repo: Repository) -> str:
    """Return the `place` of the receipts that this repository's pre-receive hook writes."""
    # Asked anew, since another push may have made it after this process read the config.
    if known := repo.attempt("config", "--local", _SERVER_ID).stdout.strip():
        return known
    made = new_id()[:16]
    repo.git("config", "--local", _SERVER_ID, made)
    return made


def place_of(remote: Remote) -> str:
    """Return the `place` for what a clone records of a remote. Hosts have aliases; paths do not."""
    return sha256(remote.location[1].lower().encode(errors="replace"))[:16]


def held_back(repo: Repository, prefix: str = RECEIPT_REFS) -> dict[str, str]:
    """Return each ref of held-back receipts, with its commit."""
    listing = repo.git("for-each-ref", "--format=%(refname) %(objectname)", prefix)
    pairs = (line.split(" ") for line in listing.splitlines())
    return {ref: commit for ref, commit in pairs if repo.has_commit(commit)}


def server_of(ref: str) -> str:
    return ref.split("/")[-2]


def store_receipts(
    repo: Repository, name: str, files: Mapping[str, bytes], pushed: Collection[str]
) -> None:
    """Add receipts to the server's ledger `name`, or hold them back. Leave `pushed` refs alone."""
    prefix = f"{RECEIPT_REFS}{server_id(repo)}/"
    held, view = held_back(repo, prefix), LedgerView(repo, repo.commit_at(name))
    waiting = {path: blob for path, blob in _files_of(repo, held.values()) if not view.entry(path)}
    changes = placing(waiting) + writing(files)
    if name not in pushed:
        if changes:
            Ledger(repo, name).move(lambda tip: draft_commit(repo, _MESSAGE, [tip], changes))
        if not waiting and held.keys() - pushed:
            return
        changes = b""
    commands = [f"create {prefix}{new_id()[:16]} {draft_commit(repo, _MESSAGE, [], changes)}"]
    commands += (f"delete {ref}" for ref in held if ref not in pushed)
    repo.git("update-ref", "--stdin", stdin="".join(f"{line}\n" for line in commands).encode())


def _files_of(repo: Repository, commits: Collection[str]) -> Iterator[tuple[str, str]]:
    for commit in commits:
        for path, _, blob in differences(repo, None, commit):
            if blob and path.startswith(f"{Receipt.KIND}/"):
                yield path, blob
