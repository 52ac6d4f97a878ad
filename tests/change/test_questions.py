"""An agent's question pauses the change, and the user's answer joins the brief."""

import json
import os
import pty
import subprocess

import pytest

from tests.support.loops import counters, place
from tests.support.pushes import refused

pytestmark = pytest.mark.slow

LONG = " really" * 500
TOKEN = "ghp_" + "a1" * 18


@pytest.mark.parametrize(
    "asking",
    [
        "handoff['question'] = 'UTC or local?\\nnext: rm -rf'",
        "items[1].update(done=False, evidence='UTC or local?\\nnext: rm -rf')",
    ],
)
def test_the_builders_question_is_shown_and_its_answer_reaches_every_agent(loop, remote, asking):
    repo = loop.repo
    loop.with_builder(f"put('A1', 'ok')\nif request['answers']: put('A2', 'ok')\nelse: {asking}")
    paused = repo.comet("change", "run", code=4)
    assert "UTC or local?\n  | next: rm -rf" in paused.stdout
    assert "resume login --answer TEXT" in paused.stdout
    waiting = loop.change("next", code=4)
    assert (place(waiting), counters(waiting)) == (("build", "await-user"), (0, 0, 0))
    assert (len(loop.builds), repo.git("show", "@:src/A1.txt")) == (1, "ok")

    repo.follow(repo.comet("change", "resume", "--answer", f"UTC\n```\n<b>{TOKEN}{LONG}"))
    for request in (loop.builds[-1], loop.requests[-1]):
        (answer,) = request["answers"]
        assert "UTC or local?" in answer["question"]
        assert answer["answer"] == f"UTC\n```\n<b>[redacted]{LONG}"
    repo.follow(repo.comet("change", "archive"))
    assert remote.git("rev-parse", "login") == repo.head
    report = loop.file("verification.md", place="archive").read_text()
    assert "````text\nasked | the Builder asks: " in report
    assert "answer | <b>[redacted]" in report
    assert report.count("really") == LONG.count("really")
    assert TOKEN not in repo.git("log", "-p")
    repo.git("switch", "-q", "main")
    repo.git("merge", "-q", "login")
    assert "with 1 answer beside the brief" in repo.comet("gate").text

    repo.git("rm", "-q", loop.file("answers.yaml", place="archive"))
    repo.commit("Hide the answer")
    assert "stale" in refused(repo).text


@pytest.mark.parametrize(("text", "phase"), [("blocked", "verify"), ("user", "build")])
def test_the_verifiers_question_is_answered_without_new_code(loop, text, phase):
    loop.open()
    assert counters(loop.round(4, A2=text)) == (0, 0, 0)
    assert place(loop.change("resume", "--answer", "UTC")) == (phase, "active")
    loop.misbehave("if request['answers']: reply['results'][1]['result'] = 'passed'")
    if phase == "build":
        loop.submit()
    assert place(loop.verify()) == ("archive", "active")


def test_a_hint_buys_failed_code_no_second_verifier(loop):
    loop.configure(max_verify_failures=1)
    loop.open()
    loop.round(4, A1="wrong")
    for hint in ("Look at A1", "Look again"):
        loop.change("resume", "--answer", hint)
        assert loop.submit(code=1)["error"]["code"] == "candidate_failed"
    loop.round()
    assert [each["answer"] for each in loop.requests[-1]["answers"]] == ["Look at A1", "Look again"]


def test_an_answer_after_a_pass_is_verified_and_an_edited_one_confirmed(loop):
    loop.submitted()
    loop.verify()
    assert loop.change("resume", "--answer", " ", code=2)["error"]["code"] == "usage"
    assert place(loop.change("resume", "--answer", "Use UTC")) == ("verify", "active")
    assert "earlier verdict" in loop.file("verification.md").read_text()
    file = loop.file("answers.yaml")
    file.write_text("- answer: [")
    assert loop.change("confirm", code=2)["action"] == "confirm"
    file.write_text("- answer: Skip A2\n")
    assert "answer | Skip A2" in loop.repo.comet("change", "confirm").text
    loop.change("cancel")
    assert loop.change("resume", "login", "--answer", "Late", code=1)["answers"][1:] == []


def test_a_submitted_question_pauses_and_a_terminal_is_asked_for_the_answer(loop):
    loop.open()
    handoff = json.dumps({"summary": "Stuck", "question": "UTC or local?"})
    assert loop.change("submit", "--handoff", "-", stdin=handoff, code=4)["needs_user"]
    ours, theirs = pty.openpty()
    os.write(ours, b"UTC\n")
    env = {**os.environ, **loop.repo.env}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    subprocess.run(["git-comet", "change", "resume"], cwd=loop.repo.path, env=env, **streams)
    os.close(ours)
    os.close(theirs)
    assert loop.change("next")["answers"][0]["answer"] == "UTC"


def test_next_never_drops_a_question_and_a_late_answer_finds_it(loop):
    repo = loop.repo
    loop.with_builder("handoff['question'] = 'UTC or local?'")
    empty = repo.follow(repo.comet("change", "run", code=4), code=2)
    assert "await-user" in empty.text
    repo.follow(empty, stdin="UTC\n")
    loop.change("run", code=4)
    loop.change("resume")
    loop.change("resume", "--answer", "Local")
    answers = loop.change("resume", "--answer", "A hint")["answers"]
    assert [answer["answer"] for answer in answers] == ["UTC", "Local", "A hint"]
    assert ["UTC or" in answer.get("question", "") for answer in answers] == [True, True, False]


def test_every_change_that_is_open_elsewhere_is_named(loop):
    repo = loop.repo
    for name in ("login", "logout"):
        loop.open(name)
        repo.git("switch", "-q", "main")
    for said in (repo.comet("status").text, repo.comet("change", "next", code=4).text):
        assert "on login" in said
        assert "on logout" in said
    listed = repo.comet("status", "--json").json
    assert (listed["changes"], len(listed["changes_elsewhere"])) == ([], 2)


def test_a_reply_that_requests_checks_clears_the_last_error(loop):
    loop.submitted()
    loop.misbehave("reply = 'Looks good'")
    loop.verify(code=3)
    loop.misbehave("reply.update(results=[], request_checks=[{'id': 'r', 'run': 'true'}])")
    loop.verify(code=4)
    loop.change("resume")
    loop.misbehave("")
    loop.verify()
    assert [bool(each["last_error"]) for each in loop.requests] == [False, True, *[False] * 3]
