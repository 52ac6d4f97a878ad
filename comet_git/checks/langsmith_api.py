"""Reaching LangSmith through its SDK, which is an extra."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from comet_git.checks.extras import missing_extra
from comet_git.model.errors import BadInput, CannotCheck

if TYPE_CHECKING:
    from langsmith import Client, Langsmith

KEY_VARIABLE = "LANGSMITH_API_KEY"
_QUIET = logging.NullHandler()


class Api(NamedTuple):
    """The SDK's two clients: one reads the user's settings and writes, the other queries."""

    client: "Client"
    queries: "Langsmith"


def require_langsmith() -> None:
    """Raise `BadInput` unless the key and the SDK are there. No request is sent."""
    if not os.environ.get(KEY_VARIABLE, "").strip():
        raise BadInput("no_langsmith_key", f"{KEY_VARIABLE} is not set")
    try:
        import langsmith  # noqa: F401
    except ImportError as error:
        raise missing_extra("LangSmith", "langsmith") from error


@contextmanager
def langsmith_api(on_ingest_error: Callable[[Exception], None] | None = None) -> Iterator[Api]:
    """Yield the clients, and turn what the SDK raises within the block into `CannotCheck`."""
    require_langsmith()
    from langsmith import Client, Langsmith, LangsmithError
    from langsmith.utils import LangSmithError

    # It logs a traceback for each error that it also raises.
    logging.getLogger("langsmith").addHandler(_QUIET)
    try:
        client = Client(
            auto_batch_tracing=False,
            tracing_error_callback=on_ingest_error,
            tracing_sampling_rate=1.0,
            omit_traced_runtime_info=True,
        )
        address = client.api_url.rstrip("/").removesuffix("/api/v1").removesuffix("/api")
        key, workspace = client.api_key, client.workspace_id
        with Langsmith(base_url=address, api_key=key, tenant_id=workspace) as queries:
            yield Api(client, queries)
    # An answer that is not LangSmith's, such as a login page, fails to parse.
    except (LangSmithError, LangsmithError, OSError, ValueError) as error:
        reason = " ".join(str(error).split())[:400]
        raise CannotCheck("langsmith_failed", f"LangSmith could not be used: {reason}") from error
