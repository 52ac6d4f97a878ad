"""Reading JSON that another program wrote, where any field may be absent or of the wrong type."""

import json
import math
from datetime import datetime
from typing import Any


def parse(text: str) -> Any | None:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


class LenientJson:
    """A JSON value whose accessors return an empty value where a field is absent or mistyped."""

    def __init__(self, value: Any) -> None:
        self.value = value

    @classmethod
    def line(cls, line: str) -> "LenientJson":
        return cls(parse(line) if line.lstrip().startswith("{") else None)

    def __getitem__(self, key: str) -> "LenientJson":
        return LenientJson(self.value.get(key) if isinstance(self.value, dict) else None)

    def __bool__(self) -> bool:
        return bool(self.value)

    @property
    def items(self) -> list["LenientJson"]:
        return [LenientJson(item) for item in self.value] if isinstance(self.value, list) else []

    @property
    def fields(self) -> dict[str, Any]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def text(self) -> str:
        # JSON can spell half a surrogate pair, which no file or terminal takes.
        return self.value.encode(errors="replace").decode() if isinstance(self.value, str) else ""

    @property
    def amount(self) -> float | None:
        """Return the value if it is a number that can be a count or a price; else None."""
        usable = type(self.value) in (int, float) and 0 <= self.value < 1e15
        return float(self.value) if usable else None

    @property
    def count(self) -> int:
        return math.floor(self.amount or 0)

    @property
    def time(self) -> float:
        """Return seconds since the epoch, from an ISO date or a number of milliseconds; else 0."""
        try:
            return datetime.fromisoformat(self.text).timestamp()
        except (ValueError, OverflowError):
            return self.count / 1000

    @property
    def json(self) -> str:
        if self.value is None:
            return ""
        try:
            return LenientJson(json.dumps(self.value, ensure_ascii=False)).text
        except RecursionError:
            return ""
