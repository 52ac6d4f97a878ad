"""The project's checks and the Verifier's, each on a fresh copy of the candidate."""

import json
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from comet_git.agents.secrets import redact
from comet_git.checks.names import check_name
from comet_git.checks.runner import CheckContext, log_path, run_checks
from comet_git.gate.gate import Gate
from comet_git.gate.signing import append_records
from comet_git.git.committing import write_atomically
from comet_git.git.repository import Repository
from comet_git.loop.clone_state import log_file
from comet_git.loop.workspaces import Workspaces
from comet_git.model.change_records import Assurance, CheckRun, Verification, derive_result
from comet_git.model.check import Check, CheckOutcome
from comet_git.model.codec import decode, encode
from comet_git.model.commands import comet
from comet_git.model.errors import CannotCheck
from comet_git.model.fingerprint import fingerprint, sha256
from comet_git.model.stamps import new_id, timestamp

MAX_DETAIL = 1100

Progress = Callable[[str], None]


def project_checks(
    workspaces: Workspaces, progress: Progress, *, fresh: bool
) -> tuple[CheckRun, ...]:
    """Raises `CannotCheck` where one cannot start."""
    runs = []
    for check in workspaces.loop.checks:
        key = [encode(check), workspaces.key(check.run or "", check.inputs), workspaces.setup_key]
        saved = workspaces.repo.state_dir / "checks" / f"{fingerprint(key)}.json"
        run = None if fresh else _reusable(workspaces.repo, saved)
        if run is None:
            progress(f"running the check {check_name(check)}")
            run = _run(workspaces, check, workspaces.env)
            write_atomically(saved, json.dumps(encode(run)).encode())
        if run.outcome is CheckOutcome.ERROR:
            raise CannotCheck(
                "check_cannot_start", f"the check {run.id} {run.detail}", comet("verify")
            )
        runs.append(run)
    return tuple(runs)


def requested_checks(
    workspaces: Workspaces, checks: Sequence[Check], progress: Progress
) -> tuple[CheckRun, ...]:
    """An agent wrote these commands, so they get none of `loop.env`."""
    runs = []
    for check in checks:
        if workspaces.configured is None:
            why = "could not start: the config names no sandbox"
            runs.append(CheckRun(check_name(check), CheckOutcome.ERROR, check.run or "", why))
        else:
            progress(f"running {check_name(check)}, which the Verifier asked for")
            runs.append(_run(workspaces, check, {}, with_output=True))
    return tuple(runs)


def _reusable(repo: Repository, saved: Path) -> CheckRun | None:
    """Only a pass whose log is intact: a failure may have been the machine's."""
    try:
        run = decode(CheckRun, json.loads(saved.read_bytes()))
        intact = run.log == sha256(log_file(repo, run.log or "").read_bytes())
    except (OSError, ValueError):
        return None
    return replace(run, reused=True) if intact and run.outcome is CheckOutcome.PASSED else None


def _run(
    workspaces: Workspaces, check: Check, env: dict[str, str], *, with_output: bool = False
) -> CheckRun:
    with workspaces.set_up() as sandbox, tempfile.TemporaryDirectory() as folder:
        started, logs = time.monotonic(), Path(folder)
        (result,) = run_checks(
            [check], CheckContext(sandbox, workspaces.blobs, env=env, log_dir=logs)
        )
        seconds = round(time.monotonic() - started, 2)
        written = log_path(logs, check)
        log = written.read_bytes() if written.exists() else result.detail.encode()
    write_atomically(log_file(workspaces.repo, sha256(log)), log)
    detail = result.detail
    if with_output and result.passed:
        detail = log[-MAX_DETAIL:].decode(errors="replace")
    config = workspaces.project.config
    return CheckRun(
        id=redact(result.name, config, 160),
        outcome=result.outcome,
        command=redact(check.run or "", config, 1000),
        detail=redact(detail.strip(), config, MAX_DETAIL),
        seconds=seconds,
        advisory=check.advisory,
        log=sha256(log),
    )


def check_commit(gate: Gate, progress: Progress, *, fresh: bool) -> Verification | None:
    """Runs the project's checks alone, and records them against the commit. None without any."""
    project = gate.project
    if not project.config.loop.checks:
        return None
    checks = project_checks(Workspaces(project), progress, fresh=fresh)
    record = Verification(
        id=new_id(),
        commit=gate.commit,
        created=timestamp(),
        author=gate.repo.author,
        result=derive_result((), checks),
        assurance=Assurance.CHECKS_ONLY,
        checks=checks,
    )
    known = any(each.result is record.result for each in gate.ledger.read(Verification, record.key))
    if not (known and all(run.reused for run in checks)):
        append_records(gate, [record])
    return record
