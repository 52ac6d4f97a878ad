"""Notes for a reviewer: a Skill's failed versions, and tasks that changed along with it."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from comet_git.gate.gate import Gate
from comet_git.model.cell import Inputs
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput
from comet_git.model.evidence import EarlierVersion
from comet_git.model.skill import SKILL
from comet_git.model.verdict import INVALID_INPUTS, Status, Verdict
from comet_git.model.wording import count, short, some
from comet_git.policy.loosening import newly_listed
from comet_git.policy.staleness import describe_parts, skill_files, task_digests
from comet_git.project.renames import earlier_paths
from comet_git.project.skills import override_for


class _Version(NamedTuple):
    commit: str
    files: Mapping[str, str]
    tasks: Mapping[str, str]

    @staticmethod
    def of(inputs: Inputs) -> "_Version":
        files = skill_files(describe_parts(inputs.cells[SKILL]))
        return _Version(inputs.commit, files, task_digests(inputs))


def with_review_notes(gate: Gate, verdict: Verdict, base: str | None) -> Verdict:
    if verdict.code == INVALID_INPUTS or verdict.status is Status.LEGACY:
        return verdict
    inputs = gate.inputs(verdict.name)
    failed, passed = gate.history(inputs).since_last_pass()
    notes = [_failures_note(verdict, failed)] if failed else []
    at_base = list(_at_base(gate, base, inputs))
    if at_base and verdict.status is Status.MISSING:
        verdict = replace(verdict, reason=verdict.reason + _cause(gate, at_base[0], inputs))
    if at_base and verdict.known_failures and (listed := newly_listed(at_base[0], inputs)):
        what = f"it takes {some(listed)} out of the gate, as a removal would"
        notes.append(f"{what}: newly listed in known_failures, since {short(at_base[0].commit)}")
    if at_base and (old := at_base[0].skill.path) != verdict.name:
        left = override_for(gate.project.config.skills, old).known_failures
        if left and not verdict.known_failures:
            notes.append(
                f"its known_failures are still listed under {old}; to keep them, rename that key "
                f"of skills.overrides to {verdict.name}"
            )
    now, earlier = _Version.of(inputs), list(map(_Version.of, at_base))
    # With a base, the last pass says no more, and may be another branch's.
    for version in (None if at_base else passed, *reversed(failed)):
        if version and version.run.parts:
            run = version.run
            earlier.append(_Version(run.commit, skill_files(run.parts), run.tasks))
    if earlier and earlier[0].files != now.files:
        for before in earlier:
            if note := _tasks_note(before, now):
                notes.append(note)
                break
    return replace(verdict, notes=(*verdict.notes, *notes))


def _cause(gate: Gate, before: Inputs, now: Inputs) -> str:
    """Return the end of a reason, which names the files that make the Skill need evidence."""
    if before.skill.path != now.skill.path or before.version == now.version:
        return ""
    differing = {path for path, _ in before.manifest.items() ^ now.manifest.items()}
    # A file that only became an input, as through `needs`, did not change.
    then, today = gate.project_at(before.commit).snapshot, gate.project.snapshot
    paths = {path for path in differing if then.peek(path) != today.peek(path)}
    if paths != differing and then.peek(CONFIG_PATH) != today.peek(CONFIG_PATH):
        paths.add(CONFIG_PATH)
    # The Skill's own text comes first, since only that ends an adoption.
    texts = before.skill.manifest.keys() | now.skill.manifest.keys()
    ordered = sorted(paths, key=lambda path: (path not in texts, path))
    names = [path.removeprefix(f"{now.skill.path}/") for path in ordered]
    return f"; {some(names or [CONFIG_PATH])} changed"


def _at_base(gate: Gate, base: str | None, inputs: Inputs) -> Iterator[Inputs]:
    if base:
        before, path = gate.project_at(base), inputs.skill.path
        places = [path] if path in before.all_skills else earlier_paths(before, gate.project, path)
        for place in places[:1]:
            with contextlib.suppress(BadInput):
                yield before.inputs(place)


def _failures_note(verdict: Verdict, failed: Sequence[EarlierVersion]) -> str:
    def score(version: EarlierVersion) -> str:
        found = version.tally
        return f"{found.passed}/{found.trials} at {short(version.run.commit)}"

    note = f"{count(len(failed), 'earlier version')} failed or went undecided"
    note += f" ({some(list(map(score, failed)))})"
    if places := sorted({version.run.skill for version in failed} - {verdict.name}):
        note += f", counting those at {', '.join(places)}"
    raises = verdict.certainty and verdict.certainty.attempt > 1
    return f"{note}, which raises the bar" if raises else note


def _tasks_note(before: _Version, now: _Version) -> str | None:
    if before.files == now.files or not before.tasks:
        return None
    new = [task for task, digest in now.tasks.items() if digest not in before.tasks.values()]
    gone = (task for task, digest in before.tasks.items() if digest not in now.tasks.values())
    kinds = {
        "edited": [task for task in new if task in before.tasks],
        "removed": [task for task in gone if task not in now.tasks],
        "added": [task for task in new if task not in before.tasks],
    }
    what = "; ".join(f"{verb} {some(tasks)}" for verb, tasks in kinds.items() if tasks)
    return f"its tasks changed with it, since {short(before.commit)}: {what}" if what else None
