"""Ids and times for new records."""

import os
import time


def new_id() -> str:
    return os.urandom(16).hex()


def timestamp(seconds: float | None = None) -> str:
    """Return a time in UTC to the microsecond, in a form whose text order is time order."""
    seconds = time.time() if seconds is None else seconds
    whole = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
    return f"{whole}.{int(seconds % 1 * 1e6):06d}Z"
