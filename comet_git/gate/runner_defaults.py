"""Tell the variables that a CI service gives every job from those that a project's people add.

They differ by event, and a hosted machine's change with its image, so one answer covers them all.
"""

import os
from contextlib import suppress
from pathlib import Path

from comet_git.policy.automatic_variables import OF_OUR_CI_FILES
from comet_git.policy.predefined_variables import JOB_MARKS, predefined

RUNNER_DEFAULTS = "runner-defaults"
"""What stands for them among the names in `loop.ci_unused`."""


def runner_defaults() -> set[str]:
    """Return the variables that this job's service, or our own CI file, sets."""
    found = predefined(os.environ).union(_of_hosted_machine(), OF_OUR_CI_FILES)
    # Tests often run only in CI, so the marks get an answer of their own.
    return found.difference(JOB_MARKS)


def _of_hosted_machine() -> set[str]:
    """Return what a step inherits unchanged from a runner that GitHub hosts.

    The runner is the nearest ancestor that is not part of the run. On a team's own machine, its
    variables may be there for the tests.
    """
    if os.environ.get("RUNNER_ENVIRONMENT") != "github-hosted":
        return set()
    process = Path("/proc/self")
    with suppress(OSError):  # In a container or on a Mac, each is asked about by name.
        while True:
            entries = os.fsdecode((process / "environ").read_bytes()).split("\0")
            its_own = dict(entry.partition("=")[::2] for entry in entries)
            if "GITHUB_RUN_ID" not in its_own:
                break
            parent = (process / "stat").read_bytes().rpartition(b")")[2].split()[1]
            process = Path("/proc", parent.decode())
        if process.name != "self":
            return {name for name, value in its_own.items() if os.environ.get(name) == value}
    return set()
