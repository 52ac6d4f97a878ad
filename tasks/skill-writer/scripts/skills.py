"""`list` shows the Skills below the working folder. `check FOLDER` finds what is wrong with one."""

import argparse
import os
import re
import sys
from pathlib import Path

FRONTMATTER = re.compile(r"---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
FIELD = re.compile(r"^([\w-]+):(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
NAME = re.compile(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*")
CODE = re.compile(r"^```.*?^```|`[^`\n]*`", re.DOTALL | re.MULTILINE)
LINK = re.compile(r"\]\(([^)#:\s]+)(?:#[^)]*)?\)")
PLACEHOLDER = re.compile(r"\b(TODO|TBD|FIXME)\b")
SKIPPED = {".git", "node_modules", "evals"}


def read(path):
    """The frontmatter's fields, as they were typed, and the body."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    head = FRONTMATTER.match(text)
    if not head:
        return {}, text
    fields = {key: " ".join(value.split()) for key, value in FIELD.findall(head[1])}
    return fields, text[head.end() :]


def frontmatter_problems(fields, folder):
    name, description = fields.get("name", "").strip("\"'"), fields.get("description", "")
    if not NAME.fullmatch(name):
        yield "`name` must be 1 to 64 lower-case letters, digits and single hyphens"
    if name != folder.resolve().name:
        yield f"`name` must be the folder's name, {folder.resolve().name}"
    if not 0 < len(description) <= 1024:
        yield "`description` must have 1 to 1,024 characters"
    elif ": " in description and description[0] not in "\"'>|":
        yield "`description` holds ': ', so it needs quotes"
    if not re.search(r"(?i)\b(when|whenever|use for|use to)\b", description):
        yield "`description` must say when to use the Skill"


def problems(folder):
    if not folder.is_dir() or "SKILL.md" not in os.listdir(folder):
        yield "there is no SKILL.md; the name must be in capitals"
        return
    fields, body = read(folder / "SKILL.md")
    yield from frontmatter_problems(fields, folder)
    if not body.strip() or body.count("\n") >= 500:
        yield "the body must have 1 to 499 lines; move detail to references/"
    prose = CODE.sub("", body)
    if placeholder := PLACEHOLDER.search(prose):
        yield f"the placeholder {placeholder[0]} is still there"
    for link in LINK.findall(prose):
        if not (folder / link).exists():
            yield f"the link to {link} leads nowhere"
    if not any(folder.glob("evals/*/task.yaml")) and not (folder / "evals/evals.json").exists():
        yield "there is no task; add evals/<task>/task.yaml"


def list_skills():
    for folder, below, names in os.walk("."):
        below[:] = sorted(set(below) - SKIPPED)
        for path in (Path(folder, name) for name in names if name.lower() == "skill.md"):
            print(f"{path}: {read(path)[0].get('description', 'no description')}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    verbs.add_parser("list")
    verbs.add_parser("check").add_argument("folder", type=Path)
    options = parser.parse_args()
    if options.verb == "list":
        list_skills()
        return 0
    found = list(problems(options.folder))
    print("\n".join(f"{options.folder}: {line}" for line in found or ["no problems"]))
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
