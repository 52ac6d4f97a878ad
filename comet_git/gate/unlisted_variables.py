"""Find the variables of the user's shell that a check does not get, and that lack an answer.

A test may skip itself for want of any of them, in silence. Only the real value could show that, and
it may be a secret. So no pass counts until the user has said which are needed. `verify` and the
gate both ask here, so that in one shell they agree.
"""

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote

from comet_git.gate.runner_defaults import RUNNER_DEFAULTS, runner_defaults
from comet_git.git.default_branch import last_seen
from comet_git.git.remote import usual_remote
from comet_git.git.repository import Repository
from comet_git.git.snapshot import changed_paths
from comet_git.git.store import OPEN_QUESTIONS, Store
from comet_git.model.ci import GITLAB_PIPELINE
from comet_git.model.codec import decode
from comet_git.model.commands import Command, comet
from comet_git.model.config import CONFIG_PATH, REGISTRY_VARIABLES, LoopConfig
from comet_git.model.errors import CannotCheck
from comet_git.model.fingerprint import fingerprint
from comet_git.policy.automatic_variables import is_automatic, is_of_call
from comet_git.policy.predefined_variables import ONLY_IN_JOBS, is_ci_job, predefined
from comet_git.project.check_inputs import is_document
from comet_git.project.project import Project, is_readable

UNUSED = "comet.unused"
"""The Git setting for the variables that no check needs, until the project names one."""
DECLINED = "comet.without"
"""The one for those that the checks do without, even so."""
ANSWER_VARIABLES = comet("init", "--env", "-")

Variables = Mapping[str, str]
"""Their names, each with what names it in the project. That is empty if nothing does."""

LISTED = "loop.env"
"""What names a variable that a CI job should have, and lacks."""
NAME = re.compile(r"[\w.~%*-]+", re.ASCII)
"""A name in an answer, percent-encoded. No shell can set some, such as `spring.profiles.active`."""
_CI_FILES = (".github/", ".gitlab/", GITLAB_PIPELINE)
_SET_IN_CI_FILE = re.compile(r"(?<![$\w])(?<!\$\{)(\w+)['\"]?[:=]")
_MOST_PATHS = 200
_ASKED = "variables"


class Answer(NamedTuple):
    """What the user has said of the variables that the checks do not get."""

    unused: frozenset[str] = frozenset()
    """Names, or patterns with `*`."""
    declined: frozenset[str] = frozenset()

    def with_committed(self, loops: Sequence[LoopConfig]) -> "Answer":
        """Return this answer with those for CI jobs, which keep no Git config."""
        return Answer(
            self.unused.union(*(loop.ci_unused for loop in loops)),
            self.declined.union(*(loop.ci_without for loop in loops)),
        )

    def leaves_open(self, variables: Variables) -> Variables:
        patterns = [entry for entry in self.unused if "*" in entry]

        def is_unused(name: str) -> bool:
            return name in self.unused or any(fnmatchcase(name, form) for form in patterns)

        return {
            name: place
            for name, place in variables.items()
            if name not in self.declined and (place or not is_unused(name))
        }


