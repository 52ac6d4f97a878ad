"""The results of the checks that this clone has run, with what stays out of the ledger.

One is found again if its log is intact and these are the same: the check, its inputs and what it
read; the setup; the variables and the sandbox; and for a local check `PATH`, the programs that its
command names and the installed Python packages.
"""

import json
from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from comet_git.agents.secrets import redact
from comet_git.gate import Gate, ProjectCheck, last_work
from comet_git.git.store import CHECK_LOGS, CHECK_RESULTS, Store
from comet_git.model.change_records import CheckRecord, CheckRun
from comet_git.model.codec import decode, encode
from comet_git.model.fingerprint import fingerprint
from comet_git.model.records import FIRST_GRADING, new_id, timestamp
from comet_git.verify.checkout_git import REFS
from comet_git.verify.workspaces import Workspaces, is_history


class Result(Struct, frozen=True):
    """A check's record, with the output that stays in this clone."""

    record: CheckRecord
    detail: str = ""
    log: str | None = None
    seconds: float = 0.0
    reused: bool = False

    @property
    def file_reads(self) -> dict[str, str]:
        """Return its record's reads, without those of the history."""
        return {path: was for path, was in self.record.reads.items() if not is_history(path)}

    def having(self, **fields: object) -> "Result":
        """Return this result with other values in its record."""
        return replace(self, record=replace(self.record, **fields))


def shown_name(gate: Gate, check: ProjectCheck) -> str:
    return redact(check.name, gate.project.config, 160)


class SavedResults:
    """Those of one check, on one commit's files."""

    def __init__(self, gate: Gate, workspaces: Workspaces, check: ProjectCheck) -> None:
        self._gate, self._workspaces, self._check = gate, workspaces, check
        self._store = Store(gate.repo.state_dir, CHECK_RESULTS)
        self._mark = fingerprint([check.definition, check.inputs])

    @cached_property
    def _name(self) -> str:
        check = self._check
        key = self._workspaces.key(check.check.run or "")
        return fingerprint([check.definition, check.inputs, key])

    def has_any(self) -> bool:
        """Return whether it has run on these inputs, with whatever programs and variables."""
        return self._store.read(self._mark) is not None

    def last(self) -> Result | None:
        try:
            data = json.loads(self._store.read(self._name) or b"")
            if isinstance(data, dict) and "run" in data:
                # Old data: a `CheckRun`, with its reads beside it.
                run, read = decode(CheckRun, data["run"]), decode(dict[str, str], data.get("reads"))
                saved = self.result_of(run, read)
            else:
                saved = decode(Result, data)
        except ValueError:
            return None
        record, check = saved.record, self._check
        # Old data: the first release's shell went on after a failing command, and it did not watch
        # what a check read.
        is_in_doubt = record.grading == FIRST_GRADING and not record.is_failure
        if is_in_doubt and (check.needs_strict_run or check.is_narrow):
            return None
        has_log = Store(self._gate.repo.state_dir, CHECK_LOGS).find(saved.log) is not None
        return saved if has_log and not self._workspaces.changed(record.reads) else None

    def save(self, result: Result) -> None:
        self._store.write(self._name, json.dumps(encode(result)).encode())
        self._store.write(self._mark, b"")

    def result_of(self, run: CheckRun, read: Mapping[str, str]) -> Result:
        gate, check, workspaces = self._gate, self._check, self._workspaces
        record = CheckRecord(
            id=new_id(),
            commit=gate.commit,
            created=timestamp(),
            name=shown_name(gate, check),
            definition=check.definition,
            outcome=run.outcome,
            inputs=check.inputs,
            reads=read,
            history=last_work(gate) if REFS in read else None,
            variables=workspaces.variables if check.loop.env or workspaces.loop.env else None,
            confinement=run.confinement,
            denied=run.denied,
            grading=run.grading,
        )
        return Result(record, run.detail, run.log, run.seconds)
