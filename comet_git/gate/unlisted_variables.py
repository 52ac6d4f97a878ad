"""Find the variables of the user's shell that a check may want, and that `loop.env` does not list.

Those are the ones named in its command, its output or a file that it read: a test may skip itself
without one. `verify` and the gate both ask here, so that in one shell they agree.
"""

import json
import os
import re
from collections.abc import Collection
from functools import cached_property

from msgspec import Struct

from comet_git.gate.check_access import takes_variables
from comet_git.gate.gate import Gate
from comet_git.gate.project_check import ProjectCheck
from comet_git.git.snapshot import changed_paths
from comet_git.git.store import CHECK_LOGS, LAST_RUNS, Store
from comet_git.model.ci import GITHUB_FILE, GITLAB_FILE
from comet_git.model.codec import decode, encode
from comet_git.model.config import CONFIG_PATH, REGISTRY_VARIABLES, LoopConfig
from comet_git.model.errors import CannotCheck
from comet_git.model.files import covers
from comet_git.model.fingerprint import fingerprint
from comet_git.policy.project_checks import Records
from comet_git.project.check_inputs import is_document
from comet_git.project.project import Project

DECLINED = "comet.without"
# What a login, a terminal, Git or a CI service sets, and what the sandbox has its own of.
_AUTOMATIC = re.compile(
    r"HOME|TMPDIR|LANG|USER|LOGNAME|HOSTNAME|MAIL|SHELL|SHLVL|PWD|OLDPWD|VIRTUAL_ENV|CONDA_PREFIX"
    r"|TERM|COLORTERM|COLUMNS|LINES|CI|(LC|XDG|TERM|GIT|CI|GITLAB|GITHUB|RUNNER)_\w+(?<!TOKEN)"
)
_NAME = re.compile(r"[A-Z][A-Z0-9_]+")
_OURS = (CONFIG_PATH, GITHUB_FILE, GITLAB_FILE)
_MOST_PATHS = 200


class LastRun(Struct, frozen=True):
    """What this clone saw of a check's last run on some inputs."""

    log: str | None = None
    opened: tuple[str, ...] | None = None
    """The files that it read, or None if it was not watched."""
    reads: dict[str, str] = {}
    """As in its record."""


class UnlistedVariables:
    """Those of one commit's checks."""

    def __init__(self, gate: Gate) -> None:
        self._gate, self._repo = gate, gate.repo
        self._runs = Store(self._repo.state_dir, LAST_RUNS)

    def wanted(self, names: Collection[str]) -> list[str]:
        """Return those of the names without which a pass is in doubt."""
        if not (names := _chosen_by_user(names)):
            return []
        declined = re.findall(r"\w+", " ".join(self._repo.settings(DECLINED)))
        return [name for name in names if name not in declined]

    @cached_property
    def _in_shell(self) -> list[str]:
        return _chosen_by_user(
            [n for n, value in os.environ.items() if value and _NAME.fullmatch(n)]
        )

    @cached_property
    def _naming(self) -> dict[str, list[str]]:
        return _files_naming(self._gate.project, self._in_shell)

    def of_check(self, check: ProjectCheck, given: Collection[str], run: LastRun) -> dict[str, str]:
        """Return the shell's variables that a check is not `given`, each with where it is named."""
        lacking = set(self._in_shell).difference(check.loop.env, given)
        if not (lacking and check.check.run and check.check.decides):
            return {}
        output = Store(self._repo.state_dir, CHECK_LOGS).find(run.log) or b""
        return self._places(lacking, f"the check {check.name}", check.check.run, run.opened, output)

    def of_setup(
        self, loop: LoopConfig, given: Collection[str], own: Collection[str], output: bytes
    ) -> dict[str, str]:
        """Return the same for a setup that has failed. Its reads are taken to be `own`."""
        lacking = set(self.wanted(self._in_shell)).difference(loop.env, given)
        if not (loop.setup and lacking):
            return {}
        read = [path for path in self._naming if covers(path, own)]
        return self._places(lacking, "the setup", loop.setup.run, read, output)

    def against_passes(
        self, check: ProjectCheck, given: Collection[str], records: Records
    ) -> list[str]:
        """Return the variables for which the recorded passes do not count in this shell.

        Until this clone has watched the check, every file may have been read. Someone else's commit
        cannot be given a variable, so there a pass that is marked as without it counts.
        """
        if not self._in_shell:
            return []
        names = set(self.wanted(self.of_check(check, given, self._last_run(check))))
        is_theirs = names and not takes_variables(self._gate)
        left = []
        for run in (found.record for found in records if not found.record.is_failure):
            declined = run.withheld if is_theirs else None
            left.append(sorted(names.difference(run.variables or (), declined or ())))
        return min(left, key=len, default=sorted(names))

    def _last_run(self, check: ProjectCheck) -> LastRun:
        try:
            run = decode(LastRun, json.loads(self._runs.read(_run_name(check)) or b""))
        except ValueError:
            return LastRun()
        return run if check.files.hold(run.reads) else LastRun()

    def note_run(self, check: ProjectCheck, run: LastRun) -> None:
        self._runs.write(_run_name(check), json.dumps(encode(run)).encode())

    def _places(
        self, names: set[str], step: str, command: str, read: Collection[str] | None, output: bytes
    ) -> dict[str, str]:
        if not names:
            return {}
        places = dict.fromkeys(sorted(names.intersection(re.findall(r"\w+", command))), step)
        for path in sorted(self._naming.keys() if read is None else self._naming.keys() & read):
            for name in names.intersection(self._naming[path]):
                places.setdefault(name, path)
        for name in names:
            word = name.encode()
            if word in output and re.search(rb"\b%b\b" % word, output):
                places.setdefault(name, f"the output of {step}")
        return places


def _run_name(check: ProjectCheck) -> str:
    return fingerprint([check.definition, check.inputs])


def _chosen_by_user(names: Collection[str]) -> list[str]:
    """Return the names but for those that are automatic, or that every check gets."""
    found = []
    for name in sorted(names):
        if not (_AUTOMATIC.fullmatch(name) or REGISTRY_VARIABLES.fullmatch(name)):
            found.append(name)
    if not found:
        return []
    from comet_git.sandbox.user_shell import DOWNLOADS, local_names  # Slow for a hook to import.

    given = {*local_names(), *DOWNLOADS}
    return [name for name in found if name not in given]


def _files_naming(project: Project, names: list[str]) -> dict[str, list[str]]:
    """Return the names that each file has as a word. Only what changed is searched again."""
    repo, cache, tree = project.projects.repo, project.projects.cache, project.snapshot.tree
    key = f"variables-{fingerprint(names)}"
    last = cache.get(key)
    naming: dict[str, list[str]] = {}
    paths: list[str] = []
    if last and repo.objects.lookup(last["tree"]):
        changed = set(changed_paths(repo.objects, last["tree"], tree))
        if not changed:
            return dict(last["files"])
        if len(changed) <= _MOST_PATHS:
            naming = {path: named for path, named in last["files"].items() if path not in changed}
            paths = [f":(top,literal){path}" for path in changed]
    options = ("-EwoIz", "--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules")
    found = repo.attempt("grep", *options, "-e", "|".join(names), tree, "--", *paths)
    if found.code not in (0, 1):
        raise CannotCheck("git_failed", f"git grep failed: {found.stderr.strip()}")
    for path, name in set(re.findall(rf"{tree}:([^\0]+)\0(\w+)\n", found.stdout)):
        if not is_document(path) and path not in _OURS:
            naming.setdefault(path, []).append(name)
    cache.put(key, {"tree": tree, "files": naming})
    return naming
