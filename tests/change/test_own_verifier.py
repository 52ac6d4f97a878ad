"""A person or another tool as Verifier, by `--request` and `--response`."""

import json
from pathlib import Path

import pytest

from tests.support.loops import place, reply_to

pytestmark = pytest.mark.slow


@pytest.fixture
def asked(loop):
    loop.configure(verifier={"kind": "command", "command": ["no-such-program"]})
    loop.submitted()
    return loop.repo.comet("verify", "--request")


def test_a_verify_that_starts_no_verifier_leaves_the_request_open(loop, asked):
    head = loop.repo.head
    paused = loop.verify(code=4)
    assert (paused["error"]["code"], loop.repo.head) == ("verifier_unavailable", head)
    assert paused["next"] == asked.next
    answer = loop.verify("--response", "-", stdin=json.dumps(reply_to(asked.json)), code=4)
    assert answer["action"] == "accept"


def test_every_way_leads_to_the_reply_while_a_request_is_open(loop, asked):
    repo, draft = loop.repo, Path(asked.next.split()[-1])
    assert repo.comet("status").next == repo.comet("change", "next").next == asked.next
    assert repo.comet("verify", "--response", "absent.json", code=2).next == asked.next
    assert repo.follow(asked, code=2).next == asked.next
    draft.unlink()
    assert repo.follow(repo.comet("status")).next == asked.next
    draft.write_text(draft.read_text().replace('""', '"passed"'))
    repo.comet("verify", "--request")
    repo.follow(repo.follow(asked, code=4, cwd="src"))
    assert (place(loop.change("next")), repo.git("status", "--short")) == (
        ("archive", "active"),
        "",
    )


def test_a_new_request_keeps_the_reply_that_was_written(loop, asked):
    repo, draft = loop.repo, Path(asked.next.split()[-1])
    review = json.dumps(reply_to(asked.json)).replace('"A1"', '"a1"')
    draft.write_text(review)
    again = repo.follow(repo.follow(asked, code=3))
    assert f"kept in {draft}.earlier" in again.stderr
    assert json.loads(draft.read_text())["execution"] == again.json["execution"]

    wrong_again = json.dumps({**reply_to(again.json), "results": []})
    repo.follow(repo.comet("verify", "--response", "-", stdin=wrong_again, code=3))
    assert Path(f"{draft}.earlier").read_text() == review


def test_a_reply_with_both_results_and_requested_checks_costs_nothing(loop, asked):
    repo, head = loop.repo, loop.repo.head
    both = {**reply_to(asked.json), "request_checks": [{"id": "c", "run": "true"}]}
    Path(asked.next.split()[-1]).write_text(json.dumps(both))
    refused = repo.follow(asked, code=2)
    assert "keep one" in refused.text
    assert (refused.next, repo.head) == (asked.next, head)


def test_a_request_and_a_reply_in_the_work_tree_are_not_taken_for_work(loop, asked):
    repo = loop.repo
    repo.write("request.json", asked.stdout)
    repo.write("answer.json", "{")
    repo.write("settings.json", "{}")
    malformed = repo.comet("verify", "--response", "answer.json", code=2)
    repo.write("answer.json", json.dumps(reply_to(asked.json, failing=["A1"])))
    assert "so left out: settings.json\n" in repo.follow(malformed, code=1).text


def test_a_handoff_that_is_not_there_leads_back_to_submit(loop):
    loop.open()
    refused = loop.change("submit", "--handoff", "absent.yaml", code=2)
    assert refused["next"] == "git comet change submit login"
