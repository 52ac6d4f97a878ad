"""What the gate said, or could have said, when a commit shipped."""

from collections.abc import Iterator
from dataclasses import replace

from comet_git.evidence.gather import gather
from comet_git.evidence.ledger import Ledger
from comet_git.gate.gate import Gate
from comet_git.gate.updates import DefaultBranch
from comet_git.model.cell import Inputs
from comet_git.model.errors import BadInput
from comet_git.model.evidence import Evidence
from comet_git.model.policy import Policy
from comet_git.model.release import Release, VerdictSummary
from comet_git.model.verdict import SkillVerdict
from comet_git.policy.decide import decide
from comet_git.project.project import Project


def best_since(gate: Gate, project: Project, path: str, since: str) -> VerdictSummary:
    """The first verdict that allows the Skill at any time from `since` on, or else today's.

    Git keeps no time of a push. A trial, void or expiry that came later must not turn an
    allowed push into one that got past the gate.
    """
    today = gate.verdict(project, path)
    if today.status.allowed:
        return VerdictSummary.of(today)
    try:
        inputs, policy = gate.inputs(project, path), gate.policy(project)
    except BadInput:
        return VerdictSummary.of(today)
    states = _earlier_states(gate.ledger, policy, inputs, since)
    verdicts = (decide(policy, inputs, evidence) for evidence in states)
    return VerdictSummary.of(next((each for each in verdicts if each.status.allowed), today))


def _earlier_states(
    ledger: Ledger, policy: Policy, inputs: Inputs, since: str
) -> Iterator[Evidence]:
    current = gather(ledger, policy, inputs)
    unvoided = gather(ledger, replace(policy, allow_waivers=False), inputs).trials
    voids = [void.record for void in current.voids if void.trusted]
    run_ends = {trial.run: "" for trials in unvoided.values() for trial in trials}
    for trial in (trial for trials in unvoided.values() for trial in trials):
        run_ends[trial.run] = max(run_ends[trial.run], trial.created)
    grants = [*(each.record.created for each in current.waivers), *(v.created for v in voids)]
    for moment in sorted({max(since, each) for each in (*run_ends.values(), *grants)}):
        voided = {void.run for void in voids if void.created <= moment}
        trials = {
            cell: [t for t in found if t.created <= moment and t.run not in voided]
            for cell, found in unvoided.items()
        }
        yield replace(current, trials=trials, now=moment)


def judge_of_release(default: DefaultBranch, gate: Gate, release: Release) -> Gate | None:
    """The gate as `publish` met it. None where this clone cannot vouch for that policy or ledger.

    The record's own verdict and policy are only its author's word, so neither is taken.
    """
    repo, named = gate.projects.repo, release.policy_commit
    if not named or not release.ledger or not all(map(repo.has_commit, (named, release.ledger))):
        return None
    if not repo.is_ancestor(named, default.tip or release.commit):
        return None
    then = Ledger(repo, release.ledger, gate.projects.objects)
    return Gate(gate.projects, then, named)


def when_released(then: Gate, release: Release) -> SkillVerdict:
    project = then.project(release.commit)
    try:
        inputs, policy = then.inputs(project, release.skill), then.policy(project)
    except BadInput:
        return then.verdict(project, release.skill)
    return decide(policy, inputs, gather(then.ledger, policy, inputs, release.created))
