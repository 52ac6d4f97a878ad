"""Digests that name content. Stored evidence is found by them, so their recipes never change."""

import hashlib
import json
from typing import Any

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(value: Any) -> str:
    """Return the digest of a JSON value, whatever the order of its keys."""
    return sha256(_CANONICAL.encode(value).encode())


def blob_id(data: bytes, like: str) -> str:
    """Return Git's id for this content, in the object format of the id `like`."""
    algorithm = "sha256" if len(like) == 64 else "sha1"
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(data), data)).hexdigest()
