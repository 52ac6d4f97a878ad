"""Looking up the records for one Skill's verdict, by key: no verdict scans the ledger."""

from functools import cache

from comet_git.evidence.ledger import Ledger
from comet_git.evidence.statements import folder_for
from comet_git.evidence.trust import examine, examine_stored
from comet_git.model.cell import Inputs
from comet_git.model.evidence import Evidence, Examined
from comet_git.model.grants import Void, Waiver
from comet_git.model.policy import Policy
from comet_git.model.records import Outcome, Run, Trial
from comet_git.model.stamps import timestamp


def gather(ledger: Ledger, policy: Policy, inputs: Inputs, now: str | None = None) -> Evidence:
    cells = [cell.fingerprint for cells in inputs.cells.values() for cell in cells]
    found = {cell: _trials(ledger, policy, cell) for cell in cells}
    voids: list[Examined[Void]] = []
    waivers: list[Examined[Waiver]] = []
    if policy.allow_waivers:
        runs = sorted({each.record.run for trials in found.values() for each in trials})
        voids = [void for run in runs for void in examine(ledger, policy, Void, run)]
        waivers = examine(ledger, policy, Waiver, inputs.digest)
        voided = {void.record.run for void in voids if void.trusted}
        found = {cell: [t for t in found[cell] if t.record.run not in voided] for cell in found}
    folders = tuple(folder_for(Trial.KIND, cell) for cell in cells) if ledger.damaged else ()
    return Evidence(
        trials={cell: [t.record for t in found[cell] if t.trusted] for cell in found},
        runs=cache(lambda: ledger.read(Run, inputs.skill.path)),
        damaged=tuple(
            f"damaged record, never a pass: {path}: {problem}"
            for path, problem in ledger.damaged.items()
            if path.startswith(folders)
        ),
        untrusted={cell: [t for t in found[cell] if not t.trusted] for cell in found},
        voids=voids,
        waivers=waivers,
        now=now or timestamp(),
    )


def _trials(ledger: Ledger, policy: Policy, cell: str) -> list[Examined[Trial]]:
    files = ledger.stored(Trial, cell)
    # Damaging a failure must not be a way to be rid of it.
    files += [s for s in ledger.originals(Trial, cell) if s.record.outcome is Outcome.FAILED]
    return examine_stored(ledger, policy, files)
