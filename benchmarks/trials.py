"""100 trivial trials, one at a time. Each tool starts a shell for each, and checks its output."""

import os
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import Seconds, medians, show, timed
from tests.support.programs import TOOLS, program
from tests.support.repos import Repo

ROUNDS, TRIALS = 5, 100
AGENT = """echo '{"type": "skill", "name": "greet"}'; echo hello\n"""
INSPECT_TASK = f"""
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import includes
from inspect_ai.solver import solver
from inspect_ai.util import subprocess

@solver
def agent():
    async def solve(state, generate):
        done = await subprocess(["sh", "agent.sh"])
        state.output = ModelOutput.from_content("none", done.stdout)
        return state
    return solve

@task
def greet():
    samples = [Sample(input="Greet.", target="hello") for _ in range({TRIALS})]
    return Task(dataset=samples, solver=agent(), scorer=includes())
"""
COMMANDS = {
    "comet-git": f"git comet eval --no-control --jobs 1 --trials {TRIALS}",
    "promptfoo": f"promptfoo eval --no-cache --no-table --max-concurrency 1 --repeat {TRIALS}",
    "Inspect": "inspect eval greet.py --model none --max-samples 1 --display none",
}


def run(folder: Path, command: str) -> Seconds:
    repo = Repo.create(Path(tempfile.mkdtemp(dir=folder), "repo"))
    repo.configure()
    repo.skill(task={"prompt": "Greet.", "checks": [{"output": {"contains": "hello"}}]})
    repo.write("agent.sh", AGENT)
    repo.write("greet.py", INSPECT_TASK)
    tests = [{"assert": [{"type": "contains", "value": "hello"}]}]
    config = {"prompts": ["Greet."], "providers": ["exec: sh agent.sh"], "tests": tests}
    repo.write("promptfooconfig.yaml", config)
    repo.commit()
    places = (
        os.environ["PATH"],
        TOOLS / "promptfoo/node_modules/.bin",
        Path(program("node")).parent,
    )
    quiet = {"PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1"}
    env = {**os.environ, **quiet, "PATH": os.pathsep.join(map(str, places))}
    # With no network, so that no tool waits for one, or reports to anyone.
    return timed(repo.path, "unshare", "--net", *command.split(), env=env)


def main(folder: Path) -> None:
    contenders = {name: partial(run, folder, command) for name, command in COMMANDS.items()}
    show(medians(contenders, ROUNDS), "comet-git")
