"""A scripted agent for `task new --from-skill`."""

import json

import yaml

from tests.support.repos import GREETING_TASK, SHELL_AGENT

EVALS = "skills/greet/evals"
ORACLE = "echo hello > greeting.txt\n"


def draft(name, task=GREETING_TASK, **more):
    files = {"task.yaml": yaml.safe_dump(task), "solution/solve.sh": ORACLE, **more}
    return {"name": name, "files": [{"path": path, "text": text} for path, text in files.items()]}


def drafting_agent(repo, folder, *replies):
    """Gives each reply in turn, and keeps the requests."""
    for number, reply in enumerate(replies):
        (folder / f"reply-{number}").write_text(json.dumps(reply))
    drafter = f"""if [ "$COMET_ROLE" = drafter ]; then
      n=$(ls {folder} | grep -c request); cat SKILL.md - > {folder}/request-$n
      exec cat {folder}/reply-$n
    fi"""
    repo.write("agent.sh", drafter + SHELL_AGENT)
