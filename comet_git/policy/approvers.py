"""Whose approvals count, where the policy asks for a number of people other than the authors."""

from collections.abc import Iterable

from comet_git.model.evidence import AssessedRecord
from comet_git.model.grants import Approval, RequiredApproval
from comet_git.model.policy import Policy


def email_in(identity: str) -> str:
    """Return the address of `Name <address>`, in lower case; or all of a name without one."""
    return identity.rpartition("<")[2].removesuffix(">").strip().lower()


def is_author(policy: Policy, wanted: RequiredApproval, author: str, signer: str | None) -> bool:
    """Return whether an approver is an author, by Git identity or by their signer's entry."""
    own = (each for each in policy.signers if each.name == signer)
    names = [author, *(name for each in own for name in (each.name, each.email) if name)]
    return not set(wanted.authors).isdisjoint(map(email_in, names))


def person(policy: Policy, author: str, signer: str | None) -> str:
    """Return what tells approvers apart. Keys with one name or one address are one person."""
    own = [each for each in policy.signers if each.name == signer]
    return email_in(
        next((each.email for each in own if each.email), own[0].name if own else author)
    )


def approvers(
    policy: Policy, wanted: RequiredApproval, approvals: Iterable[AssessedRecord[Approval]]
) -> list[AssessedRecord[Approval]]:
    """Return the first approval of each person who counts, oldest first."""
    found: dict[str, AssessedRecord[Approval]] = {}
    for each in approvals:
        # A purged approval rests on the purger's signature, and one purger could otherwise count as
        # several people.
        is_second_hand = each.record.purged and wanted.action in policy.approvers
        identity = each.record.author, each.signer
        if each.trusted and not is_second_hand and not is_author(policy, wanted, *identity):
            found.setdefault(person(policy, *identity), each)
    return list(found.values())


def needed(policy: Policy, wanted: RequiredApproval) -> int:
    return policy.approvers.get(wanted.action, 1)
