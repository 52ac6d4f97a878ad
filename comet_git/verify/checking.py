"""Get a result for each of a commit's checks, by reusing one or running it, and record that.

A pattern that matches no file may be a typo, so such a check runs every time.
"""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from msgspec.structs import replace

from comet_git.agents.secrets import redact
from comet_git.gate import (
    Gate,
    PassesHere,
    ProjectCheck,
    checks_of,
    checks_to_verify,
    last_work,
    own_values,
)
from comet_git.model.change_records import (
    Assurance,
    CheckRecord,
    CheckRun,
    Verification,
    check_key,
    derive_result,
)
from comet_git.model.check import CheckOutcome
from comet_git.model.commands import Command, after_asking_for
from comet_git.model.config import LoopConfig
from comet_git.model.errors import BadInput, CannotCheck
from comet_git.model.records import GRADING, Record, new_id, timestamp
from comet_git.model.verdict import BORROWED, Status
from comet_git.model.wording import short, some
from comet_git.output.report import tell
from comet_git.policy.project_checks import (
    failures_in,
    failures_needing_more,
    has_pass_with,
    standing,
    standing_failures,
)
from comet_git.project.check_inputs import EVERYTHING, input_patterns, pattern_notes
from comet_git.verify.limits import workspaces_for
from comet_git.verify.options import CheckOptions, after_failure, same_again
from comet_git.verify.report import failure_lines
from comet_git.verify.results import Result, SavedResults, shown_name
from comet_git.verify.running import run_check
from comet_git.verify.skips import skipped_in
from comet_git.verify.variables import VariableReview
from comet_git.verify.workspaces import (
    Progress,
    SetupFailed,
    Workspaces,
    log_file,
)

MOST_READS = 300
_FAILURES = (CheckOutcome.FAILED, CheckOutcome.CRASHED)


