"""Where trials run: the interface, and this machine's threads."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from comet_git.evaluation.order import Delivery, Order
from comet_git.evaluation.trial import run_trial
from comet_git.model.files import Blobs
from comet_git.sandbox.base import SandboxHost


class Workers(Protocol):
    @property
    def slots(self) -> int: ...

    def submit(self, order: Order) -> Future[Delivery]:
        """The future raises `Stopped` after `stop`, or `CannotCheck` if no worker could run it."""

    def stop(self) -> None:
        """Ends the agents that are running."""

    def close(self) -> None: ...


class LocalWorkers:
    def __init__(self, host: SandboxHost, blobs: Blobs, slots: int) -> None:
        self.slots = slots
        self._host = host
        self._blobs = blobs
        self._threads = ThreadPoolExecutor(slots)

    def submit(self, order: Order) -> Future[Delivery]:
        return self._threads.submit(run_trial, order, self._blobs, self._host)

    def stop(self) -> None:
        self._host.stop()

    def close(self) -> None:
        self.stop()
        self._threads.shutdown()
