"""Choose where a commit's checks run, so that someone else's commit cannot harm the user."""

from msgspec.structs import replace

from comet_git.gate import Gate, strangers, trusted_configs, variables_for
from comet_git.model.config import LoopConfig
from comet_git.model.sandbox import SandboxConfig, SandboxKind
from comet_git.project.project import Project
from comet_git.verify.options import CheckOptions
from comet_git.verify.workspaces import Progress, Workspaces

_LOCAL = SandboxConfig(SandboxKind.LOCAL)


def workspaces_for(
    gate: Gate, loop: LoopConfig, progress: Progress, options: CheckOptions
) -> Workspaces:
    """Return the workspaces for the checks of `loop`. Only HEAD and the work tree set their limits.

    Any other commit gets the default branch's kind of sandbox with its `confine`, `read` and
    `write`.
    """
    project, theirs, apart = gate.project, gate.rules.config, ""
    own = project.config.loop.sandbox or project.config.sandbox or loop.sandbox
    if not project.is_preview and project.commit != gate.repo.commit_at("HEAD"):
        confined = theirs.loop.sandbox or theirs.sandbox
        has_same_kind = own and confined and own.kind is confined.kind
        if confined and confined.kind is not SandboxKind.LOCAL and not has_same_kind:
            own = confined
        trusted = trusted_configs(gate)
        limits = trusted[0].loop.sandbox or trusted[0].sandbox or _LOCAL
        own = (own or _LOCAL).confined_like(limits) if own or limits != _LOCAL else None
        apart = strangers(gate)
    return Workspaces(
        project,
        progress,
        replace(loop, sandbox=own, env=variables_for(gate, loop)),
        commit=_preview_commit(project) if project.is_preview else None,
        apart=apart,
        fresh=options.fresh,
        verbose=options.verbose,
    )


def _preview_commit(project: Project) -> str:
    """Return a commit of the work tree's files, on no branch. The same files give the same one."""
    repo, head = project.projects.repo, project.projects.repo.commit_at("HEAD")
    if head and repo.objects.commit(head).tree == project.snapshot.tree:
        return head
    when = repo.objects.commit(head).time if head else 0
    facts = {"NAME": "comet-git", "EMAIL": "comet-git@example.com", "DATE": f"@{when} +0000"}
    env = {}
    for key, value in facts.items():
        env[f"GIT_AUTHOR_{key}"] = env[f"GIT_COMMITTER_{key}"] = value
    options = ["--no-gpg-sign", "-m", "Uncommitted work"]
    if head:
        options += ["-p", head]
    return repo.git("commit-tree", *options, project.snapshot.tree, env=env)
