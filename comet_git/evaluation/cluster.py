"""Trials on dask.distributed. A worker is sent an order and its blobs, never credentials."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from typing import Any

from comet_git.checks.extras import missing_extra
from comet_git.evaluation.order import Delivery, Order
from comet_git.evaluation.trial import run_trial
from comet_git.model.errors import CannotCheck
from comet_git.model.files import Blobs, Entry
from comet_git.model.stamps import new_id
from comet_git.model.values import immutable
from comet_git.sandbox.base import SandboxHost, Stopped
from comet_git.sandbox.hosts import sandbox_host

CONNECT_SECONDS = 10
WAIT_FOR_WORKER_SECONDS = 60

# On a worker: the sandbox host of each `eval` that it serves. None once that one has stopped.
_hosts: dict[str, SandboxHost | None] = {}
_hosts_lock = threading.Lock()


@immutable
class _Parcel:
    """An opaque box, or Dask would look inside the order for tasks of its own."""

    order: Order
    contents: Mapping[str, bytes]

    def blob(self, object_id: str) -> bytes:
        return self.contents[object_id]


def _entries(value: Any) -> Iterator[Entry]:
    if isinstance(value, Entry):
        yield value
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from _entries(getattr(value, field.name))
    elif isinstance(value, Mapping):
        for item in value.values():
            yield from _entries(item)


def _run_on_worker(session: str, parcel: _Parcel) -> Delivery:
    config = parcel.order.cell.setup.sandbox
    assert config is not None
    with _hosts_lock:
        if session not in _hosts:
            _hosts[session] = sandbox_host(config, None)
        host = _hosts[session]
    if host is None:
        raise Stopped
    return run_trial(parcel.order, parcel, host)


def _stop_on_worker(session: str) -> None:
    with _hosts_lock:
        host, _hosts[session] = _hosts.get(session), None
    if host:
        host.stop()


class ClusterWorkers:
    def __init__(self, address: str, blobs: Blobs, slots: int | None) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise missing_extra("--scheduler", "dask") from error
        connect: Any = Client
        try:
            self._client = connect(address, timeout=CONNECT_SECONDS, set_as_default=False)
            self._client.wait_for_workers(1, timeout=WAIT_FOR_WORKER_SECONDS)
        except (OSError, ValueError) as error:
            raise CannotCheck("no_cluster", f"no worker at {address}: {error}") from error
        self.slots: int = slots or sum(self._client.nthreads().values())
        self._blobs = blobs
        self._session = new_id()
        self._outstanding: dict[Future[Delivery], Any] = {}

    def submit(self, order: Order) -> Future[Delivery]:
        contents = {entry.id: self._blobs.blob(entry.id) for entry in _entries(order.cell)}
        # Keyed by the trial's id: a task that Dask reruns after a worker dies is still one trial.
        remote = self._client.submit(
            _run_on_worker, self._session, _Parcel(order, contents), key=f"trial-{order.id}"
        )
        result: Future[Delivery] = Future()
        self._outstanding[result] = remote
        remote.add_done_callback(lambda _: self._settle(result))
        return result

    def _settle(self, result: Future[Delivery]) -> None:
        remote = self._outstanding.pop(result, None)
        if remote is None:
            return
        try:
            if not remote.done():
                raise Stopped
            result.set_result(remote.result())
        except Stopped as stopped:
            result.set_exception(stopped)
        except BaseException as error:
            message = f"the cluster could not run a trial: {error!r}"
            result.set_exception(CannotCheck("cluster_failed", message))

    def stop(self) -> None:
        # Cancelling a task does not end it, so each worker is told to end its agents.
        with contextlib.suppress(Exception):
            self._client.run(_stop_on_worker, self._session, on_error="ignore")
        for result in list(self._outstanding):
            self._settle(result)

    def close(self) -> None:
        self.stop()
        self._client.close()
