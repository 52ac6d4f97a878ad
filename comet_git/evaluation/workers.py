"""Where trials run: the interface, and this machine's threads."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from comet_git.evaluation.job import TrialJob, TrialResult
from comet_git.evaluation.trial import finished_trial
from comet_git.model.files import Blobs
from comet_git.sandbox.base import SandboxHost


class Workers(Protocol):
    @property
    def slots(self) -> int: ...

    def submit(self, job: TrialJob) -> Future[TrialResult]:
        """Start a trial, and return the future of its result.

        The future raises `Stopped` after `stop`, or `CannotCheck` if no worker could run it.
        """

    def stop(self) -> None:
        """End the agents that are running."""

    def close(self) -> None: ...


class LocalWorkers:
    """Runs trials in threads. A result is delivered before its sandbox has been removed."""

    def __init__(self, host: SandboxHost, blobs: Blobs, slots: int) -> None:
        self.slots = slots
        self._host = host
        self._blobs = blobs
        self._threads = ThreadPoolExecutor(2 * slots)

    def submit(self, job: TrialJob) -> Future[TrialResult]:
        future: Future[TrialResult] = Future()
        self._threads.submit(self._run, job, future)
        return future

    def _run(self, job: TrialJob, future: Future[TrialResult]) -> None:
        try:
            with finished_trial(job, self._blobs, self._host) as result:
                future.set_result(result)
        except BaseException as error:
            if not future.done():
                future.set_exception(error)

    def stop(self) -> None:
        self._host.stop()

    def close(self) -> None:
        self.stop()
        self._threads.shutdown()
