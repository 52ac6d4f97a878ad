"""Find pushed commits that lacked the passing checks which the gate asks for."""

from collections.abc import Iterable
from dataclasses import replace

from comet_git.audit.queries import AuditQueries
from comet_git.gate.checks import judge_checks
from comet_git.gate.scope import push_scope
from comet_git.model.stamps import timestamp
from comet_git.model.verdict import RequirementVerdict


def unchecked(
    queries: AuditQueries,
    commit: str,
    ref: str,
    sources: Iterable[str | None],
    seen: int | None = None,
) -> list[RequirementVerdict]:
    """Return the likeliest refusals, if the push was refused under each of these policies.

    `seen` is a time by which it had been pushed, so that a later failure accuses no one.
    """
    refusals: list[list[RequirementVerdict]] = []
    for source in sources:
        gate = queries.gate_under(source, commit)
        if not (gate.policy.require_checks or gate.rules.proposed.loop.checks):
            return []
        if seen is not None and not gate.policy.require_checks:
            gate = replace(gate, ledger=gate.ledger.until(timestamp(seen + 1)))
        scope = push_scope(gate, ref)
        found = () if scope.draft else judge_checks(gate, scope, ever=True)
        refusals.append([each for each in found if not each.status.allowed])
        if not refusals[-1]:
            return []
    return refusals[0] if refusals else []
