"""The gate as `publish` met it, from a release's record."""

from dataclasses import replace

from comet_git.evidence.view import LedgerView
from comet_git.gate.default_branch import DefaultBranch
from comet_git.gate.gate import Gate
from comet_git.gate.rules import TipOf, read_source
from comet_git.model.release import Release
from comet_git.project.project import Projects


def gate_of_release(
    projects: Projects,
    release: Release,
    branch: str | None = None,
    tip_of: TipOf = lambda ref: None,
) -> Gate:
    """Return the gate under the policy and ledger that a release names, at its time.

    `branch` is the default branch's name, and `tip_of` finds a baseline that the policy names.
    """
    source = read_source(projects, DefaultBranch(branch, release.policy_commit), tip_of)
    ledger = LedgerView(projects.repo, release.ledger, projects.objects)
    gate = Gate.of(source, projects.at(release.commit), ledger)
    # `publish` packages a commit under its own `ignore` list, and records the floors that it read.
    rules = replace(
        gate.rules, options=gate.rules.options._replace(ignore=None, floors=release.floors)
    )
    return replace(gate.under(rules), now=release.created)
