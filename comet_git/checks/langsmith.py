"""Confirms that a trace or an evaluator rule, which the agent's code should have made, exists."""

import os
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from comet_git.checks.scene import Scene
from comet_git.checks.text import quote
from comet_git.model.check import CheckOutcome, Finding, Trace

if TYPE_CHECKING:
    from langsmith import Client

INGEST_SECONDS = 30
"""How long a trace may take to show up."""


def confirm(trace: Trace, timeout: float, scene: Scene) -> Finding:
    if not os.environ.get("LANGSMITH_API_KEY"):
        return Finding(CheckOutcome.ERROR, "LANGSMITH_API_KEY is not set")
    try:
        from langsmith import Client
        from langsmith.utils import LangSmithError
    except ImportError:
        return Finding(CheckOutcome.ERROR, "install the extra: pip install 'comet-git[langsmith]'")
    turns = scene.transcript.turns
    since = datetime.fromtimestamp(turns[0].started, UTC) if turns else None
    deadline = time.monotonic() + min(timeout, INGEST_SECONDS)
    try:
        client = Client(auto_batch_tracing=False)
        while (problem := _absent(client, trace, since)) and time.monotonic() < deadline:
            time.sleep(min(2, timeout))
    except LangSmithError as error:
        return Finding(CheckOutcome.ERROR, f"LangSmith could not be asked: {error}")
    return Finding.unless(problem)


def _absent(client: "Client", trace: Trace, since: datetime | None) -> str | None:
    if trace.project and not client.has_project(trace.project):
        return f"there is no project {quote(trace.project)}"
    if trace.rule:
        rules = client.request_with_retries("GET", "/runs/rules").json()
        if not any(rule["display_name"] == trace.rule for rule in rules):
            return f"there is no rule {quote(trace.rule)}"
        return None
    runs = client.list_runs(project_name=trace.project, start_time=since)
    found = any(trace.run in (None, run.name) for run in runs)
    return None if found else "no such run has started since the trial began"
