"""What a commit must show for the changes that it lands."""

from comet_git.evidence.ledger import Ledger
from comet_git.model.policy import Policy
from comet_git.model.verdict import Finding
from comet_git.project.project import Project


def changes_at_stake(policy: Policy, tip: Project, base: Project | None) -> bool:
    """Cheap, and reads no record: a hook asks this to learn whether it must sync."""
    return False


def judge_changes(
    ledger: Ledger, policy: Policy, tip: Project, base: Project | None
) -> tuple[Finding, ...]:
    """For a commit that goes to the default branch or gets a tag."""
    return ()
