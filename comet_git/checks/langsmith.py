"""The check that LangSmith has a trace or an evaluator rule that the agent's code should make."""

import time
from datetime import UTC, datetime, timedelta

from comet_git.checks.context import CheckContext
from comet_git.checks.langsmith_api import Api, langsmith_api
from comet_git.checks.text import quote
from comet_git.model.check import CheckOutcome, Observation, Trace
from comet_git.model.errors import CometError

INGEST_SECONDS = 30
"""How long a trace may take to show up."""
POLL_SECONDS = 2


def confirm(trace: Trace, timeout: float, context: CheckContext) -> Observation:
    turns = context.transcript.turns
    yesterday = datetime.now(UTC) - timedelta(days=1)
    since = datetime.fromtimestamp(turns[0].started, UTC) if turns else yesterday
    deadline = time.monotonic() + min(timeout, INGEST_SECONDS)
    try:
        with langsmith_api() as api:
            while (problem := _absent(api, trace, since)) and time.monotonic() < deadline:
                time.sleep(min(POLL_SECONDS, timeout))
    except CometError as error:
        return Observation(CheckOutcome.ERROR, error.message)
    return Observation.unless(problem)


def _absent(api: Api, trace: Trace, since: datetime) -> str | None:
    """Return what LangSmith lacks, or None. What an earlier trial left does not count."""
    client, queries = api
    project = None
    if trace.project:
        if not client.has_project(trace.project):
            return f"there is no project {quote(trace.project)}"
        project = str(client.read_project(project_name=trace.project).id)
    if trace.rule and not any(
        rule.display_name == trace.rule
        and project in (None, rule.project_id)
        and rule.updated_at.replace(tzinfo=rule.updated_at.tzinfo or UTC) >= since
        for rule in queries.evaluators.list_v2()
    ):
        return f"no rule {quote(trace.rule)} was made or changed since the trial began"
    if project and (trace.run or not trace.rule):
        runs = queries.runs.query(project_ids=[project], min_start_time=since, selects=["NAME"])
        if not any(trace.run in (None, run.name) for run in runs):
            named = f" {quote(trace.run)}" if trace.run else ""
            return f"no run{named} has started in that project since the trial began"
    return None
