"""A trial's spans as LangSmith's runs.

A run's place in its trace is its dotted order: the start and id of each ancestor, then its own.
"""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID, uuid5

from comet_git.export.experiments import Result
from comet_git.export.spans import ROOT, Span, SpanKind, spans_of
from comet_git.model.events import Usage

OLDEST = timedelta(hours=23)
"""The hosted service refuses runs that started about a day ago or more."""

_TIME = "%Y%m%dT%H%M%S%fZ"
_RUN_TYPES = {SpanKind.TRIAL: "chain", SpanKind.TURN: "llm", SpanKind.TOOL: "tool"}


def run_id(project: UUID, trial_id: str, key: str = ROOT) -> UUID:
    """Return a span's run id in a project.

    A run is in one experiment only, while a reused trial is in several.
    """
    return uuid5(project, f"{trial_id!a} {key}")


def order_part(start: datetime, run: UUID) -> str:
    return f"{start:{_TIME}}{run}"


def start_in(order: str) -> tuple[UUID, datetime]:
    """Return the id and start time of the trace that a dotted order is in."""
    moment, _, root = order.partition(".")[0].partition("Z")
    return UUID(root), datetime.strptime(f"{moment}Z", _TIME).replace(tzinfo=UTC)


def runs_of(
    result: Result,
    project: UUID,
    example: UUID,
    starts: Mapping[UUID, datetime],
    held: Mapping[UUID, str],
) -> list[dict[str, Any]]:
    """Return a trial's runs, the root first.

    `starts` and `held` are the start times and dotted orders that other runs already build on.
    """
    spans, now = spans_of(result), datetime.now(UTC)
    ids = {span.key: run_id(project, result.trial.id, span.key) for span in spans}
    root, trace = spans[0], ids[ROOT]
    start = starts.get(trace, root.start)
    if now - start > OLDEST:
        start = root.start if now - root.start <= OLDEST else now - (root.end - root.start)
    # If the trace began before the trial's first turn, it is made longer and not shifted.
    shift = max(start - root.start, timedelta())
    orders: dict[str, str] = {}
    runs = []
    for span in spans:
        began = span.start + shift if span.parent else start
        above = f"{orders[span.parent]}." if span.parent else ""
        orders[span.key] = held.get(ids[span.key], above + order_part(began, ids[span.key]))
        run = {
            "id": ids[span.key],
            "trace_id": trace,
            "parent_run_id": ids[span.parent] if span.parent else None,
            "reference_example_id": None if span.parent else example,
            "dotted_order": orders[span.key],
            "session_id": project,
            "start_time": began,
            "end_time": span.end + shift,
        }
        runs.append({**run, **_content(span, shift)})
    return runs


def _content(span: Span, shift: timedelta) -> dict[str, Any]:
    metadata = dict(span.metadata)
    if shift:
        metadata |= {"true_start": span.start.isoformat(), "true_end": span.end.isoformat()}
    if span.model:
        metadata["ls_model_name"] = span.model
    usage = {"usage_metadata": _usage(span.usage)} if span.usage else {}
    return {
        "name": span.name,
        "run_type": _RUN_TYPES[span.kind],
        "inputs": dict(span.inputs),
        "outputs": {**span.outputs, **usage},
        "error": span.error,
        "extra": {"metadata": metadata},
    }


def _usage(usage: Usage) -> dict[str, float]:
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        **({} if usage.cost_usd is None else {"total_cost": usage.cost_usd}),
    }
