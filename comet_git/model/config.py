"""`.comet-git/config.yaml`, as values."""

import posixpath
import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict

from comet_git.model.agent import AgentConfig
from comet_git.model.check import Check
from comet_git.model.codec import decode
from comet_git.model.files import CONFIG_FOLDER
from comet_git.model.policy import Policy
from comet_git.model.sandbox import SandboxConfig

CONFIG_PATH = f"{CONFIG_FOLDER}/config.yaml"


REGISTRY_VARIABLES = re.compile(
    r"(?i:npm_config_registry)|PIP_(EXTRA_)?INDEX_URL|UV_(DEFAULT_INDEX|INDEX_URL)|GOPROXY"
)
"""They name a package registry. `init` lists those that are set, or a setup might not reach it."""


class LoopSetup(Struct, frozen=True):
    run: str
    inputs: tuple[str, ...] = ()
    timeout: float = 1800.0
    history: str | None = None
    """`tags` where the user declares that the setup takes nothing from Git but a version.

    The version's distance and hash are then those of the commit that the setup last ran on.
    """


class LoopConfig(Struct, frozen=True):
    setup: LoopSetup | None = None
    checks: tuple[Check, ...] = ()
    env: tuple[str, ...] = ()
    """Names of variables to forward to the setup and the project's checks."""
    ci_unused: tuple[str, ...] = ()
    ci_without: tuple[str, ...] = ()
    """With `ci_unused`, a CI job's answer on its other variables. A clone's is in Git's config."""
    caches: tuple[str, ...] = ()
    """Paths that may be kept between runs, since the checks' tools keep them up to date."""
    jobs: int = 1
    run_on_push: bool = False
    """Whether the pre-push hook runs the checks that a tip lacks. The default branch's counts."""
    sandbox: SandboxConfig | None = None
    """The loop's sandbox, in place of the one that trials use."""
    verifier: AgentConfig | None = None
    builder: AgentConfig | None = None
    verifier_timeout: float = 1800.0
    builder_timeout: float = 3600.0
    max_verify_failures: int = 5


class TreatmentConfig(Struct, frozen=True):
    skills: tuple[str, ...] | None = None
    """Paths of the Skills to install; None means the Skill under evaluation."""
    contract: str | None = None
    guard: str | None = None


class SkillOverride(Struct, frozen=True):
    needs: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    known_failures: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    contract: str | None = None
    guard: str | None = None
    profile: str | None = None
    distractors: tuple[str, ...] | None = None
    treatments: Mapping[str, TreatmentConfig] = field(default_factory=dict)


class SkillsConfig(Struct, frozen=True):
    exclude: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    ignore_frontmatter: tuple[str, ...] = ()
    overrides: Mapping[str, SkillOverride] = field(default_factory=dict)


def programs_of(config: SkillsConfig, path: str) -> tuple[str, ...]:
    """Return a Skill's `programs`, with those of the Skills that it `needs`."""
    own = config.overrides.get(path, SkillOverride())
    names = list(own.programs)
    for needed in own.needs:
        names += config.overrides.get(posixpath.normpath(needed), SkillOverride()).programs
    return tuple(dict.fromkeys(names))


class LimitedSkillsConfig(SkillsConfig, frozen=True):
    """A commit's `skills` section, under a policy with another `ignore` list or other rules."""

    policy_ignore: tuple[str, ...] | None = None
    # Old data: a past push or release is judged on the files that each Skill had then.
    is_first_reading: bool = False


def is_first_reading(config: SkillsConfig) -> bool:
    return isinstance(config, LimitedSkillsConfig) and config.is_first_reading


def as_first_read(config: SkillsConfig) -> SkillsConfig:
    return LimitedSkillsConfig(**{**asdict(config), "is_first_reading": True})


class GuideConfig(Struct, frozen=True):
    files: tuple[str, ...]
    tasks: tuple[str, ...] = ()


class EvalConfig(Struct, frozen=True):
    trials: int = 3
    jobs: int = 4
    retries: int = 2
    backoff: float = 10.0
    profile: str = "generic"
    persona: str | None = None
    keep_mb: float = 10.0
    keep_total_mb: float = 500.0
    record_text: bool = False


class Config(Struct, frozen=True):
    skills: SkillsConfig = field(default_factory=SkillsConfig)
    agent: AgentConfig | None = None
    simulator: AgentConfig | None = None
    judge: AgentConfig | None = None
    improver: AgentConfig | None = None
    sandbox: SandboxConfig | None = None
    eval: EvalConfig = field(default_factory=EvalConfig)
    gate: Policy = field(default_factory=Policy)
    loop: LoopConfig = field(default_factory=LoopConfig)
    guides: Mapping[str, GuideConfig] = field(default_factory=dict)
    patterns: str = "plain"


def config_from(document: Mapping[str, Any]) -> Config:
    """Return the values of a valid config."""
    gate = document.get("gate") or {}
    if isinstance(numbers := gate.get("require_approval"), dict):
        gate = {**gate, "require_approval": list(numbers), "approvers": numbers}
        document = {**document, "gate": gate}
    return decode(Config, document)
