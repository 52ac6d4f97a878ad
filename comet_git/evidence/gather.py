"""Looking up the records for one Skill's verdict, by key: no verdict scans the ledger."""

from functools import cache

from comet_git.evidence.ledger import Ledger
from comet_git.evidence.statements import folder_for
from comet_git.model.cell import Inputs
from comet_git.model.evidence import Evidence
from comet_git.model.records import Run, Trial


def gather(ledger: Ledger, inputs: Inputs) -> Evidence:
    cells = [cell.fingerprint for cells in inputs.cells.values() for cell in cells]
    trials = {cell: ledger.read(Trial, cell) for cell in cells}
    folders = tuple(folder_for(Trial.KIND, cell) for cell in cells) if ledger.damaged else ()
    damaged = tuple(
        f"damaged record, not counted: {path}: {problem}"
        for path, problem in ledger.damaged.items()
        if path.startswith(folders)
    )
    return Evidence(trials, cache(lambda: ledger.read(Run, inputs.skill.path)), damaged)
