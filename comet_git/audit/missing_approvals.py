"""Which edits reached the default branch without the approval that they needed.

Git does not say which commits were pushed, and so approved, as one. The kindest grouping is taken.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from comet_git.audit.first_parents import LONGEST_PUSH, line_to
from comet_git.audit.timeline import edits_programs
from comet_git.evidence.ledger import Ledger, Stored
from comet_git.gate.approvals import for_config, for_tasks, judge_approval
from comet_git.gate.gate import Gate
from comet_git.model.commands import comet
from comet_git.model.config import CONFIG_PATH
from comet_git.model.errors import BadInput
from comet_git.model.evidence import R
from comet_git.model.grants import RequiredApproval
from comet_git.model.stamps import timestamp
from comet_git.model.verdict import RequirementVerdict
from comet_git.project.project import Projects


class Push(NamedTuple):
    """Edits of the config and its programs, or of one Skill, that may have arrived together."""

    base: str
    tip: str
    subjects: tuple[str, ...]
    may_need_approval: bool


class Judged(NamedTuple):
    push: Push
    refusals: Sequence[RequirementVerdict]


class Pushes:
    def __init__(self, projects: Projects, ledger: Ledger, last_tip: str | None) -> None:
        self._projects, self._ledger = projects, ledger
        self._edits: dict[str, list[Push]] = defaultdict(list)
        self._last_tip = last_tip

    def note(self, parent: str, commit: str, subject: str, *, may_need_approval: bool) -> None:
        # By folder name, as the gate follows a Skill that moves.
        edits = self._edits[subject if subject == CONFIG_PATH else posixpath.basename(subject)]
        edit = Push(parent, commit, (subject,), may_need_approval)
        edits.append(_joined([edits.pop(), edit]) if edits and edits[-1].tip == commit else edit)

    def judge(self, tip: str) -> list[Judged]:
        """The edits since the last known tip, where some commit could not have come alone."""
        found = [each for edits in self._edits.values() for each in self._kindest(edits)]
        self._edits.clear()
        self._last_tip = tip
        return found

    def _kindest(self, edits: Sequence[Push]) -> list[Judged]:
        if not any(map(self._refusals, edits)):
            return []

        @cache
        def judged(first: int, end: int) -> Judged:
            push = _joined(edits[first:end])
            return Judged(push, self._refusals(push))

        best: dict[int, list[Judged]] = {len(edits): []}
        for first in reversed(range(len(edits))):
            ends = range(first + 1, min(len(edits), first + LONGEST_PUSH) + 1)
            possible = (end for end in ends if end == first + 1 or not judged(first, end).refusals)
            options = ([judged(first, end), *best[end]] for end in possible)
            best[first] = min(options, key=lambda all: sum(len(each.refusals) for each in all))
        return best[0]

    def _refusals(self, push: Push) -> list[RequirementVerdict]:
        if not push.may_need_approval:
            return []
        # A task that began to fail after the commit needed no approval to go. Its time is cut to
        # the second.
        then = _AsOf(self._ledger, timestamp(self._projects.objects.commit(push.tip).time + 1))
        try:
            found = self._unapproved(push, self._ledger) and self._unapproved(push, then)
        except BadInput:
            return []
        return [] if found and self._was_pulled(push) else found

    def pulled(self, commit: str) -> str | None:
        """A merge's second parent, if the default branch may have stood there: `git pull`."""
        parents = self._projects.objects.commit(commit).parents
        if len(parents) != 2:
            return None
        follows = not self._last_tip or self._projects.repo.is_ancestor(self._last_tip, parents[1])
        return parents[1] if follows else None

    def _was_pulled(self, push: Push) -> bool:
        theirs = self.pulled(push.tip)
        if not theirs or push.base != self._projects.objects.commit(push.tip).parents[0]:
            return False
        if self._refusals(push._replace(base=theirs)):
            return False
        line = line_to(self._projects.repo, theirs, f"^{push.base}")
        steps = (push._replace(base=parent, tip=commit) for commit, parent in line if parent)
        return not any(each.refusals for each in self._kindest([*filter(self._is_edit, steps)]))

    def _is_edit(self, push: Push) -> bool:
        base, tip = self._projects.at(push.base), self._projects.at(push.tip)
        if push.subjects == (CONFIG_PATH,) and edits_programs(base, tip):
            return True
        return any(base.snapshot.stamp(path) != tip.snapshot.stamp(path) for path in push.subjects)

    def _unapproved(self, push: Push, trials: Ledger) -> list[RequirementVerdict]:
        policy = self._projects.at(push.base).config.gate
        wanted = self._wanted(push, trials)
        findings = (judge_approval(self._ledger, policy, each, comet("audit")) for each in wanted)
        return [each for each in findings if not each.status.allowed]

    def _wanted(self, push: Push, trials: Ledger) -> Iterator[RequiredApproval]:
        gate = Gate(self._projects, trials, push.base)
        base, tip = gate.project(push.base), gate.project(push.tip)
        if push.subjects == (CONFIG_PATH,):
            return for_config(base.config.gate, base, tip)
        gated = [path for path in gate.gated(tip) if path in push.subjects]
        return for_tasks(trials, base.config.gate, base, tip, gated)


def _joined(edits: Sequence[Push]) -> Push:
    subjects = tuple(dict.fromkeys(subject for each in edits for subject in each.subjects))
    may_need_approval = any(each.may_need_approval for each in edits)
    return Push(edits[0].base, edits[-1].tip, subjects, may_need_approval)


class _AsOf(Ledger):
    def __init__(self, ledger: Ledger, moment: str) -> None:
        super().__init__(ledger.repo, ledger.tip, ledger.objects)
        self._moment = moment

    def stored(self, kind: type[R], key: str) -> list[Stored[R]]:
        return [each for each in super().stored(kind, key) if each.record.created <= self._moment]