class UnlistedVariables:
    """Those of this shell, for one commit or the work tree."""

    def __init__(self, project: Project) -> None:
        self._project, self._repo = project, project.projects.repo

    def lacking(
        self, given: Collection[str], listed: Collection[str], command: str, output: str = ""
    ) -> Variables:
        """Return those that a command with this output is not `given`, `listed` ones too."""
        found = {name: "" for name in self._in_shell if name not in given}
        # Many projects mention TERM, and that tells nothing new.
        chosen = [name for name in found if not is_automatic(name)]
        texts = (("the output", output), ("the command", command))
        for place, text in texts if chosen else ():
            found |= dict.fromkeys(_among(set(re.findall(r"\w+", text)), chosen), place)
        files = {name: path for name, path in self._naming.items() if name not in given}
        return found | files | {name: "that commit's loop.env" for name in found if name in listed}

    def unanswered(self, variables: Variables) -> Variables:
        """Return those on which the user must say whether the checks need them."""
        return self._answer.leaves_open(variables)

    def open(self) -> Variables:
        """Return those without an answer: of this shell, and of any that a refusal came from."""
        loop = self._project.config.loop
        commands = " ".join(check.run or "" for check in loop.checks)
        found = merged(OpenQuestion(self._repo).read(), self.lacking(loop.env, (), commands))
        return self.unanswered({n: place for n, place in found.items() if n not in loop.env})

    def unset(self, listed: Iterable[str]) -> list[str]:
        """Return those of `loop.env` that are not set, and without which a pass is in doubt."""
        chosen = (name for name in listed if not (os.environ.get(name) or is_automatic(name)))
        names = _not_built_in(name for name in chosen if not REGISTRY_VARIABLES.fullmatch(name))
        return [n for n in names if n not in ONLY_IN_JOBS and n not in self._answer.declined]

    @cached_property
    def _answer(self) -> Answer:
        answer = Answer(_names_in(self._repo, UNUSED), _names_in(self._repo, DECLINED))
        if not is_ci_job(os.environ):
            return answer
        # A job that is run again has its old commit, and needs the answer that has landed since.
        remote = usual_remote(self._repo)
        tips = (self._repo.commit_at("HEAD"), last_seen(remote).tip if remote else None)
        projects = (self._project, *(self._project.projects.at(tip) for tip in tips if tip))
        answer = answer.with_committed([p.config.loop for p in projects if is_readable(p)])
        if RUNNER_DEFAULTS in answer.unused:
            return answer._replace(unused=answer.unused | runner_defaults())
        return answer

    @cached_property
    def _in_shell(self) -> list[str]:
        shell = (name for name, value in os.environ.items() if not is_of_call(name, value))
        return _not_built_in(quote(os.fsencode(name), safe="") for name in shell if name)

    @cached_property
    def _naming(self) -> dict[str, str]:
        """Return a file that names each variable, if there is one."""
        # With those of a job's other events, so that a release is not the first to ask.
        known = sorted(predefined(os.environ).union(self._in_shell))
        names = [name for name in known if name.isidentifier() and not is_automatic(name)]
        found: dict[str, str] = {}
        for path, named in sorted(_files_naming(self._project, names).items()) if names else ():
            if path.startswith(_CI_FILES):
                # It also mentions the service's variables, and the secrets of other jobs.
                text = (self._project.snapshot.read(path) or b"").decode(errors="replace")
                named = [name for name in _SET_IN_CI_FILE.findall(text) if name in named]
            found = dict.fromkeys(named, path) | found
        return found


class OpenQuestion:
    """The variables that refusals have asked about, kept until the user answers.

    An editor or an agent has another shell than the terminal in which the answer is given.
    """

    def __init__(self, repo: Repository) -> None:
        self._store = Store(repo.state_dir, OPEN_QUESTIONS)

    def read(self) -> Variables:
        try:
            return decode(dict[str, str], json.loads(self._store.read(_ASKED) or b""))
        except ValueError:
            return {}

    def add(self, variables: Variables) -> None:
        with suppress(OSError):  # The answer then covers the shell in which it is given.
            self._store.write(_ASKED, json.dumps(merged(self.read(), variables)).encode())

    def close(self) -> None:
        self._store.path(_ASKED).unlink(missing_ok=True)


def merged(earlier: Variables, later: Variables) -> Variables:
    """Return the variables of both, each with a place if either has one."""
    return {**earlier, **{name: place or earlier.get(name, "") for name, place in later.items()}}


def as_asked(variables: Variables) -> Variables:
    """Return the variables, in a job with one entry for the runner's that nothing names."""
    usual = runner_defaults() if is_ci_job(os.environ) else ()
    return {RUNNER_DEFAULTS if n in usual and not at else n: at for n, at in variables.items()}


def ask_about(repo: Repository, variables: Variables) -> Command:
    """Keep the question for the user, and return the command that takes the answer."""
    if not is_ci_job(os.environ):
        OpenQuestion(repo).add(variables)
        return ANSWER_VARIABLES
    # The answer is given on another machine, so the command holds the question.
    by_place: dict[str, list[str]] = {}
    for name, place in sorted(as_asked(variables).items()):
        by_place.setdefault(place, []).append(name)
    groups = (f"{','.join(names)}{at and ':'}{at}" for at, names in sorted(by_place.items()))
    return comet("init", *(f"--ci-env={group}" for group in groups))


def _names_in(repo: Repository, setting: str) -> frozenset[str]:
    return frozenset(NAME.findall(" ".join(repo.settings(setting))))


def _among(words: Iterable[str], names: Collection[str]) -> list[str]:
    """Return the names among the words. A settings class has `DATABASE_URL` as `database_url`."""
    found = {word.lower() if "_" in word else word for word in words}
    return [name for name in names if (name.lower() if "_" in name else name) in found]


def _not_built_in(names: Iterable[str]) -> list[str]:
    """Return the names but for those that every check gets."""
    if not (found := sorted(set(names) - {"PATH"})):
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
    plain = ("--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules")
    found = repo.attempt("grep", *plain, "-IEwoiz", "-e", "|".join(names), tree, "--", *paths)
    if found.code not in (0, 1):
        raise CannotCheck("git_failed", f"git grep failed: {found.stderr.strip()}")
    for path, word in set(re.findall(rf"{tree}:([^\0]+)\0(\w+)\n", found.stdout)):
        if not is_document(path) and path != CONFIG_PATH and (named := _among([word], names)):
            naming.setdefault(path, []).extend(named)
    cache.put(key, {"tree": tree, "files": naming})
    return naming
