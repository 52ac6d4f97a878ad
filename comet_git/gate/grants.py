"""Recording what a person allows: `approve`, `evidence waive` and `evidence void`."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

from comet_git.evidence.trust import trusted
from comet_git.gate.approvals import given
from comet_git.gate.gate import Gate, Scope
from comet_git.gate.tags import TAGS, release_tag
from comet_git.model.commands import comet
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput, Rejected
from comet_git.model.grants import Approval, RequiredApproval, Void, Waiver
from comet_git.model.policy import Policy
from comet_git.model.records import Outcome, Run, Trial
from comet_git.model.stamps import new_id, timestamp
from comet_git.project.project import Project

USUAL_WAIVER_DAYS = 14
FEWEST_RUN_DIGITS = 6


class ApprovalStatus(NamedTuple):
    wanted: RequiredApproval
    approved_by: str | None
    """Set where it had been approved before."""


class RunSummary(NamedTuple):
    run: Run
    outcomes: Counter[Outcome]
    voided: bool


def approval_case(gate: Gate, tip: Project, base: str | None, publish: Sequence[str]) -> Scope:
    """`publish` is a Skill and a version as typed, or empty."""
    tag = TAGS + release_tag(tip.find(publish[0]), publish[1]) if publish else None
    return Scope(tip.commit, base, lands=True, tag=tag)


def asked_of(gate: Gate, tip: Project, case: Scope) -> list[ApprovalStatus]:
    def approver(wanted: RequiredApproval) -> str | None:
        approvals = given(gate.ledger, gate.policy(tip), wanted)
        return next((each.who for each in approvals if each.trusted), None)

    return [ApprovalStatus(wanted, approver(wanted)) for wanted in gate.approvals_wanted(case, tip)]


def approve(gate: Gate, tip: Project, wanted: Sequence[RequiredApproval], reason: str) -> None:
    _require_grantor(gate, tip, Approval.KIND)
    approvals = [
        Approval(
            **_stamp(gate, tip),
            action=each.action.value,
            subject=each.subject,
            content=each.content,
            summary=each.summary,
            reason=reason,
        )
        for each in wanted
    ]
    gate.ledger.append(approvals)


def waive(gate: Gate, tip: Project, path: str, reason: str, expires: str | None) -> Waiver:
    policy = _require_waivers(gate, tip, "waivers")
    seconds = time.time()
    waiver = Waiver(
        **_stamp(gate, tip, seconds),
        skill=path,
        inputs=tip.inputs(path).digest,
        reason=reason,
        expires=timestamp(seconds + _length(policy, expires, seconds).total_seconds()),
    )
    _require_grantor(gate, tip, Waiver.KIND)
    gate.ledger.append([waiver])
    return waiver


def _length(policy: Policy, typed: str | None, seconds: float) -> timedelta:
    """From `14d`, or from a date, at whose start in UTC the waiver ends."""
    usage = comet("evidence", "waive", "-h")
    if typed is None:
        return timedelta(days=min(USUAL_WAIVER_DAYS, policy.max_waiver_days))
    if days := re.fullmatch(r"(\d{1,6})d", typed):
        length = timedelta(days=int(days[1]))
    else:
        try:
            day = date.fromisoformat(typed)
        except ValueError as error:
            message = f"--expires takes days, as in 14d, or a date as YYYY-MM-DD; not {typed!r}"
            raise BadInput("bad_expiry", message, usage) from error
        end = datetime(day.year, day.month, day.day, tzinfo=UTC)
        # A millisecond over, so that rounding cannot put it on the day before.
        length = timedelta(seconds=end.timestamp() - seconds, milliseconds=1)
    if length <= timedelta(0):
        raise BadInput("bad_expiry", f"--expires {typed} is not in the future", usage)
    if length > timedelta(days=policy.max_waiver_days):
        message = f"--expires {typed} is past gate.max_waiver_days ({policy.max_waiver_days})"
        raise BadInput("bad_expiry", message, usage)
    return length


def runs_of(gate: Gate, tip: Project, path: str) -> list[RunSummary]:
    """Oldest first: the Skill's own runs, and any other whose trials it reuses."""
    ledger, policy = gate.ledger, gate.policy(tip)
    cells = {c.fingerprint for cells in gate.inputs(tip, path).cells.values() for c in cells}
    reused = [trial for cell in cells for trial in ledger.read(Trial, cell)]
    lent = {trial.run for trial in reused}
    paths = {path, *(trial.skill for trial in reused)}
    found = (run for place in paths for run in ledger.read(Run, place))
    runs = [run for run in found if run.skill == path or run.id in lent]
    every = {cell for run in runs for tasks in run.cells.values() for cell in tasks.values()}
    trials = [trial for cell in every for trial in ledger.read(Trial, cell)]
    return [
        RunSummary(
            run,
            Counter(trial.outcome for trial in trials if trial.run == run.id),
            policy.allow_waivers and bool(trusted(ledger, policy, Void, run.id)),
        )
        for run in sorted(runs, key=lambda run: run.created)
    ]


def void(
    gate: Gate, tip: Project, path: str, typed: Sequence[str], reason: str
) -> list[RunSummary]:
    """Returns the runs that were named, as they stood before."""
    _require_waivers(gate, tip, "voids")
    known, chosen = runs_of(gate, tip, path), {}
    for prefix in typed:
        found = [each for each in known if each.run.id.startswith(prefix)]
        if len(found) != 1 or len(prefix) < FEWEST_RUN_DIGITS:
            message = f"{prefix!r} does not name one run of {path}"
            raise BadInput("unknown_run", message, comet("evidence", "void", tip.handle(path)))
        chosen[found[0].run.id] = found[0]
    _require_grantor(gate, tip, Void.KIND)
    fresh = [each.run for each in chosen.values() if not each.voided]
    gate.ledger.append(
        [Void(**_stamp(gate, tip), skill=run.skill, run=run.id, reason=reason) for run in fresh]
    )
    return list(chosen.values())


def _require_waivers(gate: Gate, tip: Project, noun: str) -> Policy:
    policy = gate.policy(tip)
    if not policy.allow_waivers:
        place = "the default branch" if gate.authority else "this commit"
        message = (
            f"the policy takes no {noun}: gate.allow_waivers is off in {CONFIG_PATH} on {place}"
        )
        raise Rejected("waivers_off", message, comet("status"))
    return policy


def _require_grantor(gate: Gate, tip: Project, kind: str) -> None:
    gate.repo.require_identity()
    gate.require_signer(tip, kind)


def _stamp(gate: Gate, tip: Project, seconds: float | None = None) -> dict[str, Any]:
    return {
        "id": new_id(),
        "commit": tip.commit,
        "created": timestamp(seconds),
        "author": gate.repo.author,
    }
