"""What each key of the config is to a verdict: an input, policy, or neither.

A file that a key names has that key's role. The key of cached verdicts, the paths that the hook's
fast path watches, the loosening check and the approvals all derive from `SETTINGS`.
"""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import Any, NamedTuple

from comet_git.model.codec import encode
from comet_git.model.config import Config
from comet_git.model.frontmatter import STEERING_KEYS
from comet_git.model.policy import Policy
from comet_git.model.sandbox import SandboxConfig, SandboxKind
from comet_git.policy import loosening
from comet_git.policy.sequential import contradiction
from comet_git.policy.skill_bars import pattern_sets, with_entries


class SettingRole(Enum):
    INPUT = "input"
    """Read from the commit and fingerprinted, so an edit needs new evidence."""
    POLICY = "policy"
    """Read from the default branch. Loosening it is approvable as `loosen_policy`."""
    NEITHER = "neither"


class Setting(NamedTuple):
    role: SettingRole
    loosens: Callable[[Any, Any], bool] = loosening.changed
    names_files: bool = False
    """Whether its value may name files that no Skill reads. What a Skill reads is traced."""
    is_agent: bool = False
    """Whether an edit is approvable as `change_agent`."""
    confines: bool = False
    """Whether only an edit that `loosens` it is approvable as `change_agent`."""
    judges_any_path: bool = False
    """Whether, while it is set, a push that touches no input can be refused."""
    reads_policy: bool = False
    """Whether `loosens` takes both policies whole, since the key takes the place of others."""


_INPUT, _NEITHER = Setting(SettingRole.INPUT), Setting(SettingRole.NEITHER)
_INPUT_FILE = Setting(SettingRole.INPUT, names_files=True)


def _policy(loosens: Callable[[Any, Any], bool], *, judges_any_path: bool = False) -> Setting:
    return Setting(SettingRole.POLICY, loosens, judges_any_path=judges_any_path)


def _bars(loosens: Callable[[Policy, Policy], bool]) -> Setting:
    return Setting(SettingRole.POLICY, loosens, reads_policy=True)


def _agent(section: str) -> dict[str, Setting]:
    """Return the settings of an agent whose output becomes evidence."""
    keys = {
        "kind": _INPUT,
        "model": _INPUT,
        "command": _INPUT_FILE,
        "env": _NEITHER,
        "price": _NEITHER,
    }
    return {f"{section}.{key}": setting._replace(is_agent=True) for key, setting in keys.items()}


def _sandbox(section: str) -> dict[str, Setting]:
    image = _INPUT._replace(is_agent=True)
    limits = dict.fromkeys(("network", "memory", "cpus", "processes"), _NEITHER)
    # Like `programs`, these decide which trials count, and are in no fingerprint.
    paths = Setting(SettingRole.INPUT, loosening.gained, confines=True)
    confine = paths._replace(loosens=loosening.lowered)
    keys = {"kind": image, "image": image, **limits}
    keys |= {"confine": confine, "read": paths, "write": paths}
    return {f"{section}.{key}": setting for key, setting in keys.items()}


