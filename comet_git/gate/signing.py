"""Finding out, before anything is paid for or changed, whether a record made here would count."""

from comet_git.evidence.signatures import check, sign, unarmour
from comet_git.git.repository import Repository
from comet_git.model.commands import comet
from comet_git.model.errors import Rejected
from comet_git.model.policy import Policy
from comet_git.model.records import Trial
from comet_git.policy.trust import assess, needs_signature
from comet_git.project.cache import Cache


def require_signer(repo: Repository, policy: Policy, proposed: Policy, kind: str) -> None:
    """`proposed` is the commit's own policy, which applies once it is on the default branch."""
    signs = repo.switch("comet.sign", any(needs_signature(p, kind) for p in (policy, proposed)))
    # It really signs, so that a locked key or an absent agent shows now.
    signatures = [check(b"", unarmour(sign(repo, b"")), Cache(None))] if signs else []
    objection = assess(policy, kind, signatures)[1]
    if objection is None:
        return
    if kind == Trial.KIND:
        joining = proposed.require_signatures and assess(proposed, kind, signatures)[1] is None
        if not signs or (joining and objection.code != "revoked_signer"):
            return
    message = f"your {kind} record would not count, being {objection.reason}"
    if kind != Trial.KIND:
        message += "; use a key that gate.signers lists for this, or ask someone who has one"
    next_command = (
        comet("eval", "--worktree") if kind == Trial.KIND else "git config --global --edit"
    )
    raise Rejected(objection.code, message, next_command)
