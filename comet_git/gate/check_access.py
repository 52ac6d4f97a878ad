"""Say which of the user's variables a commit's checks get, and whose commit it is."""

import os
from collections.abc import Iterable

from comet_git.gate.gate import Gate
from comet_git.git.store import CHECK_RESULTS, Store
from comet_git.model.config import REGISTRY_VARIABLES, Config, LoopConfig
from comet_git.model.fingerprint import fingerprint
from comet_git.policy.project_checks import Records
from comet_git.project.project import is_readable


def variables_for(gate: Gate, loop: LoopConfig) -> tuple[str, ...]:
    """Return the names that the checks of `loop` get on the gate's commit.

    A commit cannot list a variable that its tests later turn out to need, so it also gets those
    that were listed since. Of those that only HEAD lists, someone else's commit gets just the ones
    that it lists too. The default branch's are no secret from an author, who could list them.
    """
    if gate.project.is_preview or gate.is_head:
        return (*loop.env, *_listed_since_fork(gate, loop))
    allowed = dict.fromkeys(name for config in trusted_configs(gate) for name in config.loop.env)
    further = [name for name in allowed if name not in loop.env]
    shared = [name for name in further if name in gate.rules.config.loop.env]
    if shared != further and strangers(gate):
        further = shared
    return (*(name for name in loop.env if name in allowed), *further)


def own_values(gate: Gate, loop: LoopConfig) -> list[str]:
    """Return the variables that the checks get here, and whose value may decide their result.

    The ledger holds no values, so a result from another clone does not spare such a run.
    """
    names = variables_for(gate, loop)
    return [n for n in names if os.environ.get(n) and not REGISTRY_VARIABLES.fullmatch(n)]


class PassesHere:
    """The passes that this clone made with the values that the named variables have now."""

    def __init__(self, gate: Gate, names: Iterable[str]) -> None:
        self._store = Store(gate.repo.state_dir, CHECK_RESULTS)
        # Git adds to PATH for a hook, so that one would never match.
        self._values = {name: os.environ[name] for name in names if name != "PATH"}

    def add(self, record_id: str) -> None:
        if self._values:
            self._store.write(self._mark(record_id), b"")

    def suffice(self, records: Records) -> bool:
        """Return whether one of these records is such a pass, or no value matters."""
        marks = (self._mark(found.record.id) for found in records)
        return not self._values or any(self._store.read(mark) is not None for mark in marks)

    def _mark(self, record_id: str) -> str:
        return fingerprint([record_id, self._values])


def _listed_since_fork(gate: Gate, loop: LoopConfig) -> list[str]:
    """Return the default branch's further variables, but for those that this branch took out."""
    further = [name for name in gate.rules.config.loop.env if name not in loop.env]
    fork = gate.fork_point() if further and gate.repo.has_commit(gate.commit) else None
    if not fork or not is_readable(gate.projects.at(fork)):
        return further
    return [name for name in further if name not in gate.projects.at(fork).config.loop.env]


def kept_from(gate: Gate, names: Iterable[str]) -> list[str]:
    """Return those of a check's lacking variables that HEAD lists, and so gives to no stranger."""
    if not (names := list(names)) or takes_variables(gate):
        return []
    return [n for n in names if any(n in config.loop.env for config in trusted_configs(gate))]


def takes_variables(gate: Gate) -> bool:
    """Return whether a commit gets the variables that HEAD lists."""
    return gate.project.is_preview or gate.is_head or not strangers(gate)


def trusted_configs(gate: Gate) -> list[Config]:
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
