"""Hold back a pass that lacked a variable, and say how to give it or do without."""

import os
import shlex
import textwrap
from collections.abc import Sequence

from comet_git.gate import (
    DECLINED,
    LISTED,
    Gate,
    ProjectCheck,
    UnlistedVariables,
    Variables,
    as_asked,
    ask_about,
    checks_to_verify,
    kept_from,
    listing_first,
    merged,
    takes_variables,
    variables_for,
)
from comet_git.model.commands import Command, after_asking_for, chain
from comet_git.model.config import LoopConfig
from comet_git.model.errors import CannotCheck
from comet_git.model.wording import count, some
from comet_git.policy.predefined_variables import is_ci_job
from comet_git.verify.options import CheckOptions, after_failure, same_again
from comet_git.verify.results import Result, shown_name
from comet_git.verify.workspaces import SetupFailed


class VariableNeeded(CannotCheck):
    def __init__(self, message: str, next: Command, *, is_unset: bool = False) -> None:
        super().__init__("variable_needed", message, next)
        self.is_unset = is_unset
        """True for a listed variable that this shell lacks, and false for one that it has."""


class VariableReview:
    """That of one commit's checks, each known by its place among them. It adds to `notes`."""

    def __init__(self, gate: Gate, options: CheckOptions, notes: list[str]) -> None:
        self._gate, self._options, self._notes = gate, options, notes
        self._variables = UnlistedVariables(gate.project)
        self.held_back: set[int] = set()
        """The passes that must not be recorded."""
        self._unset: set[str] = set()
        self._unanswered: Variables = {}

    def marked(
        self, place: int, check: ProjectCheck, given: Sequence[str], result: Result, output: str
    ) -> Result:
        """Return the result with the variables that it lacked. Hold back a pass in doubt."""
        record, listed, variables = result.record, check.loop.env, self._variables
        lacking = variables.lacking(given, listed, check.check.run or "", output)
        if result.log:  # Else it ran in another clone.
            named = {name for name, where in lacking.items() if where}
            withheld = named.union(record.without(given, listed)).difference(listed)
            result = result.having(withheld=tuple(sorted(withheld)) or None)
        unset = variables.unset(record.without((*listed, *given), listed))
        unanswered = variables.unanswered(lacking)
        if record.is_failure:
            step = f"the check {shown_name(self._gate, check)}"
            self._notes += self._failure_notes(step, unset, unanswered)
            return result
        self._hold_back(place, unset, unanswered)
        return result

    def _hold_back(self, place: int, unset: Sequence[str], unanswered: Variables) -> None:
        if unset or unanswered:
            self.held_back.add(place)
        self._unset.update(unset)
        self._unanswered = merged(self._unanswered, unanswered)

    def lacks_listed(self, check: ProjectCheck) -> bool:
        """Return whether a run here could give no pass, for want of a variable of `loop.env`."""
        return bool(self._variables.unset(variables_for(self._gate, check.loop)))

    def foresee(self, place: int, check: ProjectCheck) -> None:
        """Hold back the pass that a check may give, as far as that is known before it runs."""
        given, variables = variables_for(self._gate, check.loop), self._variables
        lacking = variables.lacking(given, check.loop.env, check.check.run or "")
        self._hold_back(place, variables.unset(given), variables.unanswered(lacking))

    def explain_setup(self, error: SetupFailed, loop: LoopConfig) -> None:
        """Add to a setup's error the variables that it lacked, and the command that leads on."""
        gate, options, variables = self._gate, self._options, self._variables
        given = variables_for(gate, loop)
        unset = variables.unset(given)
        output = error.log.read_text(errors="replace") if error.log else ""
        command = loop.setup.run if loop.setup else ""
        lacking = variables.lacking(given, loop.env, command, output)
        lines = self._failure_notes("the setup", unset, variables.unanswered(lacking))
        error.next = after_failure(gate, options, (), error.log)
        if unset:
            lines.append(f"The next command asks for that. {_declining(unset)}")
            error.next = after_asking_for(unset, same_again(gate, options))
        error.message = "\n".join([error.message, *lines])

    def refusal(self, again: Command) -> VariableNeeded:
        """Return the error for the passes that were held back, which leads on to `again`."""
        gate, kept = self._gate, kept_from(self._gate, self._unanswered)
        if question := {n: at for n, at in self._unanswered.items() if n not in kept}:
            what = f"{count(len(question), 'variable')} of your shell"
            if is_ci_job(os.environ):
                what = "some of this job's variables"
            heading = (
                f"the checks do not get {what}, and a test that lacks one may skip itself.\n"
                "No pass counts until you say which they need:"
            )
            message = "\n".join([heading, *variable_lines(as_asked(question))])
            return VariableNeeded(message, ask_about(gate.repo, question))
        names = sorted(kept or self._unset)
        if kept:
            why = "Someone else's commit gets it once your loop.env is on the default branch"
            command = chain(listing_first(gate), again)
        else:
            why = "loop.env lists it, but it is not set. Set it in this shell or job"
            command = after_asking_for(names, again)
            if is_ci_job(os.environ):
                command = ask_about(gate.repo, dict.fromkeys(names, LISTED))
        heading = f"the checks do not get {some(names, 10)}, so they may skip a test."
        return VariableNeeded(f"{heading}\n{why}.\n{_declining(names)}", command, is_unset=not kept)

    def _failure_notes(self, step: str, unset: Sequence[str], unlisted: Variables) -> list[str]:
        """Return notes on the variables that a failed check or setup may have needed."""
        notes = []
        if unset:
            notes.append(f"{step} did not get {some(unset, 10)}, which loop.env lists")
        named = {name: place for name, place in unlisted.items() if place}
        if named and takes_variables(self._gate):
            places = some([f"{name} (named in {place})" for name, place in named.items()], 10)
            command = ask_about(self._gate.repo, named)
            notes.append(f"{step} did not get your {places}; if it must, run: {command}")
        return notes


def require_variables(gate: Gate, again: Command) -> None:
    """Raise now if a pass of the commit's checks would be held back."""
    review = VariableReview(gate, CheckOptions(), [])
    for place, check in enumerate(checks_to_verify(gate)):
        if check.check.run and check.check.decides:
            review.foresee(place, check)
    if review.held_back:
        raise review.refusal(again)


def variable_lines(variables: Variables) -> list[str]:
    """Return a line for each variable that the project names, and then the others' names."""
    names = sorted(variables)
    lines = [f"  {name}, named in {variables[name]}" for name in names if variables[name]]
    others = " ".join(name for name in names if not variables[name])
    wrapped = textwrap.wrap(others, 98, break_long_words=False, break_on_hyphens=False)
    return [*lines, *(f"  {line}" for line in wrapped)]


def _declining(names: Sequence[str]) -> str:
    if is_ci_job(os.environ):
        return f"To do without in CI jobs, add to loop.ci_without: {', '.join(names)}"
    command = shlex.join(["git", "config", "--add", DECLINED, " ".join(names)])
    return f"To do without from now on: {command}"
