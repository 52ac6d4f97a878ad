"""The records that a verdict reads, for a remote that is not to have the whole ledger."""

from collections.abc import Callable

from comet_git.evidence.view import LedgerView, Lookup
from comet_git.model.evidence import R
from comet_git.model.records import Record


class NotingLedger(LedgerView):
    """Shows only some of a ledger's records, and notes each one that is looked up."""

    def __init__(self, view: LedgerView, shows: Callable[[Record], bool]) -> None:
        super().__init__(view.repo, view.tip, view.objects)
        self._shows = shows
        self.seen: set[str] = set()
        """The paths of the records that were looked up, and of their signatures."""

    def lookup(self, kind: type[R], key: str) -> Lookup[R]:
        intact, damaged = super().lookup(kind, key)
        shown = [each for each in intact if self._shows(each.record)]
        self.seen.update(path for each in shown for path in self.files_of(each))
        return Lookup(shown, damaged)
