"""Contenders take turns, so that a busy moment of the machine costs each of them the same."""

import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path


def timed(folder: Path, *argv: object, env: Mapping[str, str] | None = None) -> float:
    started = time.perf_counter()
    command = [str(word) for word in argv]
    done = subprocess.run(
        command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    assert done.returncode == 0, (command, done.stderr.decode())
    return time.perf_counter() - started


def medians(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """After one round that fills caches, and is not counted."""
    times = [[each() for each in contenders.values()] for _ in range(rounds + 1)][1:]
    return dict(zip(contenders, map(statistics.median, zip(*times, strict=True)), strict=True))


def show(seconds: Mapping[str, float], reference: str) -> None:
    for name, each in seconds.items():
        print(f"{name:50}{each * 1000:9.0f} ms{each / seconds[reference]:8.2f} x", flush=True)
