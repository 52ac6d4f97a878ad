"""Look up a release tag's author, policy and approvals."""

from dataclasses import replace
from typing import NamedTuple

from comet_git.audit.policy_history import Sources
from comet_git.audit.queries import AuditQueries
from comet_git.gate.judge import judge_approvals
from comet_git.gate.scope import Scope
from comet_git.git.remote import TAGS
from comet_git.model.audit import Shipment, ShipmentKind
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
    queries: AuditQueries, tag: ReleaseTag, sources: Sources
) -> tuple[Shipment, VerdictSummary | None]:
    """With the ruling of its day, where that is known. `sources` apply if it has no record."""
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
            sources = (record.policy_commit,)
    elif named:
        notes.append(f"the tag was moved: it was published at {short(named[0].record.commit)}")
    else:
        notes.append("it has no release record, so `git comet publish` did not make it")
    if refusal := _unapproved(queries, tag, sources):
        then = refusal
    elif refusal := _unapproved(queries, tag, [queries.policy_commit]):
        notes.append(f"by today's policy, {refusal.reason}")
    return replace(shipment, notes=tuple(notes)), then


def _unapproved(queries: AuditQueries, tag: ReleaseTag, sources: Sources) -> VerdictSummary | None:
    """The refusal, where each of these commits' policies would have given one."""
    refusal = None
    for source in sources:
        gate = queries.gate_under(source, tag.commit)
        try:
            findings = judge_approvals(gate, Scope(TAGS + tag.name, lands=True), ())
        except BadInput:
            return None  # The Skill's verdict refuses it, and says why.
        found = next((each for each in findings if each.name == ApprovalAction.PUBLISH), None)
        if found is None or found.status.allowed:
            return None
        refusal = VerdictSummary.of(found)
    return refusal