class Checking:
    """The checks of one commit, or of the work tree."""

    def __init__(
        self,
        gate: Gate,
        progress: Progress = tell,
        options: CheckOptions | None = None,
        *,
        known: Collection[Status] = (),
        only_elsewhere: bool = False,
        checks: Sequence[ProjectCheck] | None = None,
    ) -> None:
        """Prepare to run `checks`, by default the commit's.

        A result with a status in `known` is taken from the ledger, wherever the check ran. With
        `only_elsewhere`, that is so unless this clone has run the check on these inputs, and so
        can tell whether its programs or variables have changed since.
        """
        self.gate, self.progress = gate, progress
        self.options = options or CheckOptions()
        self.checks = checks_to_verify(gate) if checks is None else checks
        if self.options.only:
            self.checks = self._chosen()
        self.notes: list[str] = []
        self.shown: list[CheckRun] = []
        """The failures that `options.show` has printed."""
        self._from_ledger, self._only_elsewhere = known, only_elsewhere
        self._results: dict[int, Result] = {}
        self._lacking: set[str] = set()
        self._review = VariableReview(gate, self.options, self.notes)

    def run(self) -> tuple[CheckRun, ...]:
        """Run the checks, and record each result. Raise `CannotCheck` if one cannot start.

        So does a pass that lacked a variable, unless another check has failed.
        """
        self._refuse_slips()
        try:
            for loop in dict.fromkeys(check.loop for check in self.checks):
                self._run_checks_of(loop)
        except SetupFailed as error:
            self._review.explain_setup(error, loop)
            raise
        finally:
            self._record()
        runs = tuple(self._as_run(place) for place in range(len(self.checks)))
        if self._review.held_back and not any(run.fails for run in runs):
            raise self._review.refusal(same_again(self.gate, self.options))
        return runs

    def next_after(self, record: Verification) -> Command | None:
        """Return what to run after these checks have failed."""
        if self._lacking:
            return after_asking_for(self._lacking, same_again(self.gate, self.options))
        failed = [run for run in record.checks if run.fails]
        log = log_file(self.gate.repo, failed[0].log) if failed[0].log else None
        return after_failure(self.gate, self.options, [run.id for run in failed], log)

    def _chosen(self) -> list[ProjectCheck]:
        """Return the checks that `options.only` names. Those of a landing or tag can be named."""
        shipping = (*checks_of(self.gate, lands=True), *checks_of(self.gate, tagged=True))
        further = [check for check in shipping if check.borrowed]
        named: dict[str, list[ProjectCheck]] = {}
        for check in (*self.checks, *further):
            for name in {check.name, self._name(check)}:
                named.setdefault(name, []).append(check)
        chosen = {}
        for name in self.options.only:
            found = named.get(name) or named.get(name + BORROWED)
            if not found:
                there_are = f"; there are: {some(sorted(named), 20)}" if named else ""
                raise BadInput("unknown_check", f"no check is called {name!r}{there_are}")
            chosen.update({check.definition: check for check in found})
        return list(chosen.values())

    def of_commit(self) -> Verification | None:
        """Run the checks, and record the overall result for the commit. Return None if none."""
        if not self.checks:
            return None
        gate, runs = self.gate, self.run()
        record = Verification(
            id=new_id(),
            commit=gate.commit,
            created=timestamp(),
            author=gate.repo.author,
            result=derive_result((), runs),
            assurance=Assurance.CHECKS_ONLY,
            checks=runs,
        )
        earlier = gate.ledger.read(Verification, record.key)
        known = earlier and earlier[-1].result is record.result
        is_whole = not gate.project.is_preview and not self.options.only
        if is_whole and not (known and all(run.reused for run in runs)):
            gate.append_records([record])
        return record

    def _refuse_slips(self) -> None:
        self.gate.project.refuse_slips()
        for lender in {check.borrowed for check in self.checks if check.borrowed}:
            try:
                self.gate.projects.at(lender).refuse_slips()
            except BadInput as error:
                advice = "Mend it there first, by a commit that edits only the config"
                message = f"on the default branch, {error.message}\n{advice}"
                raise BadInput(error.code, message) from error

    def _run_checks_of(self, loop: LoopConfig) -> None:
        workspaces, waiting = workspaces_for(self.gate, loop, self.progress, self.options), []
        self.notes += pattern_notes(loop, workspaces.inputs)
        for place, check in enumerate(self.checks):
            if check.loop != loop:
                continue
            if known := self._known(workspaces, check):
                self._keep(workspaces, place, known)
                if self.options.verbose and not known.record.is_failure:
                    self._tell_of_reuse(check, known.log)
            else:
                waiting.append(place)
        if waiting and workspaces.local_tools and not loop.setup:
            self.notes += workspaces.local_tools.notes
        with ThreadPoolExecutor(loop.jobs) as pool:
            try:
                started = {pool.submit(self._run, workspaces, self.checks[p]): p for p in waiting}
                for future in as_completed(started):
                    self._take(workspaces, started[future], future.result())
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                workspaces.host.stop()
                raise

    def _tell_of_reuse(self, check: ProjectCheck, log: str | None) -> None:
        self.progress(f"the check {self._name(check)} passed before; --fresh runs it again")
        if log:
            self.progress(f"    full log: {log_file(self.gate.repo, log)}")

    def _take(self, workspaces: Workspaces, place: int, result: Result) -> None:
        if result.record.outcome is CheckOutcome.ERROR:
            message = f"the check {result.record.name} {result.detail}"
            closer = after_failure(self.gate, self.options, [result.record.name], None)
            raise CannotCheck("check_cannot_start", message, closer)
        self._keep(workspaces, place, result)
        run = self._as_run(place)
        if run.fails and len(self._results) < len(self.checks):
            if self.options.show:
                self.options.show("\n".join(failure_lines(self.gate.repo, run)))
                self.shown.append(run)
            else:
                self.progress(f"the check {run.id} failed")

    def _keep(self, workspaces: Workspaces, place: int, result: Result) -> None:
        """Keep a result, marked with its skips and with the variables that it lacked."""
        check, output = self.checks[place], ""
        if check.check.run and check.check.decides:
            if result.log:
                output = log_file(self.gate.repo, result.log).read_text(errors="replace")
                skipped = 0 if result.record.is_failure else skipped_in(output)
                result = result.having(skipped=skipped or None)
            result = self._review.marked(place, check, workspaces.loop.env, result, output)
        self._results[place] = result

    def _known(self, workspaces: Workspaces, check: ProjectCheck) -> Result | None:
        """Return an earlier result that can be reused, or None if the check must run.

        Usually that is only a pass whose log is intact: a failure may have been the machine's.
        """
        records = check.records(self.gate)
        if failures := failures_needing_more(records, workspaces.variables):
            if check.check.decides:
                had = set(failures[-1].variables or ()).intersection(workspaces.loop.env)
                self._lacking |= had.difference(workspaces.variables)
            return _unrepeatable(failures[-1], workspaces.variables)
        if self.options.fresh or check.files.unmatched(check.check.inputs):
            return None
        status, record = standing(records)
        here = SavedResults(self.gate, workspaces, check)
        saved = here.last()
        has_pass = has_pass_with(records, workspaces.variables, check.loop.env)
        is_enough = status is Status.FAILING or has_pass
        can_tell = self._only_elsewhere and here.has_any() and not self._review.lacks_listed(check)
        is_taken = status in self._from_ledger and not can_tell
        if record and is_taken and is_enough and not self._own_values(check):
            if saved and saved.record.outcome is record.outcome:
                return replace(saved, record=record, reused=True)  # It has the log.
            detail = f"{record.outcome} at {short(record.commit)}" if record.is_failure else ""
            return Result(record, detail, reused=True)
        if not saved or saved.record.is_failure or status is Status.FAILING:
            return None
        return replace(saved, reused=True)

    def _own_values(self, check: ProjectCheck) -> list[str]:
        return own_values(self.gate, check.loop) if check.check.run else []

    def _name(self, check: ProjectCheck) -> str:
        return shown_name(self.gate, check)

    def _as_run(self, place: int) -> CheckRun:
        """Return a result in the form that a `Verification` holds."""
        check, result = self.checks[place], self._results[place]
        failures = max(failures_in(check.records(self.gate)), result.record.unrecorded_failures)
        return CheckRun(
            id=self._name(check),
            outcome=result.record.outcome,
            command=redact(check.check.run or "", self.gate.project.config, 1000),
            detail=result.detail,
            seconds=result.seconds,
            reused=result.reused,
            advisory=check.check.advisory,
            log=result.log,
            confinement=result.record.confinement,
            earlier_failures=0 if result.record.is_failure else failures,
            without=result.record.lacked(check.loop.env) or None,
            skipped=result.record.skipped,
            grading=GRADING,
        )

    def _run(self, workspaces: Workspaces, check: ProjectCheck) -> Result:
        saved = SavedResults(self.gate, workspaces, check)
        last, inputs = saved.last(), input_patterns(check.loop, check.check)
        notice = f"running the check {check.name}"
        run, read = run_check(workspaces, check.check, notice, inputs)
        failures = last.record.unrecorded_failures if last else 0
        failures += self.gate.project.is_preview and run.outcome in _FAILURES
        result = saved.result_of(run, read).having(unrecorded_failures=failures)
        saved.save(result)
        return result

    def _record(self) -> None:
        """Append the results to the ledger. A reused one is added only if the ledger lacks it."""
        gate, records = self.gate, list[Record]()
        if gate.project.is_preview:
            return
        for place, result in self._results.items():
            if place in self._review.held_back:
                continue
            check = self.checks[place]
            earlier = check.records(gate)
            is_news = result.record.unrecorded_failures > failures_in(earlier)
            here = PassesHere(gate, () if result.record.is_failure else self._own_values(check))
            is_news |= not here.suffice(earlier)
            if not result.record.is_failure:
                had = result.record.variables or ()
                is_news |= not has_pass_with(earlier, had, check.loop.env)
            is_known = standing(earlier)[0] in (Status.PASSED, Status.FAILING)
            if result.reused and is_known and not is_news:
                continue
            read = result.file_reads
            if len(read) > MOST_READS:
                read = {EVERYTHING: check.files.stamp(EVERYTHING)}
            answered = [] if result.record.is_failure else standing_failures(earlier)
            record = replace(
                result.record,
                id=new_id(),
                commit=gate.commit,
                created=timestamp(),
                author=gate.repo.author,
                name=self._name(check),
                reads=read,
                history=result.record.history and last_work(gate),
                answers=tuple(failure.id for failure in answered),
                grading=GRADING,
            )
            records.append(record)
            here.add(record.id)
            if not gate.ledger.stored(CheckRecord, check_key(check.definition, None)):
                records.append(replace(record, id=new_id(), inputs=None, reads={}))
        gate.append_records(records)


def _unrepeatable(failure: CheckRecord, variables: Collection[str]) -> Result:
    """Return a failure as the result here, where a run would lack a variable that it had."""
    lacking = some(sorted(set(failure.variables or ()) - set(variables)))
    detail = (
        f"{failure.outcome} at {short(failure.commit)} on the same files, with {lacking} set.\n"
        f"A run without that cannot clear it: set {lacking}, or repair the code."
    )
    return Result(failure, detail, reused=True)
