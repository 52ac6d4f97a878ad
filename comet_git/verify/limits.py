"""Choose where a commit's checks run, so that someone else's commit cannot harm the user."""

from msgspec.structs import replace

from comet_git.gate import Gate
from comet_git.model.config import Config, LoopConfig
from comet_git.model.fingerprint import fingerprint
from comet_git.model.sandbox import SandboxConfig, SandboxKind
from comet_git.project.project import Project, is_readable
from comet_git.verify.options import CheckOptions
from comet_git.verify.workspaces import Progress, Workspaces

_LOCAL = SandboxConfig(SandboxKind.LOCAL)


def workspaces_for(
    gate: Gate, loop: LoopConfig, progress: Progress, options: CheckOptions
) -> Workspaces:
    """Return the workspaces for the checks of `loop`. Only HEAD and the work tree set their limits.

    Any other commit gets the default branch's kind of sandbox with its `confine`, `read` and
    `write`, and the variables that the default branch or HEAD lists.
    """
    project, theirs, apart = gate.project, gate.rules.config, ""
    own = project.config.loop.sandbox or project.config.sandbox or loop.sandbox
    if not project.is_preview and project.commit != gate.repo.commit_at("HEAD"):
        confined = theirs.loop.sandbox or theirs.sandbox
        has_same_kind = own and confined and own.kind is confined.kind
        if confined and confined.kind is not SandboxKind.LOCAL and not has_same_kind:
            own = confined
        trusted = _trusted_configs(gate)
        limits = trusted[0].loop.sandbox or trusted[0].sandbox or _LOCAL
        own = (own or _LOCAL).confined_like(limits) if own or limits != _LOCAL else None
        apart = strangers(gate)
        allowed = [name for config in trusted for name in config.loop.env]
        # An old commit cannot list a variable that its tests turn out to need.
        env = [*(name for name in loop.env if name in allowed), *(() if apart else allowed)]
        loop = replace(loop, env=tuple(dict.fromkeys(env)))
    return Workspaces(
        project,
        progress,
        replace(loop, sandbox=own),
        commit=_preview_commit(project) if project.is_preview else None,
        apart=apart,
        fresh=options.fresh,
        verbose=options.verbose,
    )


def _trusted_configs(gate: Gate) -> list[Config]:
    """Return the default branch's config and then HEAD's, as far as they have one."""
    head = gate.repo.commit_at("HEAD")
    configs = [] if gate.rules.is_own else [gate.rules.config]
    if head and is_readable(gate.projects.at(head)):
        configs.append(gate.projects.at(head).config)
    return configs or [Config()]


def strangers(gate: Gate) -> str:
    """Return a name for the authors of what neither HEAD nor the default branch contains.

    They get a checkout of their own, since a check can alter the downloads that later runs use.
    The name is empty where there are none, and for the user's own work on a local branch.
    """
    repo = gate.repo
    known = [f"^{tip}" for tip in (repo.commit_at("HEAD"), gate.rules.default.tip) if tip]
    listing = repo.git("rev-list", "--format=<%ae>", "--ignore-missing", gate.commit, *known, "--")
    authors = sorted({line for line in listing.lower().split("\n") if line.startswith("<")})
    if not authors:
        return ""
    is_mine = all(repo.author.lower().endswith(author) for author in authors)
    if is_mine and not repo.git("rev-list", "-1", gate.commit, "--not", "--branches", "--"):
        return ""
    return f"{fingerprint(authors)[:8]}-"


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
