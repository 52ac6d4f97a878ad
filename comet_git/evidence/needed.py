"""The records that a verdict reads, for a remote that is not to have the whole ledger."""

from comet_git.evidence.view import LedgerView, Lookup, Stored
from comet_git.model.evidence import R
from comet_git.model.records import Record


class NotingLedger(LedgerView):
    """Notes each record that is looked up."""

    def __init__(self, view: LedgerView) -> None:
        super().__init__(view.repo, view.tip, view.objects)
        self.seen: dict[str, Stored[Record]] = {}

    def lookup(self, kind: type[R], key: str) -> Lookup[R]:
        found = super().lookup(kind, key)
        for each in found.intact:
            self.seen[each.path] = Stored(each.record, each.path, each.blob, each.signatures)
        return found
