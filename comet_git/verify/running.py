"""Run one check, the project's or the Verifier's, in a clean checkout."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from comet_git.agents.secrets import redact
from comet_git.checks.names import check_name
from comet_git.model.change_records import CheckRun
from comet_git.model.check import Check
from comet_git.model.records import GRADING
from comet_git.output.report import tell
from comet_git.verify import reads
from comet_git.verify.check_reads import CheckReads
from comet_git.verify.checkout_git import REFS
from comet_git.verify.workspaces import MAX_DETAIL, Workspaces, log_file

OUTPUT_END = 1100


class Observed(NamedTuple):
    run: CheckRun
    reads: dict[str, str]
    """The paths that it depends on beyond its inputs, each with a stamp of its content."""


def requested_checks(workspaces: Workspaces, checks: Sequence[Check]) -> tuple[CheckRun, ...]:
    """Run the checks that the Verifier asked for. An agent wrote them: no `loop.env`."""
    runs = []
    for check in checks:
        tell(f"running {check_name(check)}, which the Verifier asked for")
        runs.append(run_check(workspaces, check, None).run)
    return tuple(runs)


def run_check(
    workspaces: Workspaces,
    check: Check,
    notice: str | None,
    inputs: Sequence[str] = (),
) -> Observed:
    """Run a check. `notice` is None if the Verifier asked for it.

    With no `inputs` every path counts already, so its reads are not observed.
    """
    # Remove bytecode for a file pattern, which would find what no clean checkout has.
    with workspaces.set_up(bytecode="*" not in (check.file or "")) as ready:
        if notice:
            workspaces.progress(notice)
        caches, command = workspaces.loop.caches, check.run or check.file or ""
        watched = CheckReads(ready.checkout, ready.sandbox, caches) if inputs else None
        root, started = ready.checkout.workspace, time.monotonic()
        reads.watch(root, reads.HISTORY)
        result, log, denial = workspaces.run(ready, check, with_env=bool(notice))
        seconds = round(time.monotonic() - started, 2)
        # Many setups list the folder that they start in, and no check depends on that.
        read = {path: was for path, was in ready.checkout.setup["reads"].items() if path != "./"}
        if watched:
            for path in watched.beyond(inputs, command, workspaces.blobs):
                read[path] = workspaces.stamp(path)
        if reads.read_history(root):
            read[REFS] = workspaces.stamp(REFS)
    detail, config = result.detail, workspaces.config
    if not notice and result.passed:
        detail = log_file(workspaces.repo, log).read_bytes()[-OUTPUT_END:].decode(errors="replace")
    run = CheckRun(
        id=redact(check_name(check), config, 160),
        outcome=result.outcome,
        command=redact(check.run or "", config, 1000),
        detail=redact(detail.strip(), config, MAX_DETAIL),
        seconds=seconds,
        advisory=check.advisory,
        log=log,
        confinement=workspaces.host.confinement,
        denied=denial.digests if denial else None,
        grading=GRADING,
    )
    return Observed(run, read)
