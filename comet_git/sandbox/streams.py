"""One running process as both sandbox kinds see it: its input, its output and its clock."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import BinaryIO, Self

from comet_git.model.errors import CannotCheck
from comet_git.sandbox.base import Finished, Process

CHUNK_BYTES = 1 << 16
TAIL_BYTES = 1 << 16
LINE_BYTES = 8 << 20
LOG_BYTES = 16 << 20
SUSPENSION_SECONDS = 5

# Starts its arguments as a program once a line arrives. The trap, which a successful `exec` drops,
# tells a program that cannot start from one that exits 127. Bash 3.2 drops it on a failed `exec`
# too, so there the shell goes on and sets it again.
_UNSTARTED = "(the program did not start)"
_TRAP = f"""trap 'echo "{_UNSTARTED}" >&2' EXIT"""
LAUNCH = f"""
[ -z "$BASH_VERSION" ] || shopt -s execfail
{_TRAP}
read -r _ && exec "$@"
code=$?
{_TRAP}
exit $code
"""

# Both count the time spent asleep, which `time.monotonic` does not: Linux's first, then macOS's.
_CLOCK_WITH_SLEEP: int = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def seconds_asleep() -> float:
    return time.clock_gettime(_CLOCK_WITH_SLEEP) - time.monotonic()


class Input:
    """A process's stdin. A thread writes it, so a process that does not read cannot block us."""

    def __init__(self, send: Callable[[bytes], object], end: Callable[[], object]) -> None:
        self._queue: SimpleQueue[str | None] = SimpleQueue()
        threading.Thread(target=self._deliver, args=(send, end), daemon=True).start()

    def write(self, text: str) -> None:
        self._queue.put(text)

    def close(self) -> None:
        self._queue.put(None)

    def _deliver(self, send: Callable[[bytes], object], end: Callable[[], object]) -> None:
        with suppress(OSError):
            for text in iter(self._queue.get, None):
                send(text.encode(errors="replace"))
        with suppress(OSError):
            end()


class Streams:
    """A running process's input, output and deadline, in bounded memory however much it prints.

    Entering the context releases the process, which waits in `LAUNCH`.
    """

    def __init__(self, process: Process, stdin: Input) -> None:
        self._process = process
        self._stdin = stdin
        self._stdout = self._stderr = b""
        self._line = bytearray()
        self._log_file: BinaryIO | None = None
        self._log_room = LOG_BYTES
        self._started = time.monotonic()
        self._asleep = seconds_asleep()

    def __enter__(self) -> Self:
        self._stdin.write("\n" + self._process.stdin)
        if not self._process.keep_stdin_open:
            self._stdin.close()
        return self

    def __exit__(self, *_: object) -> None:
        self._stdin.close()
        if self._log_file:
            with suppress(OSError):  # `_log` has raised it.
                self._log_file.close()

    @property
    def seconds_left(self) -> float:
        return self._started + self._process.timeout - time.monotonic()

    def take_stdout(self, chunk: bytes) -> None:
        self._stdout = (self._stdout + chunk)[-TAIL_BYTES:]
        self._log(chunk)
        if self._process.on_line is None:
            return
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            self._extend_line(ending)
            self._end_line()
        self._extend_line(rest)

    def take_stderr(self, chunk: bytes) -> None:
        self._stderr = (self._stderr + chunk)[-TAIL_BYTES:]
        self._log(chunk)

    def finish(self, exit_code: int | None) -> Finished:
        """Return the process's result. An `exit_code` of None means that it ran out of time."""
        if self._line:
            self._end_line()
        stderr = self._stderr.decode(errors="replace")
        if exit_code in (126, 127) and stderr.endswith(_UNSTARTED + "\n"):
            words = stderr.removesuffix(_UNSTARTED + "\n").rpartition("exec: ")[2].strip()
            return Finished(None, 0.0, start_error=words or _UNSTARTED)
        return Finished(
            exit_code,
            time.monotonic() - self._started,
            self._stdout.decode(errors="replace"),
            stderr,
            timed_out=exit_code is None,
            suspended=seconds_asleep() - self._asleep > SUSPENSION_SECONDS,
        )

    def _extend_line(self, piece: bytes) -> None:
        self._line += piece[: LINE_BYTES - len(self._line)]

    def _end_line(self) -> None:
        line = self._line.decode(errors="replace").removesuffix("\r")
        self._line.clear()
        if self._process.on_line:
            self._process.on_line(line, self._stdin)

    def _log(self, chunk: bytes) -> None:
        path = self._process.log
        if path is None or self._log_room <= 0:
            return
        try:
            if self._log_file is None:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._log_file = path.open("ab")
            self._log_room -= self._log_file.write(chunk[: self._log_room])
            if self._log_room <= 0:
                self._log_file.write(b"\n[the rest of the output was left out]\n")
            self._log_file.flush()
        except OSError as error:
            raise CannotCheck("sandbox_failed", f"cannot write {path}: {error.strerror}") from error
