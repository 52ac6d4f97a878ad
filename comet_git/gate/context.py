"""Gates and verdicts for a command typed in a clone, under the policy that a push would meet."""

from collections.abc import Collection, Mapping

from msgspec import Struct
from msgspec.structs import replace

from comet_git.evidence.history import loss_notes
from comet_git.evidence.ledger import Ledger
from comet_git.evidence.sync import RemoteLedger
from comet_git.gate.gate import Gate
from comet_git.gate.judging import PushedRef, judge
from comet_git.gate.remedies import with_merge_advice
from comet_git.gate.remotes import (
    current_source,
    fetch_ledger,
    fetch_other_ledgers,
    known_source,
    take_records,
)
from comet_git.gate.rules import PolicySource, read_source
from comet_git.gate.scope import Scope, push_scope
from comet_git.git.default_branch import DefaultBranch, own_default
from comet_git.git.remote import NEW_BRANCH, TAGS, Remote, usual_remote
from comet_git.git.repository import Repository
from comet_git.model.verdict import CommitVerdict, RefVerdict
from comet_git.project.project import Projects


class GateContext(Struct, frozen=True):
    projects: Projects
    source: PolicySource
    warnings: tuple[str, ...] = ()
    """Problems met while fetching the ledgers."""
    remote_tips: Mapping[str, str] | None = None
    """The remote's branches and tags. None if the remote was not contacted."""
    unshared: tuple[RemoteLedger, ...] = ()
    """Fetched ledgers from which this clone takes only what a commit being judged needs."""

    @property
    def repo(self) -> Repository:
        return self.projects.repo

    @property
    def default(self) -> DefaultBranch:
        return self.source.default

    def at(self, revision: str | None = None) -> Gate:
        """Return the gate of a revision, by default HEAD, with the ledger as it is now."""
        project = self.projects.at(self.repo.resolve(revision or "HEAD"))
        gate = Gate.of(self.source, project, Ledger(self.repo).view())
        if not self.unshared:
            return gate
        take_records(self.unshared, [PushedRef(gate, Scope())])
        return gate.refreshed()

    def at_worktree(self) -> Gate:
        from comet_git.project.worktree import worktree_project

        return Gate.of(self.source, worktree_project(self.projects), Ledger(self.repo).view())

    def with_base(self, base: str, *, as_default: bool = False) -> "GateContext":
        """Return this context with the policy of `base`.

        That is taken for the default branch's tip if `as_default`, or if it is in its history.
        """
        known, tip_of = self.default, self.source.tip_of
        if as_default or known.tip is None or self.projects.contains(known.tip, base):
            source = read_source(self.projects, known._replace(tip=base), tip_of)
        else:
            source = read_source(
                self.projects,
                DefaultBranch(tip=base),
                lambda ref: known.tip if ref == known.ref else tip_of(ref),
            )
        return replace(self, source=source)

    def judge_push(self, revision: str, ref: str) -> RefVerdict:
        """Return what the hooks would say to a push of `revision` to `ref`."""
        gate = self.at(revision)
        return PushedRef(gate, replace(push_scope(gate, ref), own=False).in_this_shell()).judge()

    def judge_push_of_head(self) -> RefVerdict:
        """Return the verdict that `git push` would get now. A detached HEAD is a new branch."""
        gate = self.at("HEAD")
        scope = push_scope(gate, self.repo.branch() or NEW_BRANCH)
        return PushedRef(gate, scope.in_this_shell()).judge()

    def judge_revision(self, revision: str, base: str | None) -> CommitVerdict:
        """Judge every Skill; or with `base`, a merge into it, under its policy."""
        repo = self.repo
        if base is None:
            gate = self.at(revision)
            name = repo.attempt("rev-parse", "--symbolic-full-name", revision).stdout.strip()
            if not name.startswith(TAGS):
                return judge(gate, Scope(lands=True).in_this_shell())
            return judge(gate, replace(push_scope(gate, name), own=False).in_this_shell())
        gate = self.with_base(repo.resolve(base)).at(revision)
        fork = repo.merge_base(gate.rules.default.tip or repo.resolve(base), gate.commit)
        note = f"no Skill is excused: no merge base with {base} (a shallow clone?)"
        scope = Scope(base=fork, lands=True, notes=() if fork else (note,))
        judgement = judge(gate, scope.in_this_shell())
        return with_merge_advice(gate, judgement, repo.resolve(base))


def open_context(
    repo: Repository,
    *,
    fetch: bool,
    pushed: Collection[str] = (),
    remote: Remote | None = None,
    revision: str = "HEAD",
) -> GateContext:
    """Return a context with the remote's policy, as last seen or, with `fetch`, as it is now.

    `fetch` also updates the ledger. As in the hook, that includes the ledger of each remote that
    has new commits of `revision`.
    """
    projects, remote = Projects(repo), remote or usual_remote(repo)
    if remote and fetch:
        source = current_source(projects, remote, pushed)
        commit = repo.commit_at(revision)
        others, warnings = fetch_other_ledgers(remote, source, [commit] if commit else [])
        own = fetch_ledger(remote, source)
        warnings += loss_notes(own.removed)
        unshared = tuple(ledger for ledger in (*others, own) if not ledger.is_shared)
        context = GateContext(projects, source, tuple(warnings), remote.refs.tips, unshared)
        if unshared and commit:
            context.at(commit)  # For a command that reads the ledger without a gate.
    else:
        source = known_source(projects, remote) if remote else PolicySource(DefaultBranch())
        context = GateContext(projects, source)
    if repo.bare and context.default.tip is None and not source.unreadable:
        return replace(
            context, source=read_source(projects, own_default(repo, pushed), repo.commit_at)
        )
    return context
