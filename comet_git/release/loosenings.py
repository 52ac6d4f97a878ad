"""Which edits of the config reached the default branch without the approval that they needed."""

from collections.abc import Sequence
from functools import cache

from comet_git.evidence.ledger import Ledger
from comet_git.gate.approvals import for_loosening, judge_approval
from comet_git.model.commands import comet
from comet_git.model.errors import BadInput
from comet_git.model.policy import Action
from comet_git.model.verdict import Finding
from comet_git.project.project import Projects

MOST_EDITS_IN_A_PUSH = 10


def unapproved(
    projects: Projects, ledger: Ledger, edits: Sequence[tuple[str, str]]
) -> dict[str, Finding]:
    """`edits` are the parent and commit of each edit, oldest first.

    Several may have been pushed, and approved, as one, so the kindest grouping is taken.
    """

    @cache
    def refusal(first: int, last: int) -> Finding | None:
        before, after = projects.at(edits[first][0]), projects.at(edits[last][1])
        try:
            policy = before.config.gate
            needed = Action.LOOSEN_POLICY in policy.require_approval
            wanted = list(for_loosening(before, after)) if needed else []
        except BadInput:
            return None
        findings = (judge_approval(ledger, policy, each, comet("audit")) for each in wanted)
        return next((each for each in findings if not each.status.allowed), None)

    fewest: dict[int, dict[str, Finding]] = {len(edits): {}}
    for first in reversed(range(len(edits))):
        ends = range(first, min(len(edits), first + MOST_EDITS_IN_A_PUSH))
        options = [fewest[last + 1] for last in ends if refusal(first, last) is None]
        if alone := refusal(first, first):
            options.append({edits[first][1]: alone, **fewest[first + 1]})
        fewest[first] = min(options, key=len)
    return fewest[0]