# Stored approvals list the policy's edits in this order, so a new key may go anywhere, but none may
# move. `*` stands for any name.
SETTINGS: Mapping[str, Setting] = {
    "version": _NEITHER,
    # It changes the values of the keys that hold patterns, and counts as an edit of those.
    "patterns": _NEITHER,
    "gate.draft_refs": _policy(loosening.gained),
    "gate.freshness": _policy(loosening.counts_other_commits),
    "gate.min_trials": _policy(loosening.lowered),
    "gate.min_pass_rate": _policy(loosening.lowered),
    "gate.confidence": _bars(loosening.confidence_loosened),
    "gate.skills": _bars(loosening.skills_loosened),
    "gate.allow_carry": _policy(loosening.carries_more),
    "gate.judged_share": _policy(loosening.lowered),
    "gate.legacy": _policy(loosening.adopts_more),
    "gate.judged_tasks": _policy(loosening.raised),
    "gate.baseline": _policy(loosening.changed),
    "gate.min_lift": _policy(loosening.lowered),
    "gate.min_pass_hat_k": _policy(loosening.floor_lowered),
    "gate.rubric_floors": _policy(loosening.floor_lowered),
    "gate.no_regression": _policy(loosening.lowered),
    "gate.require_help": _policy(loosening.lowered),
    "gate.require_change": _policy(loosening.lost, judges_any_path=True),
    "gate.require_checks": _policy(loosening.lowered, judges_any_path=True),
    "gate.require_signatures": _policy(loosening.lowered),
    "gate.signers": _policy(loosening.signers_loosened),
    "gate.require_agent": _policy(loosening.widened),
    "gate.require_model": _policy(loosening.widened),
    "gate.require_sandbox": _policy(loosening.widened),
    "gate.require_approval": _policy(loosening.fewer_approvals),
    "gate.release_tags": _policy(loosening.lost),
    "gate.allow_waivers": _policy(loosening.raised),
    "gate.max_waiver_days": _policy(loosening.raised),
    "gate.allow_purge": _policy(loosening.raised),
    "gate.ledger_branch": _policy(loosening.changed),
    "skills.exclude": _policy(loosening.gained),
    "skills.ignore": _policy(loosening.gained),
    "skills.ignore_frontmatter": _policy(loosening.gained),
    # A commit's own list is read too, and what it names is fingerprinted.
    "guides.*.files": _policy(loosening.lost_from_all),
    "guides.*.tasks": _INPUT,
    "skills.overrides.*.needs": _INPUT,
    "skills.overrides.*.tasks": _INPUT,
    "skills.overrides.*.requires": _INPUT,
    "skills.overrides.*.contract": _INPUT,
    "skills.overrides.*.guard": _INPUT,
    "skills.overrides.*.distractors": _INPUT,
    "skills.overrides.*.programs": _INPUT,
    "skills.overrides.*.known_failures": _INPUT,
    # No bar reads a further treatment's trials.
    "skills.overrides.*.treatments": _NEITHER,
    # Of a profile, only the checks of a dimension with a floor are inputs.
    "skills.overrides.*.profile": _INPUT_FILE,
    "eval.profile": _INPUT_FILE,
    "eval.persona": _INPUT_FILE,
    "eval.trials": _NEITHER,
    "eval.jobs": _NEITHER,
    "eval.retries": _NEITHER,
    "eval.backoff": _NEITHER,
    "eval.keep_mb": _NEITHER,
    "eval.keep_total_mb": _NEITHER,
    "improver": _NEITHER,
    "eval.record_text": _NEITHER,
    **_agent("agent"),
    **_agent("simulator"),
    **_agent("judge"),
    # The loop's inputs are those of a change: its candidate holds the config.
    **_agent("loop.verifier"),
    **_sandbox("sandbox"),
    **_sandbox("loop.sandbox"),
    "loop.setup": _policy(loosening.setup_loosened),
    "loop.checks": _policy(loosening.checks_loosened),
    "loop.caches": _policy(loosening.gained),
    "loop.jobs": _NEITHER,
    "loop.run_on_push": _NEITHER,
    "loop.env": _INPUT,
    "loop.ci_unused": _INPUT,
    "loop.ci_without": _INPUT,
    "loop.builder": _NEITHER,
    "loop.verifier_timeout": _NEITHER,
    "loop.builder_timeout": _NEITHER,
    "loop.max_verify_failures": _NEITHER,
}
_POLICY_KEYS = [key for key, setting in SETTINGS.items() if setting.role is SettingRole.POLICY]


class SettingEdit(NamedTuple):
    """One setting that differs, with its values as JSON."""

    key: str
    before: Any
    after: Any
    loosens: bool


def value_of(config: Config, key: str) -> Any:
    """Return a key's value: None in a section that is unset, and a list for a key with `*`."""
    if key == "gate.require_approval" and config.gate.approvers:
        return config.gate.approvers
    section, star, rest = key.partition(".*.")
    value: Any = config
    for name in section.split("."):
        value = None if value is None else getattr(value, name)
    return [getattr(entry, rest) for entry in value.values()] if star else value


def policy_values(config: Config) -> dict[str, Any]:
    """Return every policy key's value, as JSON."""
    return {key: encode(value_of(config, key)) for key in _POLICY_KEYS}


def _loosens(key: str, before: Config, after: Config) -> bool:
    setting = SETTINGS[key]
    compared = "gate" if setting.reads_policy else key
    return setting.loosens(value_of(before, compared), value_of(after, compared))


def policy_edits(before: Config, after: Config) -> list[SettingEdit]:
    had_checks = any(check.decides for check in before.loop.checks)
    edits = []
    for key in _POLICY_KEYS:
        old, new = value_of(before, key), value_of(after, key)
        if old == new:
            continue
        loosens = _loosens(key, before, after)
        # A commit's new checks apply to it at once, and stored approvals do not name such edits.
        if not key.startswith("loop.") or (had_checks and loosens):
            edits.append(SettingEdit(key, encode(old), encode(new), loosens))
    return edits


def named_files(config: Config) -> Iterator[str]:
    """Yield each word of the config that may be the path of an input."""
    for key in (key for key, setting in SETTINGS.items() if setting.names_files):
        value = value_of(config, key)
        words = value if isinstance(value, tuple | list) else [value]
        yield from (posixpath.normpath(word) for word in words if word)


def agent_keys() -> dict[str, list[str]]:
    """Return the keys that `change_agent` covers, by section."""
    sections: dict[str, list[str]] = {}
    for key in (key for key, setting in SETTINGS.items() if setting.is_agent):
        sections.setdefault(key.rpartition(".")[0], []).append(key)
    return sections


def opening_edits(before: Config, after: Config) -> dict[str, Any]:
    """Return the edits that let a local process reach more, each with its values as JSON."""
    usual, edits = SandboxConfig(SandboxKind.LOCAL), {}
    for key in (key for key, setting in SETTINGS.items() if setting.confines):
        section, _, name = key.rpartition(".")
        old = getattr(value_of(before, section) or before.sandbox or usual, name)
        new = getattr(value_of(after, section) or usual, name)
        if SETTINGS[key].loosens(old, new):
            edits[key] = encode([old, new])
    return edits


def judges_any_path(config: Config) -> bool:
    """Return whether this policy can refuse a push that touches no input."""
    return any(
        setting.judges_any_path and value_of(config, key) for key, setting in SETTINGS.items()
    )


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
