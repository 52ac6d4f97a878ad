"""`verify`: run the project's own checks on a clean checkout.

Start in `commands.py`. `checking.py` reuses a result, or has `running.py` run the check in
a checkout that `workspaces.py` prepares.
"""

from comet_git.verify.checking import Checking
from comet_git.verify.checkout import HELD, clone_id
from comet_git.verify.checkout_git import CHECKOUT_SETTING
from comet_git.verify.commands import (
    previewed_tree,
    run_lacking_checks,
    verify_head,
    verify_revisions,
    verify_worktree,
)
from comet_git.verify.options import CheckOptions
from comet_git.verify.report import (
    ASSURANCE,
    failed_report,
    flaky_lines,
    how_it_ran,
    record_lines,
    with_notes,
)
from comet_git.verify.running import requested_checks
from comet_git.verify.variables import VariableNeeded, require_variables, variable_lines
from comet_git.verify.workspaces import Workspaces

__all__ = [
    "ASSURANCE",
    "CHECKOUT_SETTING",
    "HELD",
    "CheckOptions",
    "Checking",
    "VariableNeeded",
    "Workspaces",
    "clone_id",
    "failed_report",
    "flaky_lines",
    "how_it_ran",
    "previewed_tree",
    "record_lines",
    "requested_checks",
    "require_variables",
    "run_lacking_checks",
    "variable_lines",
    "verify_head",
    "verify_revisions",
    "verify_worktree",
    "with_notes",
]
