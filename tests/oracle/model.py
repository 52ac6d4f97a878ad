"""The gate's rules as the docs state them, over histories held in memory.

This file imports nothing of comet_git and does no I/O. Where the docs can be read two ways, a rule
returns MAYBE, and the product may give either answer so long as it gives the same one everywhere.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

# Ordered, so that `max` is "or" and `min` is "and".
NO, MAYBE, YES = 0, 0.5, 1
LOOSEN, REMOVE = "loosen_policy", "remove_failing_task"
EXTRA_FILE = "notes.md"


@dataclass(frozen=True)
class Policy:
    min_trials: int = 3
    min_pass_rate: float = 0.8
    draft_refs: frozenset = frozenset({"refs/heads/wip/**", "refs/heads/draft/**"})
    require_approval: frozenset = frozenset()
    exclude: frozenset = frozenset()
    ignore: frozenset = frozenset()


@dataclass(frozen=True)
class Skill:
    """`family` is kept by moves, renames and copies. `tasks` has (folder, content) pairs."""

    family: str
    name: str
    body: tuple
    tasks: tuple
    extra: str | None = None

    @property
    def distinct_tasks(self):
        return frozenset(content for _, content in self.tasks)


@dataclass(frozen=True, eq=False)
class Commit:
    id: str
    parents: tuple
    config: Policy | None
    skills: dict

    @cached_property
    def history(self):
        return frozenset({self}).union(*(parent.history for parent in self.parents))

    @property
    def own(self):
        return self.config or Policy()

    def first_parents(self):
        yield self
        if self.parents:
            yield from self.parents[0].first_parents()


@dataclass
class Ledger:
    """`trials` maps a cell, (files, task), to its outcomes. `approvals` maps an edit to YES, or to
    MAYBE where `approve` may have seen no need for one."""

    trials: dict = field(default_factory=lambda: defaultdict(list))
    approvals: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Push:
    """`tip` is the default branch's before the push. A deletion has no `commit`."""

    ref: str
    commit: Commit | None
    tip: Commit | None
    default_ref: str


@dataclass(frozen=True)
class Verdict:
    """`objections` maps a Skill's path or an approval's name to YES or MAYBE."""

    objections: dict
    draft: bool
    rules: frozenset

    @property
    def refused(self):
        return NO if self.draft else max(self.objections.values(), default=NO)

    def admits(self, objections):
        certain = {name for name, answer in self.objections.items() if answer == YES}
        return certain <= objections <= set(self.objections)


def covers(patterns, path):
    wildcards = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*"}
    for pattern in patterns:
        parts = re.split(r"(\*\*/|\*\*|\*)", pattern)
        if re.fullmatch("".join(wildcards.get(part) or re.escape(part) for part in parts), path):
            return True
    return False


def either(answers):
    """Return the answer that all readings share, or MAYBE."""
    answers = set(answers)
    return answers.pop() if len(answers) == 1 else MAYBE


def merge_bases(one, other):
    common = one.history & other.history
    below = {each for commit in common for each in commit.history - {commit}}
    return sorted(common - below, key=lambda commit: commit.id)


def ignores(policy, path):
    return covers(policy.ignore, f"{path}/{EXTRA_FILE}")


def files(commit, path, *policies):
    """Return what is installed of a Skill. A file is left out if all the lists cover it."""
    skill = commit.skills[path]
    left_out = all(ignores(policy, path) for policy in (commit.own, *policies))
    return skill.family, skill.name, skill.body, None if left_out else skill.extra


def loosened(old, new):
    """Return each setting that lets more through, with how sure that is."""
    found = {}
    for key in ("min_trials", "min_pass_rate"):
        if getattr(new, key) < getattr(old, key):
            found[key] = YES
    if old.require_approval - new.require_approval:
        found["require_approval"] = YES
    for key in ("exclude", "ignore", "draft_refs"):
        before = getattr(old, key)
        if added := getattr(new, key) - before:
            found[key] = MAYBE if all(covers(before, pattern) for pattern in added) else YES
    return found


