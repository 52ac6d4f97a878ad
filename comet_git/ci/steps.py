"""Who must do what next, for a merge that is refused."""

import shlex
from typing import NamedTuple

from msgspec.structs import replace

from comet_git.ci.hosts.base import Host
from comet_git.ci.merging import Landing, pull_command
from comet_git.ci.values import Trigger
from comet_git.model.commands import Command, after_asking_for, chain, comet, shell
from comet_git.model.verdict import CHECK, RefVerdict, Status, Verdict
from comet_git.model.wording import short, some

AUTHOR, MAINTAINER, APPROVER = "The author", "A maintainer", "An approver"


class Step(NamedTuple):
    who: str
    what: str
    command: Command | None = None
    link: str | None = None

    def lines(self) -> list[str]:
        ways = filter(None, (self.link, self.command))
        return [f"{self.who}: {self.what}", *(f"    {way}" for way in ways)]


def lacks_trials(verdict: Verdict) -> bool:
    """Return whether more trials are the way on for a Skill."""
    return not verdict.status.allowed and verdict.next_verb == "eval"


def lacks_approval(finding: Verdict) -> bool:
    return finding.kind == "approval" and not finding.status.allowed


def trials_named(verdict: Verdict) -> int | None:
    """Return the trials of each task that a refusal offers, as after a near miss."""
    args = verdict.next.args if verdict.next else ()
    return int(args[args.index("--trials") + 1]) if "--trials" in args else None


def is_for_gate_job(finding: Verdict) -> bool:
    """Return whether this is a check without a pass, which a run of it could give."""
    is_runnable = finding.code not in ("no_checks", "invalid_file")
    return finding.kind == CHECK and not finding.status.allowed and is_runnable


def without_gate_checks(judged: RefVerdict) -> RefVerdict:
    """Return the verdict for a job that leaves the project's checks to the gate job."""
    others = tuple(f for f in judged.judgement.findings if not is_for_gate_job(f))
    return replace(judged, judgement=replace(judged.judgement, findings=others, next=None))


def next_steps(
    host: Host, landing: Landing, judged: RefVerdict, instead: Step | None = None
) -> list[Step]:
    """Return the steps. `instead` takes the place of starting trials, where that would not help."""
    event, judgement = landing.event, judged.judgement
    if not judged.refused:
        return []
    pull = pull_command(host, event)
    if event.trigger is Trigger.QUEUE:
        what = (
            f"this was judged together with the entries ahead of it. Once they are in "
            f"{event.branch}, merge that and push; the request then says what it needs"
        )
        return [Step(AUTHOR, what, pull)]
    if judged.problem:
        return [Step(AUTHOR, "mend the config, and push", chain(pull, comet("status")))]
    # A fork has none of the project's records.
    fetch_records = comet("evidence", "sync", "--fetch-only", host.clone_url)
    update, then = chain(pull, fetch_records), "push" if event.request else "open a request"
    steps, waiting = [], []
    for verdict in (*judgement.verdicts, *judgement.findings):
        if verdict.status.allowed or verdict.kind == "approval":
            continue
        if lacks_trials(verdict):
            waiting.append(verdict.name)
        elif verdict.status is Status.FAILING or verdict.kind == CHECK:
            look = verdict.next
            if is_for_gate_job(verdict):  # It may fail only with what this job has.
                look = after_asking_for(landing.own_values(), comet("verify"))
            steps.append(Step(AUTHOR, f"mend {verdict.label}, and {then}", chain(update, look)))
        else:
            what = f"give {verdict.label} what it lacks, and {then}"
            steps.append(Step(AUTHOR, what, chain(update, verdict.next)))
    if waiting:
        steps.append(instead or _trials_step(host, landing, waiting))
    if any(map(lacks_approval, judgement.findings)):
        fetch = shell(shlex.join(["git", "fetch", "origin", host.head_ref(event.request)]))
        approve = chain(fetch, comet("approve", event.head), comet("evidence", "sync"))
        what = "if the gate job still asks for an approval, give it, and run that job again"
        steps.append(Step(APPROVER, what, approve))
    return steps


def mending_step(host: Host, trouble: str) -> Step:
    """Return the step after trials that were stopped by something that a new start would meet."""
    what = f"first mend what stopped the trials: {trouble.rstrip('.')}. Only then start them again"
    start = host.trials_start(host.event, with_setup=host.event.trusts_setup)
    return Step(MAINTAINER, what, start.command, start.link)


def _trials_step(host: Host, landing: Landing, skills: list[str]) -> Step:
    event, gate = landing.event, landing.gate
    if gate.by_commit and landing.commit != event.head:
        what = "under `gate.freshness: commit` no merge has trials, so rebase and push"
        return Step(AUTHOR, what, pull_command(host, event, "--rebase"))
    if gate.rules.is_own:
        what = f"CI runs trials only once {event.branch} has a config, so run these yourself"
        return Step(MAINTAINER, what, chain(comet("eval", "--for-push"), comet("evidence", "sync")))
    with_setup = gate.has_own_setup()
    start = host.trials_start(event, with_setup=with_setup)
    read = f"read the changes up to {short(event.head)}"
    if with_setup:
        read += ", which bring their own agent or sandbox; those will run with your model's key"
    what = f"{read}. To start the trials of {some(skills)}, {start.how}"
    return Step(MAINTAINER, what, start.command, start.link)
