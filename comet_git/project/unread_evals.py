"""Files that look like evals and give no task, each with the reason."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from comet_git.model.errors import BadInput
from comet_git.model.files import ROOT, ancestry, covers
from comet_git.model.values import immutable
from comet_git.project.formats import evals_json, vally
from comet_git.project.formats.common import Owner, Unread
from comet_git.project.generated_files import is_litter, is_local, is_result, is_run_folder
from comet_git.project.project import Project
from comet_git.project.skills import parent_of

SNIFFED_BYTES = 1 << 18

_DATA = r"\.(?:jsonl?|ya?ml|toml|csv)"
_LIKE_EVALS = re.compile(
    rf"(?im)^(?:(?:.*[/._-])?(?:evals?|evaluations?|triggers?)(?:[._-][^/\n]*)?{_DATA}"
    rf"|(?:.*/)?(?:evals?|evaluations?)/.*(?:{_DATA}|/prompt\.md)"
    r"|(?:.*/)?(?:task\.(?:yaml|toml|md)|case\.yaml|promptfooconfig\.\w+))$"
)
_TASK_FILES = ("task.yaml", "task.toml", "task.md", "case.yaml", "prompt.md")
_HAS_CASES = re.compile(
    rb"""(?im)(?:^|[\r{,\xbf])[ \t"'-]*"""
    rb"""(?:prompts?|question|query|stimuli|scenarios|should_trigger)"""
    rb"""["']?\s*[:,=]|^\[verifier\]|^verifier:"""
)
_NAMED_SKILL = re.compile(r"""skills?(?:_name)?["']?\s*:[-\s\["']*([\w./-]+)""")
_UNASSIGNED = (
    "it is not where a Skill's evals are looked for, and no `tasks` in the config names it"
)
_NOT_OURS = (".github/workflows", "**/fixtures", "**/testdata")


@immutable
class UnreadEvals:
    path: str
    reason: str
    """A sentence that starts with the path."""
    skill: str | None = None
    """The Skill that it is for, or seems to be."""


def unread_evals(project: Project, skills: Sequence[str] | None = None) -> list[UnreadEvals]:
    """Return the unread evals of some Skills; by default of all, with those of no Skill."""
    found: dict[str, UnreadEvals] = {}
    used: set[str] = set()
    for path in project.gated_skills if skills is None else skills:
        used.add(project.suite_of(path))
        try:
            inputs = project.inputs(path)
        except BadInput:  # That is reported as the Skill's own problem.
            used.update(project.reads(path).keys() - {ROOT, path})
            continue
        used.update(file for cell in inputs.as_written.values() for file in cell.task.manifest)
        found |= {each: UnreadEvals(each, why, path) for each, why in inputs.passed_over.items()}
    used.update(found, filter(project.excludes, project.all_skills))
    if skills is None:
        strays = (path for path in _like_evals(project) if used.isdisjoint(ancestry(path)))
        found |= {each.path: each for each in _explained(project, strays)}
    return sorted(found.values(), key=lambda each: each.path)


def can_be_assigned(unread: UnreadEvals) -> bool:
    """Return whether naming it under its Skill's `tasks` is all that it lacks."""
    return unread.skill is not None and unread.reason.endswith(_UNASSIGNED)


def _like_evals(project: Project) -> list[str]:
    def search() -> list[str]:
        tree = project.snapshot.tree
        listing = project.projects.repo.git(
            "ls-tree", "-r", "-z", "--name-only", "--full-tree", tree
        )
        return _LIKE_EVALS.findall(listing.replace("\0", "\n"))

    return project.source.derived("like-evals", project.snapshot.tree, search)


def _explained(project: Project, paths: Iterator[str]) -> Iterator[UnreadEvals]:
    by_name: dict[str, list[str]] = {}
    for skill in project.all_skills:
        by_name.setdefault(posixpath.basename(skill), []).append(skill)
    tasks: set[str] = set()
    # A task's own file first, so that the other files in its folder are not named as well.
    for path in sorted(paths, key=lambda path: posixpath.basename(path) not in _TASK_FILES):
        if not tasks.isdisjoint(ancestry(path)) or (text := _text_of_cases(project, path)) is None:
            continue
        words = [*_NAMED_SKILL.findall(text), *reversed(posixpath.splitext(path)[0].split("/"))]
        named = (by_name.get(posixpath.basename(word.rstrip("/")), []) for word in words)
        around = (each for each in ancestry(path) if each in project.all_skills)
        owner = next((each[0] for each in named if len(each) == 1), None) or next(around, None)
        if owner and project.excludes(owner):
            continue
        if posixpath.basename(path) in _TASK_FILES and parent_of(path) != ROOT:
            tasks.add(folder := parent_of(path))
            yield UnreadEvals(folder, f"{folder} is not read: {_UNASSIGNED}", owner)
        else:
            yield UnreadEvals(path, f"{path} is not read: {_obstacle(project, path, owner)}", owner)


def _text_of_cases(project: Project, path: str) -> str | None:
    """Return the start of a file that holds cases, and is no tool's output or a fixture."""
    if (
        is_litter(path)
        or is_local(path)
        or is_run_folder(path)
        or any(map(is_result, path.split("/")))
    ):
        return None
    if covers(path, (*_NOT_OURS, *project.config.skills.exclude)):
        return None
    entry = project.snapshot.peek(path)
    if entry is None or project.projects.objects.size(entry.id) > 64 * SNIFFED_BYTES:
        return None
    start = project.projects.objects.blob(entry.id)[:SNIFFED_BYTES].replace(b"\0", b"")
    if b"json-schema.org/" in start[:200]:
        return None
    is_case = path.endswith("/prompt.md") and project.snapshot.peek(f"{parent_of(path)}/graders")
    return start.decode(errors="replace") if is_case or _HAS_CASES.search(start) else None


def _obstacle(project: Project, path: str, skill: str | None) -> str:
    reader = {".json": evals_json, ".yaml": vally, ".yml": vally}.get(posixpath.splitext(path)[1])
    if reader is None:
        return "it is in no format that is read"
    owner = Owner(skill or ROOT, (posixpath.basename(skill or "skill"),))
    try:
        reader.read_tasks(project.source, path, owner)
    except Unread as reason:
        return str(reason)
    except BadInput as error:
        if skill:
            return error.message.removeprefix(f"{path}: ")
    return _UNASSIGNED
