"""Judge commits and pushes by the policy and the ledger.

Start at `gate.py`: a `Gate` is one commit with its rules and the ledger, and gives each Skill's
verdict. `judging.py` judges a whole commit or push. A command gets its gates from `open_context`.

Every judging hook imports all that is named here, so none of it may import a library.
"""

from comet_git.gate.approvals import approval_for_release, judge_approval
from comet_git.gate.baseline import Baseline
from comet_git.gate.by_ci import way_by_ci
from comet_git.gate.calibration import task_records
from comet_git.gate.carry_search import find_carry
from comet_git.gate.changes import landed_changes, unverified_edits
from comet_git.gate.check_access import (
    PassesHere,
    kept_from,
    own_values,
    strangers,
    takes_variables,
    trusted_configs,
    variables_for,
)
from comet_git.gate.checks import checks_of, checks_to_verify, judge_checks, lacks_a_run
from comet_git.gate.config_first import NextStep, adoption_first, listing_first, setup_first
from comet_git.gate.context import GateContext, open_context
from comet_git.gate.edit_approvals import approvals_for_edits
from comet_git.gate.gate import Gate
from comet_git.gate.history import (
    as_it_may_have_been,
    best_since,
    best_without_baseline,
    gate_as_of,
    gate_of_release,
)
from comet_git.gate.judging import PushedRef, approvals_for, judge, judge_approvals, pushed_refs
from comet_git.gate.project_check import ProjectCheck, last_work
from comet_git.gate.remedies import (
    eval_options_for,
    next_step,
    with_merge_advice,
)
from comet_git.gate.remotes import (
    current_source,
    fetch_ledger,
    fetch_other_ledgers,
    known_source,
    not_checked_error,
    publish_ledger,
    publish_records,
    skills_on,
    take_records,
    with_named_ledger,
)
from comet_git.gate.review_notes import with_review_notes
from comet_git.gate.rules import PolicySource, read_source
from comet_git.gate.runner_defaults import RUNNER_DEFAULTS
from comet_git.gate.scope import Scope, find_candidates, push_scope, skills_in_push
from comet_git.gate.selection import Wanted
from comet_git.gate.skill_history import SkillHistory
from comet_git.gate.status import judge_skills, status_report
from comet_git.gate.unlisted_variables import (
    ANSWER_VARIABLES,
    DECLINED,
    LISTED,
    NAME,
    UNUSED,
    Answer,
    OpenQuestion,
    UnlistedVariables,
    Variables,
    as_asked,
    ask_about,
    merged,
)

__all__ = [
    "ANSWER_VARIABLES",
    "DECLINED",
    "LISTED",
    "NAME",
    "RUNNER_DEFAULTS",
    "UNUSED",
    "Answer",
    "Baseline",
    "Gate",
    "GateContext",
    "NextStep",
    "OpenQuestion",
    "PassesHere",
    "PolicySource",
    "ProjectCheck",
    "PushedRef",
    "Scope",
    "SkillHistory",
    "UnlistedVariables",
    "Variables",
    "Wanted",
    "adoption_first",
    "approval_for_release",
    "approvals_for",
    "approvals_for_edits",
    "as_asked",
    "as_it_may_have_been",
    "ask_about",
    "best_since",
    "best_without_baseline",
    "checks_of",
    "checks_to_verify",
    "current_source",
    "eval_options_for",
    "fetch_ledger",
    "fetch_other_ledgers",
    "find_candidates",
    "find_carry",
    "gate_as_of",
    "gate_of_release",
    "judge",
    "judge_approval",
    "judge_approvals",
    "judge_checks",
    "judge_skills",
    "kept_from",
    "known_source",
    "lacks_a_run",
    "landed_changes",
    "last_work",
    "listing_first",
    "merged",
    "next_step",
    "not_checked_error",
    "open_context",
    "own_values",
    "publish_ledger",
    "publish_records",
    "push_scope",
    "pushed_refs",
    "read_source",
    "setup_first",
    "skills_in_push",
    "skills_on",
    "status_report",
    "strangers",
    "take_records",
    "takes_variables",
    "task_records",
    "trusted_configs",
    "unverified_edits",
    "variables_for",
    "way_by_ci",
    "with_merge_advice",
    "with_named_ledger",
    "with_review_notes",
]
