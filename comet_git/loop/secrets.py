"""Text from agents and checks, made fit for a commit or a record."""

from comet_git.agents.secrets import redact
from comet_git.model.agent import AgentConfig, AgentKind
from comet_git.model.config import Config


def scrubbed(text: str, config: Config, most: int) -> str:
    """Without the forwarded variables' values, and at most `most` characters long."""
    loop = config.loop
    holders = (
        config.agent,
        loop.verifier,
        loop.builder,
        AgentConfig(AgentKind.COMMAND, env=loop.env),
    )
    text = redact(text.encode(errors="replace").decode().strip(), filter(None, holders))
    return text if len(text) <= most else text[: most - 3] + "..."
