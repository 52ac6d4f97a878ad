"""Push a commit's config ahead of the rest, since a policy counts only once it has landed."""

import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress

from comet_git.gate.checks import checks_of, own_form
from comet_git.gate.gate import Gate
from comet_git.gate.git_commands import (
    remote_name,
)
from comet_git.gate.project_check import ProjectCheck
from comet_git.gate.rules import PolicySource
from comet_git.gate.scope import Scope, find_candidates, skills_in_push
from comet_git.git.snapshot import changed_paths
from comet_git.model.commands import Command, chain, comet, shell
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput
from comet_git.model.files import covers
from comet_git.model.verdict import (
    Status,
    Verdict,
)
from comet_git.model.wording import short
from comet_git.policy.project_checks import standing
from comet_git.project.project import is_readable

ADOPT_AGAIN = "Adopt the Skills as they are"

NextStep = tuple[Command | None, tuple[str, ...]]


def adoption_first(gate: Gate, adopted: Collection[str]) -> NextStep:
    """Return what follows the commit of a config that adopts these Skills, if a push needs it."""
    ref = gate.repo.branch()
    if ref is None or gate.rules.is_own or gate.rules.lacks_gate:
        return None, ()
    if all(gate.verdict(path).status.allowed for path in skills_in_push(gate, ref, list(adopted))):
        return None, ()
    why = "an adoption counts once it is on the default branch, so the config is pushed first"
    return push_config_alone(gate, Scope(ref), (why,), ADOPT_AGAIN, source=ref)


def adopts_anew(gate: Gate, paths: Sequence[str]) -> bool:
    """Return whether the commit's config, and not yet the policy, adopts all of these texts."""
    new = set(gate.rules.proposed.gate.legacy.values()).difference(gate.policy.legacy.values())
    with suppress(BadInput):
        return bool(new) and all(gate.project.skill(path).digest in new for path in paths)
    return False


def push_in_two_steps(gate: Gate, scope: Scope, refused: Sequence[Verdict]) -> Command | None:
    """Return two pushes, of which the first lands a new `skills.exclude` entry.

    Return None unless some commit adds the entry without changing the refused Skills.
    """
    repo, default, paths = gate.repo, gate.rules.default, [verdict.name for verdict in refused]
    if not (scope.ref and scope.ref == default.ref and default.tip) or gate.rules.is_own:
        return None
    if not all(covers(path, gate.rules.proposed.skills.exclude) for path in paths):
        return None
    for commit in repo.commits_editing(gate.commit, [CONFIG_PATH], f"^{default.tip}"):
        then = Gate.of(
            PolicySource(default, gate.rules.config), gate.projects.at(commit), gate.ledger
        )
        if (
            all(covers(path, then.rules.proposed.skills.exclude) for path in paths)
            and repo.is_ancestor(default.tip, commit)
            and not set(paths) & set(find_candidates(then, scope).changed)
        ):
            push = ("git", "push", remote_name(gate))
            tips = (commit, gate.commit)
            return chain(*(shell(shlex.join([*push, f"{tip[:12]}:{scope.ref}"])) for tip in tips))
    return None


def setup_first(gate: Gate, scope: Scope, failed: Sequence[ProjectCheck]) -> NextStep | None:
    """Return a push of the commit's new setup, if checks fail only under the default branch's.

    The files that the setup names or read go along with the config.
    """
    if not failed or gate.repo.bare or not all(check.borrowed for check in failed):
        return None
    setup = gate.rules.proposed.loop.setup
    read: set[str] = set()
    for check in failed:
        own = own_form(gate, check)
        if own is None:
            return None
        status, record = standing(own.records(gate))
        if status is Status.FAILING:
            return None
        if record and not own.is_narrow:  # Otherwise its reads are the check's too.
            read.update(record.reads)
    if not _has_only_own_config_edits(gate):
        return None
    start = gate.projects.at(gate.fork_point() or gate.commit)
    files, needed = gate.project.snapshot, []
    for path in changed_paths(gate.projects.objects, start.snapshot.tree, files.tree):
        if setup and files.peek(path) and (path in read or covers(path, setup.inputs)):
            needed.append(path)
    why = "a push cannot change the setup of the checks that judge it, so the new one lands first"
    verify, options = comet("verify"), []
    for check in checks_of(gate, lands=True):
        if check.borrowed:
            options += ["--check", check.name]
    # Only a commit that edits nothing but the config is spared the default branch's checks.
    if needed and options:
        verify = chain(verify, comet("verify", *options))
    return push_config_alone(gate, scope, (why,), "Change the setup", needed, verify)


def listing_first(gate: Gate) -> Command | None:
    """Return what takes HEAD's `loop.env` to the default branch, for someone else's commit."""
    default, repo = gate.rules.default, gate.repo
    if gate.rules.is_own or repo.branch() == default.ref:
        return shell(shlex.join(["git", "push", remote_name(gate), "HEAD"]))
    source = PolicySource(default, gate.rules.config)
    head = Gate.of(source, gate.projects.at(repo.resolve("HEAD")), gate.ledger)
    if not _has_only_own_config_edits(head):
        return shell(f"git merge --no-edit {gate.rules.source[:12]}")
    scope = Scope(default.ref)
    return push_config_alone(head, scope, (), "List variables", verify=comet("verify"))[0]


def _has_only_own_config_edits(gate: Gate) -> bool:
    """If the default branch has edited the config since the fork, this commit's would undo that."""
    if not (fork := gate.fork_point()) or not is_readable(start := gate.projects.at(fork)):
        return False
    now = gate.projects.at(gate.rules.source)
    return all(start.snapshot.peek(path) == now.snapshot.peek(path) for path in now.config_paths)


def push_config_alone(
    gate: Gate,
    scope: Scope,
    notes: tuple[str, ...],
    message: str,
    beside: Sequence[str] = (),
    verify: Command | None = None,
    source: str | None = None,
) -> NextStep:
    """Return commands that push this commit's config alone, so that its policy can apply.

    For a push to the default branch it goes there; otherwise to a branch, for review. The files
    `beside` it go too, and `verify` runs before the push. `source` names a commit yet to be made.
    """
    branch, default = f"config-{short(gate.commit)}", gate.rules.default.ref
    lands = (scope.ref or gate.repo.branch()) == default
    paths = shlex.join(f":/{path}" for path in (*gate.project.config_paths, *beside))
    target = f"{branch}:{default}" if lands else f"+{branch}"
    back = "-" if gate.repo.branch() else f"--detach {gate.repo.resolve('HEAD')[:12]}"
    steps = [
        f"git switch --no-track -C {branch} {gate.rules.source[:12]}",
        f"git checkout {shlex.quote(source or gate.commit[:12])} -- {paths}",
        f"git commit -m {shlex.quote(message)} -- {paths}",
        *([str(verify)] if verify else []),
        shlex.join(["git", "push", remote_name(gate), target]),
        f"git switch {back}",
    ]
    if lands:
        steps.append(f"git merge --no-edit {branch}")
    else:
        notes += (f"this pushes the config alone, as {branch}; have that branch merged first",)
    return chain(*map(shell, steps)), notes
