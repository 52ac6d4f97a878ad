"""Cases of `claude plugin eval`: `prompt.md` with `graders/*.md`, `case.yaml`, or both."""

import posixpath
import re
import shlex

from comet_git.model.errors import BadInput
from comet_git.model.files import join
from comet_git.model.task import Task
from comet_git.project.formats import graders
from comet_git.project.formats.common import (
    Document,
    Owner,
    Unrunnable,
    build_task,
    read_markdown,
    unhonoured,
    validated,
)
from comet_git.project.source import Folder, Source

CASE_FILE = "case.yaml"
PROMPT_FILE = "prompt.md"

_KNOWN = (
    *("schema_version", "name", "description", "tags", "expected_outcome", "graders", "prompt"),
    *("max_turns", "timeout_seconds", "allowed_tools", "env", "scaffold_script", "add_dirs"),
)


def is_case(folder: Folder) -> bool:
    return CASE_FILE in folder.files or (
        PROMPT_FILE in folder.files and "graders" in folder.subfolders
    )


def is_about(source: Source, folder: Folder, owner: Owner) -> bool:
    """Return whether a grader names this Skill; for an unreadable case, whether its text does."""
    try:
        return any(graders.names_skill(each, owner) for each in _fields(source, folder)["graders"])
    except BadInput:
        entries = folder.only(_is_definition).files.values()
        text = b"\n".join(source.snapshot.objects.blob(entry.id) for entry in entries)
        return not set(owner.names).isdisjoint(re.findall(r"[\w-]+", text.decode(errors="replace")))


def read_case(source: Source, folder: Folder, owner: Owner) -> Task:
    path = join(folder.path, PROMPT_FILE if PROMPT_FILE in folder.files else CASE_FILE)
    fields = _fields(source, folder)
    if "history_file" in fields:
        raise Unrunnable("`history_file` resumes a recorded conversation")
    found = source.derived(
        "plugin-case", [fields, owner.names, owner.plugin], lambda: _convert(fields, path, owner)
    )
    workspace = {}
    for name in map(posixpath.normpath, fields.get("add_dirs", ())):
        files = folder.sub(name).files
        _require(bool(files), path, "add_dirs", name)
        workspace.update({join(name, each): entry for each, entry in files.items()})
    tests = None
    if script := fields.get("scaffold_script"):
        _require(posixpath.normpath(script) in folder.files, path, "scaffold_script", script)
        tests = folder.only(lambda name: not _is_definition(name)).files
    return build_task(
        posixpath.basename(folder.path),
        path,
        "plugin-eval",
        found["document"],
        manifest=folder.manifest,
        workspace=workspace,
        tests=tests,
        warnings=found["warnings"],
    )


def _require(found: bool, path: str, key: str, name: str) -> None:
    if not found:
        problem = f"`{key}` names {name!r}, which is not committed in the case's folder"
        raise BadInput("missing_file", f"{path}: {problem}")


def _is_definition(name: str) -> bool:
    return name in (CASE_FILE, PROMPT_FILE) or (
        posixpath.dirname(name) == "graders" and name.endswith(".md")
    )


def may_define_case(path: str) -> bool:
    return _is_definition(posixpath.basename(path)) or "/graders/" in path


def _fields(source: Source, folder: Folder) -> Document:
    """Return the case as one flat mapping. `prompt.md` wins over `case.yaml`, and graders add
    up.
    """

    def parse(source: Source) -> Document:
        case = dict(source.document(join(folder.path, CASE_FILE), "plugin-case") or {})
        fields = {**case.pop("context", {}), **case.pop("execution", {}), **case}
        listed = list(fields.get("graders", ()))
        if PROMPT_FILE in folder.files:
            head, body = read_markdown(source, folder, PROMPT_FILE, "plugin-case")
            fields.update(head, prompt=body or fields.get("prompt"))
        for name in sorted(name for name in definition if name.startswith("graders/")):
            head, body = read_markdown(source, folder, name, "plugin-grader")
            key = "pattern" if head.get("type") == "regex" else "criteria"
            from_body = {key: body} if body else {}
            listed.append({"name": name[len("graders/") : -len(".md")], **from_body, **head})
        return {**fields, "graders": listed}

    def read(source: Source) -> Document:
        return source.derived("plugin-fields", definition, lambda: parse(source))

    definition = folder.only(_is_definition).files
    return source.once(("case", folder.path, *definition.items()), read)


def _convert(fields: Document, path: str, owner: Owner) -> Document:
    if not fields["graders"]:
        raise BadInput("invalid_file", f"{path}: the case has no graders")
    grading = graders.convert(fields["graders"], path, owner)
    script = fields.get("scaffold_script")
    document = {
        "prompt": (fields.get("prompt") or "").strip(),
        "description": fields.get("description") or fields.get("expected_outcome"),
        "invoke": "never" if grading.forbids_skill else None,
        "trigger": grading.only_invocation or None,
        "checks": grading.checks,
        "timeout": fields.get("timeout_seconds"),
        "max_steps": fields.get("max_turns"),
        "allowed_tools": fields.get("allowed_tools"),
        "env": fields.get("env"),
        "setup": script and f'bash "$COMET_TESTS_DIR"/{shlex.quote(script)}',
    }
    warnings = [*unhonoured(fields, _KNOWN), *grading.warnings]
    return {"document": validated(document, path), "warnings": warnings}
