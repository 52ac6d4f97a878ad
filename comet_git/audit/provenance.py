"""What the ledger says of a release tag: who made it, under which policy, and with whose leave."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from comet_git.audit.queries import AuditQueries
from comet_git.gate.approvals import for_publishing, judge_approval
from comet_git.model.audit import Shipment, ShipmentKind
from comet_git.model.commands import comet
from comet_git.model.errors import BadInput
from comet_git.model.policy import ApprovalAction
from comet_git.model.release import VerdictSummary
from comet_git.model.wording import short


class ReleaseTag(NamedTuple):
    name: str
    commit: str
    path: str
    number: str


def trace_release(
    queries: AuditQueries, tag: ReleaseTag, authorities: Sequence[str]
) -> tuple[Shipment, VerdictSummary | None]:
    """With the ruling of its day, where that is known. `authorities` apply if it has no record."""
    shipment, then, notes = Shipment(ShipmentKind.RELEASE, tag.name), None, []
    named = [each for each in queries.releases(tag.path) if each.record.tag == tag.name]
    records = [each for each in named if each.record.commit == tag.commit]
    if found := min(records, key=lambda each: not each.trusted, default=None):
        record = found.record
        shipment = replace(
            shipment, author=record.author, signer=found.signer, created=record.created
        )
        if found.objection:
            notes.append(f"its release record is {found.objection.reason}")
        if (then := queries.when_released(record)) is None:
            notes.append("its record names a policy or a ledger that this history lacks")
        elif record.policy_commit:
            authorities = (record.policy_commit,)
    elif named:
        notes.append(f"the tag was moved: it was published at {short(named[0].record.commit)}")
    else:
        notes.append("it has no release record, so `git comet publish` did not make it")
    if refusal := _unapproved(queries, tag, authorities):
        then = refusal
    elif refusal := _unapproved(queries, tag, [queries.policy_commit or tag.commit]):
        notes.append(f"by today's policy, {refusal.reason}")
    return replace(shipment, notes=tuple(notes)), then


def _unapproved(
    queries: AuditQueries, tag: ReleaseTag, authorities: Iterable[str]
) -> VerdictSummary | None:
    """The refusal, where each of these commits' policies would have given one."""
    refusal = None
    for authority in authorities:
        policy = queries.policy_of(authority)
        if not policy or ApprovalAction.PUBLISH not in policy.require_approval:
            return None
        try:
            digest = queries.judge_under(authority).project(tag.commit).inputs(tag.path).digest
        except BadInput:
            return None  # The Skill's verdict refuses it, and says why.
        wanted = for_publishing(tag.path, digest, tag.number)
        refusal = VerdictSummary.of(judge_approval(queries.ledger, policy, wanted, comet("audit")))
        if refusal.status.allowed:
            return None
    return refusal
