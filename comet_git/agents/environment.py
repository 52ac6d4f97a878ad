"""The user's variables that reach an agent."""

import os

from comet_git.model.agent import AgentConfig
from comet_git.model.agent_kinds import KINDS


def forwarded(config: AgentConfig) -> dict[str, str]:
    """The only variables of the user's that this agent ever sees."""
    kind = KINDS[config.kind]
    names = (*kind.keys, *kind.addresses, *config.env)
    return {name: os.environ[name] for name in names if os.environ.get(name)}
