"""The `loop` section that `init` proposes: the checks of each project in the repository."""

import os
import posixpath
import re
import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from comet_git.model.config import REGISTRY_VARIABLES
from comet_git.model.errors import BadInput
from comet_git.model.files import ROOT, ancestry, join
from comet_git.project.project import Project
from comet_git.setup.found.files import Found, ProjectFiles
from comet_git.setup.found.python import ACTIVATE
from comet_git.setup.toolchains import TOOLCHAINS

PRE_COMMIT_CONFIG = ".pre-commit-config.yaml"
PRE_COMMIT_CHECK = {"id": "pre-commit", "run": "pre-commit run --all-files --show-diff-on-failure"}
MOST_DEPTH = 3

_MANIFEST = re.compile(
    r"pyproject\.toml|setup\.(py|cfg)|requirements.*\.txt|package\.json|Cargo\.toml|go\.mod"
)
# A project in one of these is someone else's, or data. Missing one only proposes a check too many.
_NOT_OURS = re.compile(
    r"[._].*|tests?|testdata|fixtures?|evals|examples?|samples?|demos?|templates?|docs?"
    r"|node_modules|vendor|third[-_]party"
)


class Proposal(NamedTuple):
    loop: dict[str, Any]
    """Empty if nothing was found."""
    notes: list[str]


def usual_checks(project: Project) -> Proposal:
    repo, tree = project.projects.repo, project.snapshot.tree
    paths = repo.git("ls-tree", "-r", "-z", "--name-only", "--full-tree", tree).split("\0")[:-1]
    skills = set(project.all_skills).difference(project.guides, [ROOT])
    paths = [path for path in paths if skills.isdisjoint(ancestry(path))]
    root, notes = ProjectFiles(project.snapshot, paths), list[str]()
    projects: dict[str, dict[str, Found]] = {}
    for folder in _project_folders(paths):
        above = {kind for higher in ancestry(folder) for kind in projects.get(higher, ())}
        kinds = _kinds_in(root.at(folder), notes).items()
        projects[folder] = {k: found for k, found in kinds if found.stands_alone or k not in above}
    checks: dict[str, str] = {}
    for folder, own in projects.items():
        checks |= _checks_in(folder, own)
    if not checks:
        return Proposal({}, notes)
    return Proposal(_section(checks, projects, _fetch_submodules(project)), notes)


def _project_folders(paths: Sequence[str]) -> list[str]:
    """Return the root, and then each folder that has a project's manifest, parents first."""
    folders = set()
    for path in paths:
        *parts, name = path.split("/")
        is_near = 0 < len(parts) <= MOST_DEPTH and not any(map(_NOT_OURS.fullmatch, parts))
        if is_near and _MANIFEST.fullmatch(name):
            folders.add(posixpath.dirname(path))
    return [ROOT, *sorted(folders)]


def _kinds_in(files: ProjectFiles, notes: list[str]) -> dict[str, Found]:
    kinds = {}
    for name, toolchain in TOOLCHAINS.items():
        try:
            if toolchain.propose and (found := toolchain.propose(files)).checks:
                kinds[name] = found
        except (AttributeError, TypeError):
            continue  # A file of the wrong shape, which its own tools will refuse.
        except BadInput as error:
            notes.append(error.message)
    return kinds


def _checks_in(folder: str, kinds: dict[str, Found]) -> dict[str, str]:
    tools = {name: found for name, found in kinds.items() if name != "make"}
    checks = {}
    for name, found in tools.items():
        for id, run in found.checks.items():
            checks[f"{name}-{id}" if len(tools) > 1 else id] = run
    # A Makefile usually wraps the same tools, so it gives only what they do not.
    for id, run in kinds.get("make", Found()).checks.items():
        if not any(id in found.checks for found in tools.values()):
            checks[id] = ACTIVATE + run if "python" in tools else run
    if folder == ROOT:
        return checks
    prefix = folder.replace("/", "-")
    return {f"{prefix}-{id}": f"{_enter(folder)} && {run}" for id, run in checks.items()}


def _enter(folder: str) -> str:
    return shlex.join(["cd", f"./{folder}" if folder.startswith("-") else folder])


def submodules(project: Project) -> dict[str, str]:
    """Return the address of each submodule, by its path."""
    if project.snapshot.peek(".gitmodules") is None:
        return {}
    blob = f"{project.snapshot.tree}:.gitmodules"
    listing = project.projects.repo.attempt("config", "--blob", blob, "--list", "-z").stdout
    values = dict(entry.partition("\n")[::2] for entry in listing.split("\0"))
    found = {}
    for key, path in values.items():
        if key.endswith(".path") and project.source.submodule_at(path):
            found[path] = values.get(f"{key.removesuffix('.path')}.url", "")
    return found


def _fetch_submodules(project: Project) -> str | None:
    """Return a command for the submodules that this clone uses and that a check can reach.

    A check has no SSH key, no remote and no access to the user's other folders.
    """
    paths = []
    for path, address in submodules(project).items():
        is_used = (project.projects.repo.root / path / ".git").exists()
        if is_used and address.startswith(("https://", "http://", "git://")):
            paths.append(path)
    return f"git submodule update --init --recursive -- {shlex.join(paths)}" if paths else None


def _section(
    checks: dict[str, str], projects: dict[str, dict[str, Found]], first_step: str | None
) -> dict[str, Any]:
    steps, inputs = ([first_step], [".gitmodules"]) if first_step else ([], [])
    caches, asks_git = [], False
    for folder, kinds in projects.items():
        for found in kinds.values():
            if found.setup:
                steps.append(
                    found.setup if folder == ROOT else f"({_enter(folder)} && {found.setup})"
                )
                inputs += [join(folder, path) for path in found.inputs]
            caches += [join(folder, path) for path in found.caches]
            asks_git |= found.asks_git
    setup: dict[str, Any] = {"run": " && ".join(steps), "inputs": inputs} if steps else {}
    # `history: tags` says that the setup takes only a version from Git, and no submodule's commit.
    if asks_git and not first_step:
        setup["history"] = "tags"
    section = {
        "setup": setup,
        "checks": [{"id": id, "run": run} for id, run in checks.items()],
        "caches": caches,
        "env": sorted(filter(REGISTRY_VARIABLES.fullmatch, os.environ)),
    }
    return {key: value for key, value in section.items() if value}
