"""What the ledger is called on a remote: its own ref, or a branch that the host can protect."""

import re

from comet_git.evidence.view import LEDGER_REF
from comet_git.git.objects import Objects
from comet_git.git.remote import HEADS
from comet_git.model.files import TREE
from comet_git.model.policy import Policy

RECEIPT_REFS = "refs/comet/receipts/"
"""The prefix of a server's refs, which name its id and hold receipts not yet in its ledger."""
WHOLE = "refs/whole"
"""A tracking ref for each remote: the newest ledger seen there that had lost no record."""
_LAYOUT = (".*", "[0-9a-f]", "[0-9a-f]", r"[0-9a-f]{14}\.[0-9a-f]{32}\.json")


def ledger_name(policy: Policy, default_branch: str | None) -> str:
    branch = policy.ledger_branch and HEADS + policy.ledger_branch
    return branch if branch and branch != default_branch else LEDGER_REF


def is_ledger(objects: Objects, commit: str) -> bool:
    """Return whether a commit has a ledger's layout.

    A branch of ordinary work has not, and a union would replace its files with records.
    """

    def holds(tree: str, patterns: tuple[str, ...]) -> bool:
        return any(
            re.fullmatch(patterns[0], name)
            and (not patterns[1:] or (entry.mode == TREE and holds(entry.id, patterns[1:])))
            for name, entry in objects.tree(tree).items()
        )

    top = objects.commit(commit).tree
    return all(entry.mode != TREE for entry in objects.tree(top).values()) or holds(top, _LAYOUT)
