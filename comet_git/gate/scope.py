"""The scope of a verdict: a commit's base, and the Skills that are not excused.

A Skill is excused if its inputs are the same at the base, even in another folder, unless
`gate.skills` sets other bars there. One whose tasks cannot be read is excused if they could not be
read at the base either, and what is installed for it is the same. With no base, none is excused. A
tag has no base; a release tag needs its own Skill alone, even if that is excluded.

Only tips are judged, so the default branch's history can hold a version that never passed. A branch
that starts there must not publish it. So an unchanged Skill is excused only if:
- the default branch's tip still has that version;
- today's policy allows it;
- the policy allowed or excluded it just before the last first-parent commit, up to the merge base,
  that edited one of its files; or
- the merge base is from before the gate: an ancestor of the commit that first brought a config.
"""

import os
import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from comet_git.gate.gate import Gate
from comet_git.git.remote import TAGS
from comet_git.git.tags import released_by
from comet_git.policy.trust import is_release_tag
from comet_git.project.changed import changed_skills


class Scope(Struct, frozen=True):
    ref: str | None = None
    """The ref that the commit is pushed to."""
    base: str | None = None
    """Skills with the same version here are excused."""
    lands: bool = False
    """It goes to the default branch or gets a tag, so its changes and approvals are judged."""
    draft: bool = False
    before_gate: bool = False
    """It is a tag on a commit from before the gate, which needs no evidence."""
    only: tuple[str, ...] | None = None
    """Judge just these Skills."""
    binding: bool = True
    """False for a report, which goes on where the remote's policy cannot be read."""
    own: bool = False
    """True for the user's own commit, whose agent a `next:` line may then run."""
    eval_options: tuple[str, ...] = ()
    """Options to add to an `eval` in a `next:` line."""
    may_carry: bool = True
    """Whether a `next:` line may offer a carry in place of trials."""
    is_request: bool = False
    """True in the jobs for a pull or merge request, which say themselves who must do what."""
    notes: tuple[str, ...] = ()
    variables: frozenset[str] = frozenset()
    """The names that have a value in the shell that asks for the verdict. See `in_this_shell`."""
    runs_checks: bool = False
    """True for a push and CI's gate job. Their shell is often not the user's terminal."""

    def in_this_shell(self, *, runs_checks: bool = False) -> "Scope":
        """Return this scope, in which a check must have passed with the variables set here."""
        variables = frozenset(name for name, set_to in os.environ.items() if set_to)
        return replace(self, variables=variables, runs_checks=runs_checks)

    @property
    def tag(self) -> str | None:
        return self.ref if self.ref and self.ref.startswith(TAGS) else None

    def release(self, gate: Gate) -> tuple[str, str] | None:
        """Return the Skill and version that the tag releases."""
        return released_by(self.tag, gate.project.all_skills) if self.tag else None

    def whole_release(self, gate: Gate) -> str | None:
        """Return the tag, if `gate.release_tags` names it and it is no Skill's own release."""
        if self.tag and is_release_tag(gate.policy, self.tag) and not self.release(gate):
            return self.tag
        return None

    def is_release(self, gate: Gate) -> bool:
        """Return whether the Skills in scope are being released, by either kind of tag."""
        return bool(self.release(gate) or self.whole_release(gate))


def push_scope(gate: Gate, ref: str, *, beside: str | None = None) -> Scope:
    """Return the scope of a push to `ref`. `beside` is a new default branch tip in that push."""
    default, draft = gate.rules.default, gate.rules.is_draft(ref)
    if ref.startswith(TAGS):
        tips = () if gate.project.has_config else filter(None, (default.tip, beside))
        before_gate = any(_is_before_gate(gate, gate.commit, tip) for tip in tips)
        return Scope(ref, lands=True, draft=draft, before_gate=before_gate, own=True)
    base = default.base_for(gate.repo, ref, gate.commit)
    notes: tuple[str, ...] = ()
    if base is None:
        why = "no merge base with the remote's default branch was found (a shallow clone?)"
        if default.tip is None:
            why = "the remote has no default branch yet"
        elif default.is_arbitrary:
            why = "the remote's HEAD names no branch"
        notes = (f"no Skill is excused: {why}",)
    return Scope(ref, base, default.may_be(ref), draft, own=True, notes=notes)


def _is_before_gate(gate: Gate, commit: str, tip: str) -> bool:
    from comet_git.gate.history import is_before_gate

    return is_before_gate(gate.repo, commit, tip)


class Candidates(NamedTuple):
    """The Skills that may need evidence, as far as the commits alone can tell."""

    changed: Sequence[str]
    replaced: Sequence[str] = ()
    """Unchanged since the base, but the default branch has another version by now."""


def find_candidates(gate: Gate, scope: Scope, among: Sequence[str] | None = None) -> Candidates:
    """Return the Skills that may need evidence, without reading any record.

    `among` narrows the search to some of the commit's Skills.
    """
    if scope.only is not None:
        return Candidates(scope.only)
    if scope.before_gate:
        return Candidates(())
    if release := scope.release(gate):
        return Candidates([path for path in release[:1] if among is None or path in among])
    paths = gate.gated if among is None else [p for p in among if not gate.rules.excludes(p)]
    if scope.base is None:
        return Candidates([p for p in paths if not (scope.tag and _is_past_fixture(gate, p))])
    changed = changed_skills(gate.policy, gate.project, gate.project_at(scope.base), paths)
    tip = gate.rules.default.tip
    if tip is None or tip == scope.base:
        return Candidates(changed)
    unchanged = sorted(set(paths).difference(changed))
    replaced = changed_skills(gate.policy, gate.project, gate.project_at(tip), unchanged)
    if replaced and _is_before_gate(gate, scope.base, tip):
        replaced = []
    return Candidates(changed, replaced)


def _is_past_fixture(gate: Gate, path: str) -> bool:
    """Return whether an old commit's Skill was excluded at the time, and is now deleted."""
    rules = gate.rules
    if not gate.project.excludes(path) or not gate.projects.contains(rules.source, gate.commit):
        return False
    if path in gate.projects.at(rules.source).all_skills:
        return False
    from comet_git.gate.history import was_excluded

    return was_excluded(gate, path)


def skills_in_push(gate: Gate, ref: str, among: Sequence[str] | None = None) -> tuple[str, ...]:
    """Return the Skills that need evidence for a push to `ref`."""
    scope = push_scope(gate, ref)
    changed, replaced = find_candidates(gate, scope, among)
    return (*changed, *never_allowed(gate, scope, replaced))


def never_allowed(gate: Gate, scope: Scope, replaced: Sequence[str]) -> list[str]:
    """Return those of the replaced Skills whose version the gate cannot ever have allowed.

    Such a version got onto the default branch in the middle of a push, so it excuses nothing.
    """
    if not replaced or scope.base is None:
        return []
    from comet_git.gate.history import may_have_been_allowed

    base = gate.project_at(scope.base)

    def places(path: str) -> list[str]:
        namesakes = [
            p for p in base.all_skills if posixpath.basename(p) == posixpath.basename(path)
        ]
        return [path] if path in namesakes else namesakes

    return [
        path
        for path in replaced
        if not any(may_have_been_allowed(gate, path, base.commit, place) for place in places(path))
    ]
