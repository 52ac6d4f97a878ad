"""Tell the variables that a CI service gives every job from those that a project's people add.

They differ by event and change with the service's releases, so one answer covers them all. One that
is not recognised here is only asked about by name.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from comet_git.policy.automatic_variables import JOB_MARKS, OF_OUR_CI_FILES

RUNNER_DEFAULTS = "runner-defaults"
"""What stands for them among the names in `loop.ci_unused`."""

# People begin their own variables on GitLab with CI_ or GITLAB_ too, so a prefix would not do.
_PREDEFINED = {
    "GITHUB_ACTIONS": r"(GITHUB|RUNNER|ACTIONS)_\w+",
    "GITLAB_CI": (
        r"CI_(API|BUILDS?|COMMIT|CONCURRENT|CONFIG|DEBUG|DEFAULT_BRANCH|DEPENDENCY_PROXY|ENVIRONMENT"
        r"|EXTERNAL_PULL_REQUEST|JOB|MERGE_REQUEST|NODE|PAGES|PIPELINE|PROJECT|REGISTRY|RUNNER|SERVER"
        r"|UPSTREAM)(_\w+)?"
        r"|CI_(DEPLOY_(FREEZE|PASSWORD|USER)|(DISPOSABLE|SHARED)_ENVIRONMENT|GITLAB_FIPS_MODE"
        r"|HAS_OPEN_REQUIREMENTS|KUBERNETES_ACTIVE|OPEN_MERGE_REQUESTS|RELEASE_DESCRIPTION"
        r"|REPOSITORY_URL|TEMPLATE_REGISTRY_HOST|TRACE(PARENT|STATE)|TRIGGER_SHORT_TOKEN)"
        r"|GITLAB_(ENV|FEATURES|USER_(EMAIL|ID|LOGIN|NAME))|RUNNER_TEMP_PROJECT_DIR|FF_\w+"
    ),
}


def runner_defaults(names: Iterable[str]) -> set[str]:
    """Return those of this job's variables that the service, or our own CI file, has set."""
    forms = [form for mark, form in _PREDEFINED.items() if mark in os.environ]
    given = {*_of_hosted_machine(), *OF_OUR_CI_FILES}
    found = {n for n in names if n in given or any(re.fullmatch(form, n) for form in forms)}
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