class Judge:
    """One push, under the policy that docs/gate.md gives it unless `policy` is another."""

    def __init__(self, push, ledger, policy=None):
        self.push, self.commit, self.tip, self.ledger = push, push.commit, push.tip, ledger
        self.gated = bool(self.tip and self.tip.config)
        self.policy = policy or (self.tip if self.gated else self.commit or self.tip).own
        self.contained = self.tip.history if self.tip else frozenset()
        self.is_tag = push.ref.startswith("refs/tags/")
        self.rules = set()
        named = push.ref.removeprefix("refs/tags/").rpartition("/v")[0]
        self.released = named if self.commit and named in self.commit.skills else None

    def verdict(self):
        objections = {}
        if self.commit:
            if self.push.ref == self.push.default_ref or not self.tip:
                bases = [self.tip]
            else:
                bases = merge_bases(self.commit, self.tip)
            readings = [self.objections(base) for base in bases]
            for name in readings[0]:
                if answer := either(reading[name] for reading in readings):
                    objections[name] = answer
        draft = covers(self.policy.draft_refs, self.push.ref)
        return Verdict(objections, draft, frozenset(self.rules))

    def note(self, rule, answer):
        """Return `answer`, and remember for the counts that the rule was reached."""
        if answer:
            self.rules.add(rule if answer == YES else f"{rule} (maybe)")
        return answer

    def objections(self, base):
        found = {path: self.objects_to(path, base) for path in self.commit.skills}
        found |= {LOOSEN: NO, REMOVE: NO}
        if base and (self.is_tag or self.push.ref == self.push.default_ref):
            for edit, needed in self.edits(base).items():
                missing = min(needed, 1 - self.note("approved", self.approved(edit)))
                found[edit[0]] = max(found[edit[0]], missing)
        return found

    def objects_to(self, path, base):
        if self.passes(self.version(self.commit, path), self.policy):
            return NO
        if self.excludes(self.commit, path) and path != self.released:
            if self.note("left out", covers(self.policy.exclude, path)):
                return NO
            self.note("excluded by the commit alone", YES)
        if self.is_tag:
            return 1 - self.tag_excuses(path)
        return 1 - self.base_excuses(path, base) if base else YES

    def excludes(self, commit, path):
        borrowed = commit.config is None and self.gated
        return covers((self.policy if borrowed else commit.own).exclude, path)

    def version(self, commit, path):
        """Return a Skill's files, its tasks, and whether there is an agent to run them."""
        lists = () if commit in self.contained else (self.policy,)
        installed = files(commit, path, *lists)
        self.note("ignored by the commit alone", installed != files(commit, path))
        return installed, commit.skills[path].distinct_tasks, bool(commit.config) or self.gated

    def passes(self, version, policy):
        installed, tasks, has_agent = version
        cells = [self.ledger.trials.get((installed, task), []) for task in tasks]
        if not has_agent or not all(len(c) >= policy.min_trials and any(c) for c in cells):
            return False
        mean = sum(Fraction(sum(cell), len(cell)) for cell in cells) / len(cells)
        return not self.note("below the pass rate", mean < Fraction(str(policy.min_pass_rate)))

    def holders(self, commit, version):
        return [path for path in commit.skills if self.version(commit, path) == version]

    def base_excuses(self, path, base):
        version, excused = self.version(self.commit, path), NO
        for old_path in self.holders(base, version):
            if self.excludes(base, old_path):
                if self.note("no longer excluded", not self.excludes(self.commit, path)):
                    continue
                self.note("excluded on both sides", YES)
            if self.note("the tip has the version", bool(self.holders(self.tip, version))):
                return YES
            in_its_day = either(
                MAYBE if day is None else self.passes(version, day) or covers(day.exclude, old_path)
                for day in self.policies_of_its_day(base, old_path)
            )
            before = self.note("base before the gate", self.before_gate(base))
            excused = max(excused, before or self.note("allowed in its day", in_its_day))
            self.note("replaced version", not excused)
        return excused

    def policies_of_its_day(self, base, path):
        """Yield the config before the last edit, for each reading of "one of its files"."""

        def whole_folder(commit):
            return commit.skills.get(path)

        def inputs_alone(commit):
            skill = commit.skills.get(path)
            return skill and (skill.body, skill.tasks, ignores(base.own, path) or skill.extra)

        for view in (whole_folder, inputs_alone):
            edit = next(
                commit
                for commit in base.first_parents()
                if not commit.parents or view(commit) != view(commit.parents[0])
            )
            yield edit.parents[0].config if edit.parents else None

    def before_gate(self, commit):
        if commit.config or commit not in self.contained:
            return NO
        firsts = [c for c in self.contained if c.config and not any(p.config for p in c.parents)]
        return YES if firsts and all(commit in first.history for first in firsts) else MAYBE

    def tag_excuses(self, path):
        if self.note("another Skill's release", self.released not in (None, path)):
            return YES
        if before := self.note("tag before the gate", self.before_gate(self.commit)):
            return before
        if self.released or not (
            self.excludes(self.commit, path) and self.commit in self.contained
        ):
            return NO
        same_version = self.holders(self.tip, self.version(self.commit, path))
        gone = either([path not in self.tip.skills, not same_version])
        excluded = either(
            MAYBE if day is None else covers(day.exclude, path)
            for day in self.policies_of_its_day(self.commit, path)
        )
        return self.note("tag of a Skill excluded in its day", min(gone, excluded))

    def edits(self, base):
        """Return the edits since `base` that need approval, with how sure that is."""
        found = {}
        settings = loosened(base.own, self.commit.own)
        if settings and LOOSEN in self.policy.require_approval:
            needed = max(settings.values()) if base.config else MAYBE
            found[LOOSEN, frozenset(settings), base.own, self.commit.own] = needed
        if REMOVE in self.policy.require_approval:
            for path in base.skills:
                found |= self.removals(base, path)
        return found

    def removals(self, base, path):
        old, skills = base.skills[path], self.commit.skills
        heirs = [p for p in skills if p not in base.skills and skills[p].family == old.family]
        heirs = [path] if path in skills else heirs
        heir = heirs[0] if len(heirs) == 1 and skills[heirs[0]].family == old.family else None
        if heir and self.released not in (None, heir):
            return {}
        found = {}
        for task in old.distinct_tasks - (skills[heir].distinct_tasks if heir else set()):
            if all(all(cell) for (_, each), cell in self.ledger.trials.items() if each == task):
                continue
            # The docs do not say with which version of the Skill a task must have failed.
            needed = MAYBE
            if heir and not (self.excludes(base, path) or self.excludes(self.commit, heir)):
                now = self.ledger.trials.get((self.version(self.commit, heir)[0], task))
                if now and not any(now):
                    needed = YES
            found[REMOVE, task, (path, old), (heir, skills.get(heir))] = needed
        return found

    def approved(self, edit):
        """Return YES for the very edit, and MAYBE for one that is the same in part."""
        if edit in self.ledger.approvals:
            return self.ledger.approvals[edit]
        alike = (e[:2] == edit[:2] or e[-1] == edit[-1] for e in self.ledger.approvals)
        return MAYBE if any(alike) else NO


