"""Settings that fit the schema, and still could not work."""

from comet_git.model.config import Config
from comet_git.model.frontmatter import STEERING_KEYS
from comet_git.policy.sequential import contradiction
from comet_git.policy.skill_bars import pattern_sets, with_entries


def config_problem(config: Config) -> str | None:
    """Return the first such key, with the reason."""
    for key in config.skills.ignore_frontmatter:
        if key.lower().replace("_", "-") in STEERING_KEYS:
            return f"skills.ignore_frontmatter: {key} steers the agent, so it cannot be ignored"
    for patterns in ((), *pattern_sets(config.gate.skills)):
        confidence = with_entries(config.gate, patterns).confidence
        if confidence and (problem := contradiction(confidence)):
            place = f"gate.skills: {' with '.join(map(repr, patterns))}: " if patterns else "gate."
            return f"{place}confidence: {problem}"
    return None
