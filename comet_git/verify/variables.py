"""Hold back a check's pass that lacked a variable, since a test may skip itself without one.

That is one which `loop.env` lists, or one of the user's shell that is named in the check's command,
its output or a file that it read. Forwarding the second kind unasked could leak a secret. So the
user gives the variable, or declines it in `git config comet.without`.
"""

import os
import re
import shlex
from collections.abc import Collection, Mapping
from functools import cached_property

from comet_git.gate import Gate, ProjectCheck
from comet_git.git.snapshot import changed_paths
from comet_git.model.ci import GITHUB_FILE, GITLAB_FILE
from comet_git.model.commands import Command, chain, comet, shell
from comet_git.model.config import CONFIG_PATH, REGISTRY_VARIABLES, LoopConfig
from comet_git.model.errors import CannotCheck
from comet_git.model.files import covers
from comet_git.model.wording import some
from comet_git.project.check_inputs import PACKAGE_FILES, is_document
from comet_git.project.project import Project
from comet_git.sandbox.user_shell import local_variables
from comet_git.verify.limits import strangers
from comet_git.verify.options import CheckOptions, same_again
from comet_git.verify.reads import paths_in
from comet_git.verify.workspaces import DOWNLOADS

SETTING = "comet.without"
# What a login, a terminal, Git or a CI service sets, and what the sandbox has its own of.
_AUTOMATIC = re.compile(
    r"HOME|TMPDIR|LANG|USER|LOGNAME|HOSTNAME|MAIL|SHELL|SHLVL|PWD|OLDPWD|VIRTUAL_ENV|CONDA_PREFIX"
    r"|TERM|COLORTERM|COLUMNS|LINES|CI|(LC|XDG|TERM|GIT|CI|GITLAB|GITHUB|RUNNER)_\w+(?<!TOKEN)"
)
_NAME = re.compile(r"[A-Z][A-Z0-9_]+")
_OURS = (CONFIG_PATH, GITHUB_FILE, GITLAB_FILE)
_KEY = "named variables"
_MOST_PATHS = 200


class VariableNeeded(CannotCheck):
    def __init__(self, message: str, next: Command) -> None:
        super().__init__("variable_needed", message, next)


class Variables:
    """The variables that a commit's checks may want."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def wanted(self, names: Collection[str]) -> list[str]:
        """Return those of the names without which a pass is in doubt."""
        if not (names := _chosen_by_user(names)):
            return []
        declined = re.findall(r"\w+", " ".join(self._project.projects.repo.settings(SETTING)))
        return [name for name in names if name not in declined]

    @cached_property
    def _in_shell(self) -> list[str]:
        return _chosen_by_user(
            [n for n, value in os.environ.items() if value and _NAME.fullmatch(n)]
        )

    @cached_property
    def _naming(self) -> dict[str, list[str]]:
        return _files_naming(self._project, self._in_shell)

    def unlisted(
        self,
        check: ProjectCheck,
        given: LoopConfig,
        read: Collection[str] | None = None,
        output: bytes = b"",
    ) -> dict[str, str]:
        """Return the shell's variables that a check is not `given`, each with where it is named.

        Of the files, only those in `read` count, or with None all.
        """
        if not (check.check.run and check.check.decides):
            return {}
        lacking = set(self._in_shell).difference(check.loop.env, given.env)
        return self._places(lacking, f"the check {check.name}", check.check.run, read, output)

    def unlisted_for_setup(self, loop: LoopConfig, output: bytes) -> dict[str, str]:
        """Return the same for a setup that has failed, so that its reads are not known."""
        lacking = set(self.wanted(self._in_shell)).difference(loop.env)
        if not (loop.setup and lacking):
            return {}
        own = (*loop.setup.inputs, *PACKAGE_FILES, *paths_in(loop.setup.run))
        read = [path for path in self._naming if covers(path, own)]
        return self._places(lacking, "the setup", loop.setup.run, read, output)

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

    def may_lack(self, check: ProjectCheck, given: LoopConfig) -> bool:
        """Return whether a check would be held back if it read every file."""
        return bool(self.wanted(self.unlisted(check, given)))


def _chosen_by_user(names: Collection[str]) -> list[str]:
    """Return the names but for those that are automatic, or that every check gets."""
    found = []
    for name in sorted(names):
        if not (_AUTOMATIC.fullmatch(name) or REGISTRY_VARIABLES.fullmatch(name)):
            found.append(name)
    given = {*local_variables(), *DOWNLOADS} if found else ()
    return [name for name in found if name not in given]


def failure_notes(gate: Gate, step: str, unlisted: Mapping[str, str]) -> list[str]:
    """Return a note on the variables that a failed check or setup may have needed."""
    if not unlisted or not _can_be_given(gate):
        return []
    places = some([f"{name} (in {place})" for name, place in sorted(unlisted.items())], 10)
    return [f"{step} did not get your {places}; if it must, run: {_listing(sorted(unlisted))}"]


def _can_be_given(gate: Gate) -> bool:
    """Return whether a commit gets the variables that HEAD lists."""
    return gate.project.is_preview or gate.is_head or not strangers(gate)


def refusal(gate: Gate, options: CheckOptions, places: Mapping[str, str | None]) -> VariableNeeded:
    """Return the error for passes that lacked these variables, with the command that leads on.

    Each has the place that names it, or None if `loop.env` lists it.
    """
    names = sorted(places)
    unset = [name for name in names if not os.environ.get(name)]
    lines = [f"a check passed without {some(names, 10)}, so it may have skipped a test"]
    for name in names[:10]:
        if name in unset:
            why = "loop.env lists it, but it is not set"
        elif places[name]:
            why = f"your shell has it and {places[name]} names it, but loop.env does not"
        else:
            why = "that commit's loop.env lists it, but not HEAD's or the default branch's"
        lines.append(f"  {name}: {why}")
    again, does = same_again(gate, options), "gives the checks what they lack"
    if unset == names:
        command = after_asking_for(unset, again)
    elif _can_be_given(gate):
        command = _listing([name for name in names if name not in unset])
    else:
        once = ["git", "-c", f"{SETTING}={' '.join(names)}", "comet", "verify", *again.args]
        command, does = shell(shlex.join(once)), "does without, since this is someone else's code"
    decline = shlex.join(["git", "config", "--add", SETTING, " ".join(names)])
    lines.append(f"The next command {does}. To do without from now on: {decline}")
    return VariableNeeded("\n".join(lines), command)


def _listing(names: Collection[str]) -> Command:
    return comet("init", *(f"--env={name}" for name in names))


def after_asking_for(names: Collection[str], command: Command) -> Command:
    """Return a command that reads each variable from the terminal, and then runs `command`."""
    asks = [shell(f"printf '{n}=' && read -r {n} && export {n}") for n in sorted(names)]
    return chain(*asks, command)


def _files_naming(project: Project, names: list[str]) -> dict[str, list[str]]:
    """Return the names that each file has as a word. Only what changed is searched again."""
    repo, cache, tree = project.projects.repo, project.projects.cache, project.snapshot.tree
    last = cache.get(_KEY)
    naming: dict[str, list[str]] = {}
    paths: list[str] = []
    if last and last["names"] == names and repo.objects.lookup(last["tree"]):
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
    cache.put(_KEY, {"tree": tree, "names": names, "files": naming})
    return naming
