"""Confirms that a trace or an evaluator rule, which the agent's code should have made, exists."""

import os
import time
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from comet_git.checks.scene import Scene
from comet_git.checks.text import quote
from comet_git.model.check import CheckOutcome, Finding, Trace

if TYPE_CHECKING:
    from langsmith import Client, Langsmith

INGEST_SECONDS = 30
"""How long a trace may take to show up."""
POLL_SECONDS = 2


def confirm(trace: Trace, timeout: float, scene: Scene) -> Finding:
    if not os.environ.get("LANGSMITH_API_KEY"):
        return Finding(CheckOutcome.ERROR, "LANGSMITH_API_KEY is not set")
    try:
        from langsmith import Client, Langsmith, LangsmithError
        from langsmith.utils import LangSmithError
    except ImportError:
        return Finding(CheckOutcome.ERROR, "install the extra: pip install 'comet-git[langsmith]'")
    turns = scene.transcript.turns
    yesterday = datetime.now(UTC) - timedelta(days=1)
    since = datetime.fromtimestamp(turns[0].started, UTC) if turns else yesterday
    deadline = time.monotonic() + min(timeout, INGEST_SECONDS)
    try:
        # The SDK has two clients. One reads the user's settings; the other has the queries.
        client = Client(auto_batch_tracing=False)
        address = client.api_url.rstrip("/").removesuffix("/api/v1").removesuffix("/api")
        with Langsmith(base_url=address, tenant_id=client.workspace_id) as api:
            while (problem := _absent(client, api, trace, since)) and time.monotonic() < deadline:
                time.sleep(min(POLL_SECONDS, timeout))
    except (LangSmithError, LangsmithError) as error:
        return Finding(CheckOutcome.ERROR, f"LangSmith could not be asked: {error}")
    return Finding.unless(problem)


def _absent(client: "Client", api: "Langsmith", trace: Trace, since: datetime) -> str | None:
    """What an earlier trial left behind does not count."""
    project = None
    if trace.project:
        if not client.has_project(trace.project):
            return f"there is no project {quote(trace.project)}"
        project = str(client.read_project(project_name=trace.project).id)
    if trace.rule and not any(
        rule.display_name == trace.rule
        and project in (None, rule.project_id)
        and rule.updated_at.replace(tzinfo=rule.updated_at.tzinfo or UTC) >= since
        for rule in api.evaluators.list_v2()
    ):
        return f"no rule {quote(trace.rule)} was made or changed since the trial began"
    if project and (trace.run or not trace.rule):
        runs = api.runs.query(project_ids=[project], min_start_time=since, selects=["NAME"])
        if not any(trace.run in (None, run.name) for run in runs):
            named = f" {quote(trace.run)}" if trace.run else ""
            return f"no run{named} has started in that project since the trial began"
    return None
