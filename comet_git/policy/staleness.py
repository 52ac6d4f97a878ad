"""Saying what changed since a Skill was last evaluated."""

from itertools import chain

from comet_git.model.cell import Inputs, Setup
from comet_git.model.evidence import Evidence
from comet_git.model.policy import Freshness, Policy
from comet_git.model.records import Run
from comet_git.model.wording import short, some


def describe_setup(setup: Setup) -> dict[str, str]:
    """What a run records of its set-up, to name the part that changed."""
    parts = {
        "agent": setup.agent and str(setup.agent.config.kind),
        "model": setup.agent and setup.agent.config.model,
        "sandbox": setup.sandbox and str(setup.sandbox.kind),
        "image": setup.sandbox and setup.sandbox.image,
    }
    return {name: part for name, part in parts.items() if isinstance(part, str)}


def is_current(policy: Policy, inputs: Inputs, run: Run) -> bool:
    same_commit = policy.freshness is Freshness.CONTENT or run.commit == inputs.commit
    return run.inputs == inputs.digest and same_commit


def staleness(policy: Policy, inputs: Inputs, evidence: Evidence) -> tuple[str, str] | None:
    """A reason code and a reason, if trials were run on other inputs."""
    others = [run for run in evidence.runs() if not is_current(policy, inputs, run)]
    others.sort(key=lambda run: (run.inputs == inputs.digest, run.created), reverse=True)
    earlier = (run for run in others if run.inputs == inputs.digest or not evidence.is_later(run))
    last = next(filter(evidence.was_tried, chain(earlier, reversed(others))), None)
    if last is None:
        return None
    evaluated = f"evaluated at {short(last.commit)}"
    if last.inputs == inputs.digest:
        return "other_commit", f"{evaluated}; the policy counts only trials of this very commit"
    prefix = inputs.skill.path + "/"
    files = {path for path, _ in last.manifest.items() ^ inputs.manifest.items()}
    parts = {name for name, _ in last.setup.items() ^ describe_setup(inputs.setup).items()}
    changed = sorted(path.removeprefix(prefix) for path in files)
    changed += [f"the {name}" for name in sorted(parts)]
    what = some(changed) or "its set-up"
    if evidence.is_later(last):
        return "inputs_changed", f"first {evaluated}, a later commit; by then {what} had changed"
    return "inputs_changed", f"{evaluated}; since then {what} changed"
