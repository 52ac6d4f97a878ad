"""A `command` agent with no model, for the demo.

It takes the installed Skill whose description shares the most words with the request, and runs
the `sh` blocks of its SKILL.md in order. With no such Skill, it does nothing.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path


def emit(kind: str, **fields: str) -> None:
    print(json.dumps({"type": kind, **fields}), flush=True)


def words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]{5,}", text.lower()))


def relevance(skill_file: Path, request: str) -> int:
    description = re.search(r"^description:(.*)", skill_file.read_text(), re.MULTILINE)
    return len(words(description[1]) & words(request)) if description else 0


def main() -> None:
    request = sys.stdin.read()
    installed = sorted(Path(os.environ["COMET_SKILLS_DIR"]).glob("*/SKILL.md"))
    best = max(installed, key=lambda each: relevance(each, request), default=None)
    if best is None or not relevance(best, request):
        emit("message", text="I have no Skill for that.")
        return
    emit("skill", name=best.parent.name)
    env = {**os.environ, "SKILL_DIR": str(best.parent)}
    for step in re.findall(r"```sh\n(.*?)```", best.read_text(), re.DOTALL):
        emit("command", command=step.strip())
        done = subprocess.run(["sh", "-c", step], env=env, capture_output=True, text=True)
        emit("message", text=(done.stdout + done.stderr).strip())
        if done.returncode:
            return


if __name__ == "__main__":
    main()
