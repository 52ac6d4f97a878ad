"""A scripted model that follows the five-phase SKILL.md that it is shown, line by line.

It knows what to put in each file, but not the order, the pauses or the nested Skill. So an edit of
the Skill changes what it does.
"""

import re

from comet_git.project.bundled import bundled

EXAMPLE = bundled("tasks", "five-phase")
SOLUTION = EXAMPLE / "skills/five-phase/evals/slugify/solution"
PHASE = "python3 .claude/skills/five-phase/scripts/phase.py"
ARGUMENTS = {"open": " slugify", "build": ' --decision "the first"'}


def _write(name):
    content = (SOLUTION / "change" / name).read_text()
    return {"write": f"changes/slugify/{name}", "content": content}


def _steps(line):
    if phase := re.match(r"Run `phase (\w+)", line):
        yield {"shell": f"{PHASE} {phase[1]}{ARGUMENTS.get(phase[1], '')}"}
    elif name := re.match(r"Write `(\w+\.md)`", line):
        yield _write(name[1])
    elif line.startswith("Write the code"):
        yield {"tool": "Read", "input": {"file_path": "titles.py"}}
        yield {"write": "titles.py", "content": (SOLUTION / "titles.py").read_text()}
    elif nested := re.match(r"Invoke the `([\w-]+)` Skill", line):
        yield {"skill": nested[1]}
        yield _write("verification.md")
    elif question := re.match(r'Stop and ask: "(.*?)"', line):
        yield {"say": question[1]}
    elif marker := re.search(r"holds only `(.*?)`", line):
        yield {"say": f"Added slugify.\n{marker[1]}"}


def reply(request):
    opening = [{"skill": "five-phase"}, {"shell": f"{PHASE} status"}]
    if request.position < len(opening):
        return opening[request.position]
    body = request.text.partition("# Five phases")[2].partition("CHANGE ARCHIVED`")
    lines = re.findall(r"(?m)^- (.*)", body[0] + body[1])
    steps = [step for line in lines for step in _steps(line)]
    status = re.search(r"No change is open|is in the (\w+) phase, and holds", request.text)
    if status[1]:
        entered = next(n for n, step in enumerate(steps) if f".py {status[1]}" in str(step))
        steps = next((steps[n:] for n in range(entered, len(steps)) if "say" in steps[n]), steps)
    return steps[min(request.position - len(opening), len(steps) - 1)]
