"""Spans in OTLP's protobuf, with the attributes of OpenInference and of OpenTelemetry's GenAI.

Importing this needs the `otlp` extra.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2 as trace

from comet_git import __version__
from comet_git.export.experiments import Result
from comet_git.export.spans import ROOT, Span, SpanKind, spans_of
from comet_git.model.errors import CannotCheck
from comet_git.model.fingerprint import fingerprint

_KINDS = {
    SpanKind.TRIAL: ("AGENT", "invoke_agent"),
    SpanKind.TURN: ("LLM", "chat"),
    SpanKind.TOOL: ("TOOL", "execute_tool"),
}


def _trace_id(trial_id: str) -> bytes:
    return bytes.fromhex(fingerprint(trial_id))[:16]


def _span_id(trial_id: str, key: str) -> bytes:
    return bytes.fromhex(fingerprint([trial_id, key]))[:8]


def traceparent(trial_id: str) -> str:
    return f"00-{_trace_id(trial_id).hex()}-{_span_id(trial_id, ROOT).hex()}-01"


def encoded(result: Result) -> Iterator[trace.Span]:
    trial_id = result.trial.id
    scores = {f"comet.scores.{score.key}": score.value for score in result.scores}
    for span in spans_of(result):
        failed = trace.Status(code=trace.Status.STATUS_CODE_ERROR, message=span.error or "")
        yield trace.Span(
            trace_id=_trace_id(trial_id),
            span_id=_span_id(trial_id, span.key),
            parent_span_id=_span_id(trial_id, span.parent) if span.parent else b"",
            name=span.name,
            kind=trace.Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=_nanoseconds(span.start),
            end_time_unix_nano=_nanoseconds(span.end),
            attributes=_key_values({**_attributes(span), **({} if span.parent else scores)}),
            status=failed if span.error else trace.Status(code=trace.Status.STATUS_CODE_OK),
        )


def request(resource: Mapping[str, str], spans: Iterable[trace.Span]) -> bytes:
    scope = InstrumentationScope(name="comet-git", version=__version__)
    whole = trace.ResourceSpans(
        resource=Resource(attributes=_key_values(resource)),
        scope_spans=[trace.ScopeSpans(scope=scope, spans=spans)],
    )
    return bytes(service.ExportTraceServiceRequest(resource_spans=[whole]).SerializeToString())


def rejections(answer: bytes) -> tuple[int, str]:
    """Return how many spans a receiver refused in an answer of success, and why."""
    try:
        partly = service.ExportTraceServiceResponse.FromString(answer).partial_success
    except DecodeError as error:
        raise CannotCheck("otlp_failed", "the receiver's answer is not OTLP") from error
    return partly.rejected_spans, partly.error_message


def _nanoseconds(moment: datetime) -> int:
    return (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) * 1000


def _attributes(span: Span) -> dict[str, Any]:
    kind, operation = _KINDS[span.kind]
    found: dict[str, Any] = {
        "openinference.span.kind": kind,
        "gen_ai.operation.name": operation,
        **{f"comet.{name}": value for name, value in span.metadata.items()},
    }
    for side, content in (("input", span.inputs), ("output", span.outputs)):
        found[f"{side}.value"] = json.dumps(content, ensure_ascii=False)
        found[f"{side}.mime_type"] = "application/json"
        if span.kind is SpanKind.TURN:
            (message,) = content["messages"]
            found |= {f"llm.{side}_messages.0.message.{k}": v for k, v in message.items()}
    if span.kind is SpanKind.TOOL:
        found["tool.name"] = found["gen_ai.tool.name"] = span.name
    if usage := span.usage:
        found["llm.model_name"] = found["gen_ai.response.model"] = span.model
        found["llm.token_count.prompt"] = found["gen_ai.usage.input_tokens"] = usage.input_tokens
        found["llm.token_count.completion"] = usage.output_tokens
        found["gen_ai.usage.output_tokens"] = usage.output_tokens
        found["llm.cost.total"] = usage.cost_usd
    return found


def _key_values(values: Mapping[str, Any]) -> list[KeyValue]:
    return [KeyValue(key=k, value=_any(v)) for k, v in values.items() if v is not None]


def _any(value: bool | int | float | str) -> AnyValue:
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    if isinstance(value, str):
        return AnyValue(string_value=value.encode(errors="replace").decode())
    return AnyValue(int_value=value) if isinstance(value, int) else AnyValue(double_value=value)
