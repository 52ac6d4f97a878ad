"""Gathering one turn from a program's output, in bounded memory and with no I/O."""

from abc import ABC, abstractmethod
from collections import deque
from dataclasses import replace
from itertools import count

from comet_git.model.events import Event, EventKind, Fault, FaultKind, Usage

MOST_CALLS = 10_000
MOST_MESSAGES = 10_000
MESSAGE_ROOM = 2_000_000
"""Characters for all the messages of a turn. The oldest give way."""
CALL_ROOM = 16_000_000
"""Characters for the commands and inputs of a turn's calls."""
LONGEST_CALL = 200_000
LONGEST_RESULT = 2_000


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [...] {text[-(limit // 2) :]}"


def fault_for_status(status: int, message: str) -> Fault:
    """What an HTTP status from the model's service means."""
    kinds = {
        401: FaultKind.CREDENTIALS,
        402: FaultKind.QUOTA,
        403: FaultKind.CREDENTIALS,
        408: FaultKind.UNREACHABLE,
        429: FaultKind.RATE_LIMIT,
        529: FaultKind.RATE_LIMIT,
    }
    otherwise = FaultKind.PROGRAM if 400 <= status < 500 else FaultKind.UNREACHABLE
    return Fault(kinds.get(status, otherwise), message)


class Reader(ABC):
    """Is fed the lines of one turn, and holds what they said."""

    def __init__(self) -> None:
        self.usage = Usage()
        self.total: Usage | None = None
        """For the whole conversation so far, where the program counts so. It replaces `usage`."""
        self.cached_tokens = 0
        """The part of those input tokens that the service read from its cache."""
        self.model: str | None = None
        self.version: str | None = None
        self.offered_skills: tuple[str, ...] | None = None
        self.session: str | None = None
        self.began = False
        """The program accepted its arguments and set to work."""
        self.completed = False
        self.out_of_turns = False
        self.fault: Fault | None = None
        self.failure: str | None = None
        """Why the turn broke off, where that is no fault of the model's service."""
        self._order = count()
        self._calls: dict[int, Event] = {}
        self._open: dict[str, int] = {}
        self._messages: deque[tuple[int, Event]] = deque()
        self._message_size = 0
        self._call_size = 0

    @abstractmethod
    def feed(self, line: str) -> None: ...

    def events(self) -> tuple[Event, ...]:
        numbered = sorted([*self._calls.items(), *self._messages], key=lambda pair: pair[0])
        return tuple(event for _, event in numbered)

    def say(self, text: str) -> None:
        if not text.strip():
            return
        text = shorten(text, MESSAGE_ROOM // 2)
        self._messages.append((next(self._order), Event(EventKind.MESSAGE, text)))
        self._message_size += len(text)
        while self._message_size > MESSAGE_ROOM or len(self._messages) > MOST_MESSAGES:
            self._message_size -= len(self._messages.popleft()[1].text)

    def call(self, event: Event, call_id: str | None = None) -> None:
        """A call with an id has not succeeded until `settle` says so."""
        if len(self._calls) >= MOST_CALLS or self._call_size > CALL_ROOM:
            # Dropping calls quietly would let a forbidden command pass unseen.
            self.failure = "the agent made more tool calls in one turn than can be recorded"
            return
        event = replace(
            event,
            text=shorten(event.text, LONGEST_CALL),
            tool=event.tool and event.tool[:200],
            input=shorten(event.input, LONGEST_CALL),
            result=shorten(event.result, LONGEST_RESULT),
            ok=event.ok and call_id is None,
        )
        position = next(self._order)
        self._calls[position] = event
        self._call_size += len(event.text) + len(event.input)
        if call_id is not None:
            self._open[call_id[:200]] = position

    def call_first(self, event: Event) -> None:
        """For a call that came before all others, but is learnt of afterwards."""
        if len(self._calls) < MOST_CALLS:
            self._calls[-next(self._order) - 1] = event

    def pending(self, call_id: str) -> Event | None:
        return self._calls[self._open[call_id]] if call_id in self._open else None

    def settle(self, call_id: str, result: str, *, ok: bool) -> None:
        if event := self.pending(call_id):
            settled = replace(event, result=shorten(result, LONGEST_RESULT), ok=ok)
            self._calls[self._open.pop(call_id)] = settled


class ChunkReader(Reader):
    """For programs that print a message in pieces."""

    def __init__(self) -> None:
        super().__init__()
        self._chunks: list[str] = []
        self._chunk_size = 0

    def add_chunk(self, text: str) -> None:
        self._chunks.append(text)
        self._chunk_size += len(text) + 1
        if self._chunk_size > MESSAGE_ROOM // 4:
            self.end_message()

    def end_message(self) -> None:
        self.say("".join(self._chunks).strip("\r\n"))
        self._chunks, self._chunk_size = [], 0

    def events(self) -> tuple[Event, ...]:
        self.end_message()
        return super().events()
