import sys
import time

import pytest

from comet_git.checks import langsmith
from comet_git.model.events import Turn
from tests.support.checks import conversation
from tests.support.langsmith_server import LangSmithServer

LONG_AGO = "2020-01-01T00:00:00+00:00"


@pytest.fixture
def server(monkeypatch):
    with LangSmithServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def confirm(check, server):
    transcript = conversation(Turn("Trace it.", started=time.time()))
    return lambda wanted, timeout=0.01: check(
        f"{{langsmith: {{{wanted}}}, timeout: {timeout}}}", transcript=transcript
    )


def test_a_trace_must_have_been_made_during_the_trial(server, confirm):
    assert confirm("project: shop").detail == 'there is no project "shop"'
    shop = server.add_project("shop")
    server.add_run(shop, "chat", at=LONG_AGO)
    server.add_run(server.add_project("other"), "chat")
    assert confirm("project: shop").outcome == "failed"
    server.add_run(shop, "chat")
    assert confirm("project: shop, run: chat").passed
    assert confirm("project: shop, run: search").outcome == "failed"


def test_a_rule_must_have_been_made_during_the_trial(server, confirm):
    shop = server.add_project("shop")
    server.add_rule(shop, "tone", at=LONG_AGO)
    assert confirm("rule: tone").outcome == "failed"
    server.add_rule(server.add_project("other"), "tone")
    assert confirm("rule: tone").passed
    assert confirm("project: shop, rule: tone").outcome == "failed"


def test_a_trace_that_shows_up_late_is_waited_for(server, confirm, monkeypatch):
    shop = server.add_project("shop")
    monkeypatch.setattr(langsmith, "POLL_SECONDS", 0)
    route = ("POST", "/api/v2/runs/query")
    query = server.routes[route]

    def lagging(*request):
        reply = query(*request)
        server.add_run(shop, "chat")
        return reply

    server.routes[route] = lagging
    assert confirm("project: shop, run: chat", timeout=30).passed


@pytest.mark.parametrize("key", ["", "wrong"])
@pytest.mark.parametrize("wanted", ["project: shop", "rule: tone"])
def test_a_missing_or_rejected_key_is_an_error(confirm, monkeypatch, key, wanted):
    monkeypatch.setenv("LANGSMITH_API_KEY", key)
    assert confirm(wanted).outcome == "error"


def test_a_missing_sdk_is_an_error(confirm, monkeypatch):
    monkeypatch.setitem(sys.modules, "langsmith", None)
    result = confirm("project: shop")
    assert result.outcome == "error"
    assert "comet-git[langsmith]" in result.detail
