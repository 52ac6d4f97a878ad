"""The commit that a job judges: what the ref would hold after the merge, or holds after a push."""

import shlex
from typing import NamedTuple

from msgspec.structs import replace

from comet_git.ci.hosts.base import Host
from comet_git.ci.values import Event, Trigger
from comet_git.gate import (
    Gate,
    GateContext,
    ProjectCheck,
    PushedRef,
    Scope,
    checks_of,
    open_context,
    own_values,
    push_scope,
)
from comet_git.git.remote import require_remote
from comet_git.git.repository import Repository
from comet_git.hooks import before_landing
from comet_git.model.commands import Command, shell
from comet_git.model.errors import BadInput, CannotCheck, Rejected
from comet_git.model.verdict import RefVerdict
from comet_git.model.wording import short, some
from comet_git.project.renames import earlier_paths


class Landing(NamedTuple):
    event: Event
    context: GateContext
    """It has the policy from before the ref moves."""
    base: str | None
    """The ref's tip before it moves."""
    commit: str

    @property
    def gate(self) -> Gate:
        return replace(self.context.at(self.commit), is_release=self.event.is_of_branch)

    def removed(self) -> list[str]:
        """Return the Skills that the ref has now, and would have neither there nor elsewhere."""
        if self.base is None:
            return []
        try:
            before, after = self.context.at(self.base), self.gate
            gone = set(before.gated).difference(after.project.all_skills)
            for path in set(after.gated).difference(before.gated) if gone else ():
                gone.difference_update(earlier_paths(before.project, after.project, path))
        except BadInput:  # The verdict says what cannot be read.
            return []
        return sorted(gone)

    def checks(self) -> list[ProjectCheck]:
        """Return the checks that decide."""
        checks = checks_of(self.gate, lands=self.event.ref == self.context.default.ref)
        return [found for found in checks if found.check.decides]

    def own_values(self) -> list[str]:
        """Return the variables of this job that those checks get."""
        gate, checks = self.gate, (found for found in self.checks() if found.check.run)
        return sorted({name for found in checks for name in own_values(gate, found.loop)})

    def judged(self, *, runs_checks: bool = False) -> RefVerdict:
        """Return what the hooks would say to this move of the ref, or to a release of it.

        For the job that `runs_checks`, a pass must have had the variables that the job has.
        """
        gate, event = self.gate, self.event
        if event.is_of_branch:
            named = tuple(dict.fromkeys(map(gate.project.find, event.skills)))
            scope = Scope(only=named or tuple(gate.gated), may_carry=False)
        else:
            scope = replace(push_scope(gate, event.ref), own=False)
        scope = replace(scope, is_request=event.trigger is not Trigger.PUSH)
        if runs_checks:
            scope = scope.in_this_shell(runs_checks=True)
        judged = replace(PushedRef(gate, scope).judge(), ref=event.ref)
        # No one else has a merge that was made here, so advice that names it is of no use.
        notes = [note for note in judged.judgement.notes if self.commit[:12] not in note]
        judgement = replace(judged.judgement, notes=tuple(notes), warnings=self.context.warnings)
        return replace(judged, judgement=judgement)


def open_landing(host: Host, repo: Repository, event: Event, base: str | None = None) -> Landing:
    """Fetch what an event names, and merge it into the target's tip, or an earlier one: `base`."""
    context = open_context(repo, fetch=True, pushed=[event.ref])
    head = _fetched(repo, event.head)
    if event.trigger is Trigger.PUSH:
        return Landing(event, before_landing(context, event.ref, event.before), event.before, head)
    tip = _fetched(repo, event.before) if event.before else context.source.tip_of(event.ref)
    if tip is None:
        raise BadInput("no_target", f"the project has no branch {event.branch}")
    if event.is_of_branch:
        if not repo.is_ancestor(head, tip):
            message = f"{short(head)} is not on {event.branch}; give the number of its request"
            raise Rejected("not_on_branch", message)
        return Landing(event, context, None, head)
    if base and not (repo.has_commit(base) and repo.is_ancestor(base, tip)):
        raise Rejected("foreign_records", f"{event.branch} was never at {short(base)}")
    base = base or tip
    if event.ref == context.default.ref:
        context = context.with_base(base, as_default=True)
    return Landing(event, context, base, _merged(host, repo, event, base, head))


def require_unmoved(host: Host, repo: Repository) -> None:
    """Refuse to run trials unless the request still ends in the commit that they were asked for."""
    event, remote = host.event, require_remote(repo, None)
    remote.fetch(ref := host.head_ref(event.request))
    now = remote.fetched(ref)
    if now is None:
        raise BadInput("bad_request", f"the project has no request {event.request}")
    if now != event.head:
        message = f"no trial was run: the request is at {short(now)}, not {short(event.head)}"
        raise Rejected("request_moved", f"{message}. Read that, and start them again")


def pull_command(host: Host, event: Event, how: str = "--no-rebase") -> Command:
    """Return what brings the target into the author's branch. A fork's `origin` may lack it."""
    return shell(shlex.join(["git", "pull", how, "--no-edit", host.clone_url, event.branch]))


def _fetched(repo: Repository, commit: str) -> str:
    if not (repo.commit_at(commit) or require_remote(repo, None).fetch_commit(commit)):
        raise CannotCheck("remote_failed", f"cannot fetch the commit {commit}")
    return repo.resolve(commit)


def _merged(host: Host, repo: Repository, event: Event, base: str, head: str) -> str:
    """Return the merge of two commits. Every job gets the same id for it, and no file is run."""
    if repo.is_ancestor(base, head):
        return head
    done = repo.attempt("merge-tree", "--write-tree", "--name-only", "--no-messages", base, head)
    tree, _, conflicts = done.stdout.strip().partition("\n")
    if done.code and tree:
        message = f"it conflicts with {event.branch}, in {some(conflicts.splitlines())}"
        raise Rejected("conflict", message, pull_command(host, event))
    if done.code:
        reason = done.stderr.strip().partition("\n")[0]
        raise CannotCheck("cannot_merge", f"Git, of 2.38 or later, must merge it: {reason}")
    when = max(repo.objects.commit(parent).time for parent in (base, head))
    facts = {"NAME": "comet-git", "EMAIL": "comet-git@example.com", "DATE": f"@{when} +0000"}
    env = {}
    for key, value in facts.items():
        env[f"GIT_AUTHOR_{key}"] = env[f"GIT_COMMITTER_{key}"] = value
    options = ("--no-gpg-sign", "-p", base, "-p", head, "-m", f"Merge {head} into {base}")
    return repo.git("commit-tree", *options, tree, env=env)
