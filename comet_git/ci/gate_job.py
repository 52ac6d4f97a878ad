"""`ci gate`: run the checks that a merge or a push lacks, and judge it. It needs no secret."""

from msgspec.structs import replace

from comet_git.ci.clone import keyless_clone
from comet_git.ci.comment import verdict_document
from comet_git.ci.hosts.base import Host, unknown_event
from comet_git.ci.merging import Landing, open_landing, pull_command
from comet_git.ci.record_file import RecordFile
from comet_git.ci.reporting import add_summary, verdict_report
from comet_git.ci.steps import is_for_gate_job, next_steps
from comet_git.ci.values import JUNIT, Trigger
from comet_git.evidence.handover import handing_over
from comet_git.gate import UnlistedVariables, variables_for
from comet_git.git.remote import TAGS
from comet_git.model.commands import Command, after_asking_for, chain, comet, shell
from comet_git.model.errors import CannotCheck
from comet_git.model.verdict import RefVerdict, Status
from comet_git.model.wording import short, some
from comet_git.output.ci import for_ci
from comet_git.output.document import Verbatim
from comet_git.output.report import Report
from comet_git.verify import Checking, VariableNeeded, record_lines


def run_gate_job(host: Host) -> Report:
    event = host.event
    if event.trigger is Trigger.SCHEDULE:
        raise unknown_event(event.trigger)
    resume = host.stop_log_commands()
    repo, file = keyless_clone(host), RecordFile(host.folder)
    landing = open_landing(host, repo, event)
    with handing_over(repo, file.add):
        judged, checked = landing.judged(runs_checks=True), []
        if _must_run_checks(landing, judged):
            checked = _run_checks(host, landing)
            judged = landing.judged(runs_checks=True)
        steps = [] if event.trigger is Trigger.PUSH else next_steps(host, landing, judged)
        if host.summary:
            add_summary(host, verdict_document(landing, judged, steps, Verbatim(checked)))
    report = verdict_report(landing, judged, steps)
    report = replace(report, lines=[*checked, *report.lines])
    if event.trigger is Trigger.PUSH and report.next and report.next.verb == "verify":
        report = replace(report, next=_pass_from_home(host, landing))
    judgement = replace(judged.judgement, next=report.next)
    junit = host.folder / JUNIT
    report = for_ci(report, judgement, annotate=host.annotates, summary=None, junit=junit)
    return replace(report, lines=[*resume, *report.lines])


def _pass_from_home(host: Host, landing: Landing) -> Command:
    """Return what makes a pass in a clone, with the listed variables, and brings it to this job."""
    gate, sync = landing.gate, comet("evidence", "sync")
    unset = UnlistedVariables(gate.project).unset(variables_for(gate, gate.rules.proposed.loop))
    if landing.event.trigger is Trigger.PUSH:
        steps = chain(comet("verify", "--rev", short(landing.commit)), sync)
    else:
        steps = chain(
            pull_command(host, landing.event), comet("verify"), shell("git push origin HEAD"), sync
        )
    return after_asking_for([*landing.own_values(), *unset], steps)


def _must_run_checks(landing: Landing, judged: RefVerdict) -> bool:
    """Return whether a check lacks a pass, or one with the values of this job's variables."""
    is_tag = landing.event.ref.startswith(TAGS)
    # No job signs for a tag, so a first pass from here would not be there for its receipt.
    if is_tag and any(map(is_for_gate_job, landing.judged().judgement.findings)):
        return False
    return any(map(is_for_gate_job, judged.judgement.findings))


def _way_on(host: Host, landing: Landing, error: CannotCheck) -> tuple[str, Command | None]:
    """Return advice and a command for checks that gave no result."""
    at_home = chain(pull_command(host, landing.event), comet("verify"))
    if not isinstance(error, VariableNeeded):
        return "If it needs a program, install that in this job, before comet-git runs", at_home
    if not (error.next and error.next.verb == "init"):
        return "Merge the default branch, which may list it", at_home
    is_push = landing.event.trigger is Trigger.PUSH
    where = "the default branch" if is_push else "the request"
    advice = f"The next command is for your own clone. Its commit must reach {where}"
    if error.is_unset and not landing.own_values():
        place = "in a clone" if is_push else "on the request's branch"
        advice = f"Or make a pass {place}: {_pass_from_home(host, landing)}\n{advice}"
    return advice, error.next


def _run_checks(host: Host, landing: Landing) -> list[str]:
    """Run the deciding checks whose pass cannot be reused. Return the lines on them."""
    gate = landing.gate
    checking = Checking(gate, known=[Status.PASSED], checks=landing.checks())
    try:
        record = checking.of_commit()
    except CannotCheck as error:
        advice, command = _way_on(host, landing, error)
        raise CannotCheck(error.code, f"{error}\n{advice}", command) from error
    lines = record_lines(gate.repo, record) if record else []
    if record and record.is_failure and (names := landing.own_values()):
        lines.append(f"note: to repeat that at home, set {some(names, 10)} as this job does")
    return [*lines, *(f"note: {note}" for note in checking.notes)]
