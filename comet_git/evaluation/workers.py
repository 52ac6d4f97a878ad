"""Where trials run: the interface, and this machine's threads."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from comet_git.evaluation.job import Delivery, Order
from comet_git.evaluation.trial import finished_trial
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
    """A trial is saved, and the next one starts, while its sandbox is being removed."""

    def __init__(self, host: SandboxHost, blobs: Blobs, slots: int) -> None:
        self.slots = slots
        self._host = host
        self._blobs = blobs
        self._threads = ThreadPoolExecutor(2 * slots)

    def submit(self, order: Order) -> Future[Delivery]:
        result: Future[Delivery] = Future()
        self._threads.submit(self._run, order, result)
        return result

    def _run(self, order: Order, result: Future[Delivery]) -> None:
        try:
            with finished_trial(order, self._blobs, self._host) as delivery:
                result.set_result(delivery)
        except BaseException as error:
            if not result.done():
                result.set_exception(error)

    def stop(self) -> None:
        self._host.stop()

    def close(self) -> None:
        self.stop()
        self._threads.shutdown()
