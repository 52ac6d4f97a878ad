"""Which edits to the config let more through the gate."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from fractions import Fraction
from typing import Any, NamedTuple

from comet_git.model.codec import encode
from comet_git.model.config import Config
from comet_git.model.policy import Freshness, Policy, Signer, SignerRole


class SettingEdit(NamedTuple):
    """One setting that differs, with its values as JSON."""

    key: str
    before: Any
    after: Any
    loosens: bool


def _lowered(before: Any, after: Any) -> bool:
    return before is not None and (after is None or after < before)


def _raised(before: Any, after: Any) -> bool:
    return bool(after > before)


def _gained(before: tuple[str, ...], after: tuple[str, ...]) -> bool:
    return not set(after) <= set(before)


def _lost(before: tuple[str, ...], after: tuple[str, ...]) -> bool:
    return _gained(after, before)


def _widened(before: tuple[str, ...], after: tuple[str, ...]) -> bool:
    """For lists of what is allowed, where an empty one allows everything."""
    return bool(before) and (not after or _gained(before, after))


def _floor_lowered(before: Mapping[Any, Fraction], after: Mapping[Any, Fraction]) -> bool:
    return any(_lowered(floor, after.get(name)) for name, floor in before.items())


def _powers(signers: tuple[Signer, ...]) -> set[tuple[str, str, SignerRole]]:
    revoked = {signer.key_data for signer in signers if signer.revoked}
    active = (signer for signer in signers if signer.key_data not in revoked)
    return {(signer.name, signer.key_data, role) for signer in active for role in signer.roles}


def _signers_loosened(before: tuple[Signer, ...], after: tuple[Signer, ...]) -> bool:
    """Revoking needs nobody's leave, unless no one would be left to approve."""
    had, has = _powers(before), _powers(after)
    approvers = [any(role is SignerRole.APPROVE for *_, role in powers) for powers in (had, has)]
    return not after or not has <= had or approvers == [True, False]


# A setting that is not listed loosens whenever it changes, so that a new one fails closed.
_LOOSENS: Mapping[str, Callable[[Any, Any], bool]] = {
    "draft_refs": _gained,
    "freshness": lambda before, after: after is Freshness.CONTENT,
    "min_trials": _lowered,
    "min_pass_rate": _lowered,
    "legacy": lambda before, after: not set(after.values()) <= set(before.values()),
    "judged_tasks": _raised,
    "min_lift": _lowered,
    "min_pass_hat_k": _floor_lowered,
    "rubric_floors": _floor_lowered,
    "no_regression": _lowered,
    "require_change": _lost,
    "require_signatures": _lowered,
    "signers": _signers_loosened,
    "require_agent": _widened,
    "require_model": _widened,
    "require_sandbox": _widened,
    "require_approval": _lost,
    "allow_waivers": _raised,
    "max_waiver_days": _raised,
    "exclude": _gained,
    "ignore": _gained,
}


def policy_edits(before: Config, after: Config) -> list[SettingEdit]:
    """In `gate`, and in the two `skills` settings that keep files from it."""
    settings = [("gate", field.name) for field in fields(Policy)]
    settings += [("skills", "exclude"), ("skills", "ignore")]
    edits = []
    for section, name in settings:
        old, new = (getattr(getattr(config, section), name) for config in (before, after))
        if old != new:
            loosens = name not in _LOOSENS or _LOOSENS[name](old, new)
            edits.append(SettingEdit(f"{section}.{name}", encode(old), encode(new), loosens))
    return edits
