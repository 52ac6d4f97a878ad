"""`evidence carry`: record the small edits that have been made since a pass or an adoption."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from comet_git.gate import Gate, find_carry, skills_in_push
from comet_git.git.remote import NEW_BRANCH
from comet_git.grants.recording import require_grantor, sync_command
from comet_git.model.codec import encode
from comet_git.model.commands import Command, comet
from comet_git.model.errors import Rejected
from comet_git.model.grants import Carry
from comet_git.model.verdict import INVALID_INPUTS, Verdict
from comet_git.model.wording import count
from comet_git.output.report import Report, columns
from comet_git.output.verdicts import verdict_json


def carry(gate: Gate, paths: Sequence[str], reason: str) -> Report:
    """Record a carry for each of these Skills that needs one; or for none, if one is refused."""
    carries, refusals = _prepare(gate, paths)
    if refusals:
        raise _together(gate, refusals)
    return _record(gate, paths, carries, reason)


def carry_for_push(gate: Gate, reason: str) -> Report:
    """Record a carry for each Skill of a push that can have one, and name the others."""
    paths = skills_in_push(gate, (gate.repo.branch() if gate.is_head else None) or NEW_BRANCH)
    carries, refusals = _prepare(gate, paths)
    if refusals and not carries:
        raise _together(gate, refusals)
    report = _record(gate, [path for path in paths if path not in refusals], carries, reason)
    lines = [*report.lines, *(f"note: {refusal}" for refusal in refusals.values())]
    # The push publishes the carries, so no sync is due.
    return replace(report, lines=lines, next=_together(gate, refusals).next if refusals else None)


def _together(gate: Gate, refusals: Mapping[str, Rejected]) -> Rejected:
    """Return one refusal that names each Skill, with one `eval` for all that need trials."""
    first = next(iter(refusals.values()))
    message = "\n".join(refusal.message for refusal in refusals.values())
    if not (first.next and first.next.verb == "eval"):
        return Rejected(first.code, message, first.next)
    untried = [path for path, one in refusals.items() if one.next and one.next.verb == "eval"]
    return Rejected(first.code, message, _evaluate(gate, untried))


def _prepare(gate: Gate, paths: Sequence[str]) -> tuple[list[Carry], dict[str, Rejected]]:
    """Return the carries that would count, and the refusal of each Skill that can have none."""
    carries, refusals = [], {}
    for verdict in map(gate.verdict, paths):
        if verdict.status.allowed:
            continue
        path, code = verdict.name, "cannot_carry"
        found: Carry | str = verdict.reason
        if not gate.policy_for(path).allow_carry:
            code, found = "carry_off", f"gate.allow_carry is not set in {gate.rules.place}"
        elif verdict.code != INVALID_INPUTS:
            result = find_carry(gate, verdict)
            found = result if isinstance(result, Carry) else result.reason
        if isinstance(found, Carry):
            carries.append(found)
        else:
            message = f"{path} cannot be carried: {found}"
            refusals[path] = Rejected(code, message, _instead(gate, verdict))
    return carries, refusals


def _instead(gate: Gate, refusal: Verdict) -> Command | None:
    if refusal.next_verb != "eval":
        return refusal.next
    return _evaluate(gate, [refusal.name])


def _evaluate(gate: Gate, paths: Sequence[str]) -> Command:
    return comet("eval", "--for-push", *map(gate.project.handle, paths), *gate.rev_option)


def _record(gate: Gate, paths: Sequence[str], drafts: Sequence[Carry], reason: str) -> Report:
    heading, next_command, carries = f"Carried {count(len(drafts), 'Skill')}.", None, []
    if drafts:
        require_grantor(gate, Carry.KIND)
        carries = [replace(draft, author=gate.repo.author, reason=reason) for draft in drafts]
        gate.append_records(carries)
        heading += " A carried Skill may be pushed, but must be evaluated to be published."
        next_command = sync_command(gate.repo)
    verdicts = list(map(gate.refreshed().verdict, paths))
    rows = [(verdict.name, verdict.status, verdict.reason) for verdict in verdicts]
    data = {"carries": encode(carries), "skills": list(map(verdict_json, verdicts))}
    return Report([heading, *columns(rows)], data, next_command)
