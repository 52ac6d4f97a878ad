"""One of the project's checks on a commit, and the records that count for it."""

from functools import cached_property

from msgspec import Struct

from comet_git.evidence.trust import examine_results
from comet_git.gate.gate import Gate
from comet_git.git.snapshot import changed_paths
from comet_git.model.change import is_loop_path
from comet_git.model.change_records import CheckRecord, check_key
from comet_git.model.check import Check
from comet_git.model.config import LoopConfig
from comet_git.model.records import FIRST_GRADING
from comet_git.model.verdict import BORROWED
from comet_git.policy.project_checks import (
    Records,
    under_confinement,
    without_first_passes,
)
from comet_git.project.check_inputs import CheckInputs, definition_of, input_patterns


class ProjectCheck(Struct, frozen=True, dict=True):
    """One check, on one commit's files."""

    loop: LoopConfig
    check: Check
    files: CheckInputs
    borrowed: str | None = None
    """For a check that the commit's own config lacks, the default branch's commit that has it."""

    @cached_property
    def definition(self) -> str:
        return definition_of(self.loop, self.check)

    @cached_property
    def inputs(self) -> str:
        return self.files.digest(input_patterns(self.loop, self.check))

    @property
    def name(self) -> str:
        name = self.check.id
        if name is None:
            from comet_git.checks.names import check_name  # It imports a library.

            name = check_name(self.check)
        return name + BORROWED if self.borrowed else name

    @property
    def is_narrow(self) -> bool:
        """Return whether its `inputs` leave some paths out."""
        return bool(input_patterns(self.loop, self.check))

    @cached_property
    def needs_strict_run(self) -> bool:
        """Return whether a pass under the lax shell of `FIRST_GRADING` may have been false."""
        from comet_git.model.scripts import depends_on_strictness  # Slow for a hook to import.

        scripts = (self.check.run, self.loop.setup.run if self.loop.setup else None)
        return any(script and depends_on_strictness(script) for script in scripts)

    def records(self, gate: Gate, *, any_history: bool = False) -> Records:
        """Return the records on these files that count.

        A run that read the history counts only for the same `last_work`, unless `any_history`.
        """
        found = self.all_records(gate)
        if not any_history and any(assessed.record.history for assessed in found):
            holding = (None, last_work(gate))
            found = [assessed for assessed in found if assessed.record.history in holding]
        if gate.rules.options.grading == FIRST_GRADING:
            return found
        if self.needs_strict_run:
            return without_first_passes(found)
        if self.is_narrow:
            return without_first_passes(found, None if gate.project.is_preview else gate.commit)
        return found

    def all_records(self, gate: Gate) -> Records:
        key = check_key(self.definition, self.inputs)
        found = examine_results(gate.ledger, gate.policy, CheckRecord, key)[0]
        found = [assessed for assessed in found if self.files.hold(assessed.record.reads)]
        # A borrowed check runs in the commit's own sandbox too.
        own = gate.rules.proposed
        return under_confinement(found, own.loop.sandbox or own.sandbox or self.loop.sandbox)


def last_work(gate: Gate) -> str:
    """Return the gate's commit, or the one before those that edit only changes' files and specs.

    The loop commits its state after the checks have run, which must not outdate them.
    """
    objects, commit = gate.repo.objects, gate.commit
    while objects.lookup(commit):
        found = objects.commit(commit)
        if len(found.parents) != 1 or not objects.lookup(found.parents[0]):
            break
        edits = list(changed_paths(objects, objects.commit(found.parents[0]).tree, found.tree))
        if not edits or not all(map(is_loop_path, edits)):
            break
        commit = found.parents[0]
    return commit
