"""Records as files: in-toto Statements, named by the digest of their bytes."""

import json
from typing import TypeVar

from comet_git.model.codec import decode, encode
from comet_git.model.errors import CannotCheck
from comet_git.model.fingerprint import sha256
from comet_git.model.records import Record

R = TypeVar("R", bound=Record)

STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
MAX_RECORD_BYTES = 16 * 1024 * 1024


def predicate_type(kind: str) -> str:
    return f"urn:comet-git:{kind}:v1"


def folder_for(kind: str, key: str) -> str:
    # Two levels of fan-out keep every tree small, so a write costs the same at any ledger size.
    digest = sha256(key.encode("utf-8", "surrogateescape"))
    return f"{kind}/{digest[:2]}/{digest[2:4]}/{digest[4:32]}"


def file_name(data: bytes) -> str:
    return f"{sha256(data)}.json"


def dump(record: Record) -> bytes:
    statement = {
        "_type": STATEMENT_TYPE,
        "subject": [{"name": record.key, "digest": {"gitCommit": record.commit}}],
        "predicateType": predicate_type(record.KIND),
        "predicate": encode(record),
    }
    data = json.dumps(statement, indent=1, allow_nan=False).encode() + b"\n"
    if len(data) > MAX_RECORD_BYTES:
        limit = f"the limit of {MAX_RECORD_BYTES >> 20} MiB"
        raise CannotCheck("record_too_large", f"this {record.KIND} record would exceed {limit}")
    return data


def load(kind: type[R], name: str, data: bytes) -> R:
    """Raises ValueError, saying what is wrong with the file."""
    if name != file_name(data):
        raise ValueError("its content does not match its name")
    try:
        statement = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError("it is not JSON") from error
    if not isinstance(statement, dict) or statement.get("_type") != STATEMENT_TYPE:
        raise ValueError("it is not an in-toto Statement")
    if statement.get("predicateType") != predicate_type(kind.KIND):
        raise ValueError(f"it is not a {kind.KIND} record of a version that this release reads")
    return decode(kind, statement.get("predicate"))