def must_be_accused(push, tips, refs, ledger):
    """Say whether no benefit of the doubt in docs/audit.md can clear a push that went round the
    gate. `tips` are all that the default branch has had, and `refs` the remote's at the end."""
    if push.commit not in tips[-1].history or not (push.commit.config and push.tip.config):
        return False
    if push.ref == push.default_ref:
        if push.commit in push.tip.history:
            return False
        judges, days = {push.tip} | (push.commit.history - push.tip.history - {push.commit}), [push]
    elif refs.get(push.ref) is push.commit:
        judges = frozenset().union(*(tip.history for tip in tips))
        days = [Push(push.ref, push.commit, tip, push.default_ref) for tip in tips]
    else:
        return False
    # Any trial may have come before the push, and any failure after it.
    kindest = {cell: [any(trials)] * len(trials) for cell, trials in ledger.trials.items()}
    verdicts = [
        Judge(day, Ledger(kindest), commit.config).verdict() for day in days for commit in judges
    ]
    names = set(push.commit.skills)
    forward = push.ref == push.default_ref and push.tip in push.commit.history
    if forward and not any(edit[0] == LOOSEN for edit in ledger.approvals):
        names.add(LOOSEN)
    return any(all(not v.draft and v.objections.get(n) == YES for v in verdicts) for n in names)
