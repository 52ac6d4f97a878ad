"""Harbor's protocol: the tests run in a container, and write a reward to a file."""

import json
import math
from pathlib import Path

from comet_git.checks.commands import Shell, abnormal_end, output_tail
from comet_git.checks.text import Unjudgeable, quote
from comet_git.model.check import Check, CheckOutcome, Observation
from comet_git.sandbox.base import Process

LOGS = "/logs/verifier"


def parse_rewards(text: str) -> dict[str, float]:
    """Return the rewards: a bare number, an object's `reward` key, or else all its numbers."""
    try:
        named = json.loads(text) if text.lstrip().startswith("{") else {"reward": text}
        named = {"reward": named["reward"]} if "reward" in named else named
        rewards = {name: float(value) for name, value in named.items()}
    except (ValueError, TypeError, OverflowError, RecursionError):
        rewards = {}
    if not rewards or not all(map(math.isfinite, rewards.values())):
        raise Unjudgeable(f"the reward is not a number: {quote(text)}")
    return rewards


def reward(command: str, check: Check, shell: Shell, log: Path | None) -> Observation:
    context = shell.context
    if context.container is None:
        return Observation(CheckOutcome.ERROR, "a reward check needs a task with a container")
    env = {**context.env, "COMET_TESTS_DIR": context.container.tests}
    with context.tests_sandbox(context.sandbox) as sandbox:
        # An image that was built for the tests holds them already.
        if context.tests:
            sandbox.place(shell.tests, context.container.tests)
        sandbox.place(None, LOGS)
        finished = sandbox.run(
            Process(("sh", "-c", command), check.timeout, env, log=log, as_root=True)
        )
        if abnormal := abnormal_end(finished, check.timeout):
            return abnormal
        files = (sandbox.fetch(f"{LOGS}/{name}") for name in ("reward.json", "reward.txt"))
        written = next((data for data in files if data is not None), None)
    if written is None:
        missing = f"wrote neither reward.json nor reward.txt in {LOGS} (exit {finished.exit_code})"
        return Observation(CheckOutcome.ERROR, missing + output_tail(finished))
    least = 1.0 if check.min is None else check.min
    rewards = parse_rewards(written.decode("utf-8-sig", errors="replace"))
    found = ", ".join(f"{name} is {value:g}" for name, value in rewards.items())
    if min(rewards.values()) >= least:
        return Observation(CheckOutcome.PASSED, found)
    return Observation.unless(f"expected at least {least:g}; {found}{output_tail(finished)}")
