"""Which Skills a push need not answer for: those whose fingerprints are the same at its base."""

import posixpath
from collections.abc import Sequence

from comet_git.gate.fast_path import note_inputs
from comet_git.model.errors import BadInput
from comet_git.project.project import Project


def changed_skills(
    tip: Project, base: Project, paths: Sequence[str], *, whole: bool = False
) -> list[str]:
    """`whole` says that `paths` holds every Skill that the tip gates."""
    if tip.snapshot.tree == base.snapshot.tree:
        return []
    # What each Skill's inputs were last derived from. While that holds at both ends, the Skill
    # is untouched and none of its files need be parsed.
    key = f"reads-{tip.judge_decides}"
    index = dict(tip.projects.cache.get(key) or {})
    # With the same files, a fixture becomes a Skill once the SKILL.md above it is gone.
    earlier = set(base.all_skills)
    changed, index_grew = [], False
    for path in paths:
        if path not in index or not tip.snapshot.holds(index[path]):
            index[path], index_grew = tip.reads(path), True
        untouched = path in earlier and base.snapshot.holds(index[path])
        if not untouched and not _has_twin(tip, base, path):
            changed.append(path)
    if index_grew:
        tip.projects.cache.put(key, index)
    policy = tip.config.gate
    if whole and paths and policy.judged_tasks == tip.judge_decides and not policy.require_change:
        note_inputs(tip.projects.cache, tip.snapshot.tree, (p for s in paths for p in index[s]))
    return changed


def _has_twin(tip: Project, base: Project, path: str) -> bool:
    """Whether the base gated a Skill with the same fingerprints, here or in another folder."""
    name = posixpath.basename(path)
    digest = _digest(tip, path)
    return digest is not None and any(
        _digest(base, other) == digest and not base.excludes(other)
        for other in base.all_skills
        if posixpath.basename(other) == name
    )


def _digest(project: Project, path: str) -> str | None:
    try:
        return project.inputs(path).digest
    except BadInput:
        return None
