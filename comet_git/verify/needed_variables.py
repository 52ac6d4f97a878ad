"""Keep a check from passing without a variable that it has failed with.

A test may skip itself without one, and any edit would then seem to repair it. On other files than
the failure's, only the clone that saw it asks for the variable: a teammate may not have it.
"""

import json
from collections.abc import Collection

from comet_git.gate import ProjectCheck
from comet_git.git.repository import Repository
from comet_git.git.store import CHECK_RESULTS, Store
from comet_git.model.commands import Command, chain, shell
from comet_git.model.fingerprint import fingerprint


class NeededVariables:
    """The variables with which a check has failed in this clone, and not passed since."""

    def __init__(self, repo: Repository, check: ProjectCheck) -> None:
        self._store = Store(repo.state_dir, CHECK_RESULTS)
        self._name = fingerprint([check.definition, "needed variables"])
        self.names = frozenset[str](json.loads(self._store.read(self._name) or b"[]"))

    def save(self, names: Collection[str]) -> None:
        if self.names != set(names):
            self._store.write(self._name, json.dumps(sorted(names)).encode())


def after_asking_for(names: Collection[str], command: Command) -> Command:
    """Return a command that reads each variable from the terminal, and then runs `command`."""
    asks = [shell(f"printf '{n}=' && read -r {n} && export {n}") for n in sorted(names)]
    return chain(*asks, command)
