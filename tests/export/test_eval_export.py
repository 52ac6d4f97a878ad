"""`eval --export`."""

import sys

import pytest

from tests.support.langsmith_server import Refusal
from tests.support.repos import GREETING_TASK, WORKING

pytestmark = pytest.mark.slow

# What docs/reports.md tells an agent's code to do.
JOIN = """
import os
from langsmith import Client, RunTree

headers = {
    "langsmith-trace": os.environ["COMET_LANGSMITH_TRACE"],
    "baggage": os.environ["COMET_LANGSMITH_BAGGAGE"],
}
parent = RunTree.from_headers(headers, client=Client(auto_batch_tracing=False))
parent.create_child("the agent's own").post()
"""
ONE_TRIAL = ("eval", "--no-control", "--json")


@pytest.fixture
def repo(repo):
    repo.configure(eval={"trials": 1}, gate={"min_trials": 1})
    repo.commit()
    return repo


@pytest.mark.parametrize("first_export", ["works", "fails"])
def test_the_agent_and_validators_join_their_trials_trace(
    repo, langsmith, receiver, tmp_path, first_export
):
    (tmp_path / "join.py").write_text(JOIN)
    context = 'echo "$TRACEPARENT $COMET_LANGSMITH_TRACE $CC_LANGSMITH_PARENT_DOTTED_ORDER"'
    validator = {"run": f'{context} > {tmp_path}/validator; [ -z "$LANGSMITH_API_KEY" ]'}
    repo.skill(
        step=f"{WORKING}; {context} > {tmp_path}/agent; {sys.executable} {tmp_path}/join.py",
        task={**GREETING_TASK, "checks": [validator]},
    )
    repo.configure(
        agent={"kind": "command", "command": ["sh", "agent.sh"], "env": [*langsmith.env]}
    )
    repo.commit()
    ingest = langsmith.routes.pop(("POST", "/runs/batch")) if first_export == "fails" else None
    repo.comet(*ONE_TRIAL, "--export", "langsmith", "--export", "otlp")
    if ingest:
        langsmith.routes["POST", "/runs/batch"] = ingest
        repo.comet("export", "langsmith")

    own, root, *_ = langsmith.runs
    assert (own["name"], root["name"]) == ("the agent's own", "hello (skill)")
    assert (own["parent_run_id"], own["session_id"]) == (root["id"], root["session_id"])
    span, order = receiver.spans[0], root["dotted_order"]
    told = f"00-{span.trace_id.hex()}-{span.span_id.hex()}-01 {order} {order}\n"
    assert (tmp_path / "agent").read_text() == (tmp_path / "validator").read_text() == told


def test_nothing_is_traced_or_sent_unless_asked_for(repo, langsmith, receiver):
    repo.skill(task={**GREETING_TASK, "checks": [{"run": "! env | grep -E 'TRACE|LANGSMITH'"}]})
    repo.commit()
    assert "exports" not in repo.comet(*ONE_TRIAL, env={"LANGSMITH_TRACING": "true"}).json
    assert langsmith.projects == receiver.requests == []


def test_a_failed_export_changes_no_verdict_and_loses_no_trial(repo, langsmith, receiver):
    def refuse(query, body):
        raise Refusal(403, "not for you")

    routes = dict(langsmith.routes)
    langsmith.routes["GET", "/datasets"] = refuse
    receiver.script = [(500, "text/plain", b"")]
    result = repo.comet("eval", "--export", "langsmith", "--export", "otlp")
    assert "the export to langsmith failed" in result.text
    assert "the export to otlp failed" in result.text
    assert repo.statuses() == {"skills/greet": "passed"}

    langsmith.routes.update(routes)
    for line in result.text.splitlines():
        repo.run("sh", "-c", line.partition("To export them: ")[2])
    assert len(langsmith.runs) == len(receiver.spans) == 5


def test_a_missing_key_is_said_before_the_run_and_a_refusal_stays_a_refusal(repo, receiver):
    repo.skill(step="true")
    repo.commit()
    result = repo.comet(*ONE_TRIAL, "--export", "langsmith", "--export", "otlp", code=1)
    assert "nothing will be exported to langsmith: LANGSMITH_API_KEY is not set" in result.stderr
    langsmith, otlp = result.json["exports"]
    assert (result.json["error"]["code"], langsmith["error"]["code"]) == (
        "refused",
        "no_langsmith_key",
    )
    assert [each["sent"] for each in otlp["experiments"]] == [1]


def test_a_preview_cannot_be_exported(repo):
    repo.comet("eval", "--worktree", "--export", "otlp", code=2)
