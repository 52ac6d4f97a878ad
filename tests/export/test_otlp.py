import json
import os
import time

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.support.otlp_receiver import PROTOBUF, attributes
from tests.support.repos import WORKING

SPANS = 2 * 6 + 2 * 4
PARTLY = ExportTraceServiceResponse(partial_success={"rejected_spans": 2, "error_message": "old"})


def children(receiver, parent):
    found = (s for s in receiver.spans if s.parent_span_id == parent.span_id)
    return sorted(found, key=lambda span: span.start_time_unix_nano)


def test_turns_and_calls_nest_under_each_trial_with_the_same_ids_every_time(export, receiver):
    export("otlp")
    assert len({span.span_id for span in receiver.spans}) == SPANS
    assert len({span.trace_id for span in receiver.spans}) == 4
    assert receiver.resources[0]["openinference.project.name"] == "shop"
    root = next(span for span in receiver.spans if span.name == "hello (skill)")
    scores = attributes(root)
    assert (scores["comet.scores.passed"], scores["comet.scores.rubric.safety_boundary"]) == (1, 0)
    first, second = children(receiver, root)
    assert root.start_time_unix_nano <= first.start_time_unix_nano < second.start_time_unix_nano
    assert second.end_time_unix_nano <= root.end_time_unix_nano
    assert attributes(second)["llm.token_count.prompt"] == 10
    calls = children(receiver, second)
    assert {call.trace_id for call in calls} == {root.trace_id}
    assert [(call.name, call.status.code) for call in calls] == [
        ("skill", 1),
        ("Odd", 1),
        ("command", 2),
    ]
    assert json.loads(attributes(calls[2])["output.value"]) == {"output": "[redacted]"}
    export("otlp")
    assert receiver.spans[:SPANS] == receiver.spans[SPANS:]
    assert not any(os.environ["TOKEN"].encode() in each.content for each in receiver.requests)


def test_the_usual_variables_are_obeyed(export, receiver, monkeypatch):
    settings = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"{receiver.url}/elsewhere",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{receiver.url}/v1/traces",
        "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Basic%20YQ==, team = a,",
        "OTEL_RESOURCE_ATTRIBUTES": "openinference.project.name=mine",
        "OTEL_SERVICE_NAME": "skills",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    export("otlp")
    headers = receiver.requests[0].headers
    assert (headers["Authorization"], headers["team"]) == ("Basic YQ==", "a")
    assert receiver.resources[0] == {"service.name": "skills", "openinference.project.name": "mine"}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ENDPOINT", ""),
        ("ENDPOINT", "127.0.0.1:4318"),
        ("PROTOCOL", "grpc"),
        ("HEADERS", "hidden"),
        ("HEADERS", "key=hidden%0Amore"),
        ("TIMEOUT", "10s"),
    ],
)
def test_a_bad_setting_is_named(export, receiver, monkeypatch, name, value):
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    said = export("otlp", code=2).text
    assert f"OTEL_EXPORTER_OTLP_{name}" in said
    assert "hidden" not in said
    assert not receiver.requests


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        ((401, "text/plain", b""), "answered 401"),
        ((302, "text/plain", b""), "answered 302"),
        ((200, "text/html", b"<h1>Sign in</h1>"), "not as an OTLP receiver"),
        ((200, PROTOBUF, b"\xff"), "not OTLP"),
        ((200, PROTOBUF, PARTLY.SerializeToString()), "rejected 2 spans: old"),
    ],
)
def test_anything_short_of_success_is_reported(export, receiver, answer, complaint):
    receiver.script = [answer]
    assert complaint in export("otlp", code=3).text


def test_a_busy_receiver_is_tried_again(export, receiver):
    receiver.script = [(503, "text/plain", b"")]
    export("otlp")
    assert len(receiver.spans) == SPANS


def test_retry_after_is_obeyed_up_to_a_limit(export, receiver, monkeypatch):
    def busy(wait):
        return 429, "text/plain", b"", ("Retry-After", wait)

    times, answer = [], receiver.answer
    monkeypatch.setattr(receiver, "answer", lambda r: times.append(time.monotonic()) or answer(r))
    receiver.script = [busy("2"), busy("soon")]
    export("otlp")
    assert len(receiver.spans) == SPANS and times[1] - times[0] >= 2
    receiver.script, receiver.requests = [busy("3600")], []
    assert "429 Too Many Requests (Retry-After: 3600)" in export("otlp", code=3).text
    assert len(receiver.requests) == 1


def test_a_long_trial_goes_in_requests_of_bounded_size(repo, receiver):
    line = json.dumps({"type": "command", "command": "cat log", "result": "word " * 3000})
    repo.skill(step=f"{WORKING}; for n in $(seq 450); do echo '{line}'; done")
    repo.commit()
    repo.comet("eval", "--trials", "1", "--no-control", code=None)
    repo.comet("export", "otlp")
    assert len(receiver.spans) == 453
    assert len(receiver.requests) > 1
    assert max(len(request.content) for request in receiver.requests) < 1_100_000


def test_an_error_and_an_unchecked_outcome_are_no_pass_and_no_failure(repo, receiver):
    repo.configure(eval={"retries": 0})
    repo.skill(step="exit 75")
    repo.skill("skills/vague", task={"prompt": "Greet.", "checks": [{"judge": "It is kind."}]})
    repo.commit()
    repo.comet("eval", "--trials", "1", "--no-control", code=None)
    repo.comet("export", "otlp")
    roots = {attributes(s)["comet.skill"]: s for s in receiver.spans if not s.parent_span_id}
    assert roots["skills/greet"].status.code == 2
    assert attributes(roots["skills/vague"])["comet.outcome_checked"] is False
    assert not any("comet.scores.passed" in attributes(span) for span in roots.values())
