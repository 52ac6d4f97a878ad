"""Keeping SIGINT, SIGTERM and SIGHUP from ending the process between two related writes."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def catching_signals(caught: Callable[[int], None]) -> Iterator[None]:
    """Call `caught` for a signal that would end the process. An ignored one stays ignored."""
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    watched = [number for number in signals if signal.getsignal(number) is not signal.SIG_IGN]
    earlier = {number: signal.signal(number, lambda got, _: caught(got)) for number in watched}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
