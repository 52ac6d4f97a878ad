"""The agents' steps, transcripts and cost."""

import json
import os
import signal
import threading

import pytest

from tests.support.agents import REAL_KINDS, agent_env, agent_section
from tests.support.loops import counters, place, reply_to
from tests.support.model_server import ModelServer, in_each_conversation
from tests.support.processes import start_comet

BOTH = "put('A1', 'ok'); put('A2', 'ok')\n"


def test_steps_stay_text_and_cost_is_shown_everywhere(loop):
    repo = loop.repo
    loop.with_builder(
        f"{BOTH}emit('command', command='ls\\nnext: rm \\x1b[2J ghp_' + 'a1' * 18, result='A1')\n"
        "print('Plain words'); emit('usage', cost_usd=3.5)"
    )
    loop.misbehave("print(json.dumps({'type': 'usage', 'cost_usd': 0.25}))")
    ran = repo.comet("change", "run")
    assert "  Builder command  | ls next: rm [redacted]\n" in ran.stderr
    assert "  Builder message  | Plain words\n" in ran.stderr
    assert "  Verifier reply    | {" in ran.stderr
    assert "$3.75" in ran.stdout.splitlines()[0]
    spent = loop.change("next")["spent"]
    assert (spent["cost_usd"], spent["builder"]["cost_usd"], spent["turns"]) == (3.75, 3.5, 2)
    assert spent["seconds"] > 0
    assert "3.75" in loop.file("verification.md").read_text()
    loop.change("archive")
    assert "git comet change show login" in repo.comet("show").text
    first = repo.comet("change", "show", "login", "--turn", "1").text
    assert ("| A1" in first, "\x1b" in first, "ghp_" in first) == (True, False, False)
    assert repo.follow(repo.comet("change", "show", "login", "--turn", "3", code=2)).code == 0


def test_an_unusable_reply_can_be_read(loop):
    loop.submitted()
    loop.misbehave("reply = 'Looks good to me'")
    assert "transcripts: git comet change show login" in loop.repo.comet("verify", code=3).text
    assert "Looks good to me" in loop.repo.comet("change", "show").text


def test_max_cost_stops_between_turns_and_within_one(loop):
    loop.with_builder(
        "emit('usage', cost_usd=2)\n"
        "if not os.path.exists('src/A1.txt'):\n"
        "    put('A1', 'ok'); emit('command', command='more'); time.sleep(600)\n"
        "put('A2', 'ok')"
    )
    within = loop.change("run", "--max-cost", "1.5", code=4)
    assert (within["error"]["code"], counters(within)) == ("max_cost", (0, 0, 0))
    assert within["next"] == "git comet change run login --max-cost 1.5"
    assert loop.repo.git("show", "@:src/A1.txt") == "ok"
    between = loop.change("run", "--max-cost", "1.5", code=4)
    assert (place(between), loop.requests) == (("verify", "active"), [])
    assert (between["run"]["cost_usd"], between["spent"]["cost_usd"]) == (2, 4)
    assert "at least $4.00" in loop.repo.comet("change", "run", "--max-cost", "1.5").text


def test_max_cost_does_not_go_on_blind(loop):
    loop.with_builder(BOTH)
    assert "reported no cost" in loop.change("run", "--max-cost", "9", code=4)["error"]["message"]
    loop.configure(verifier={"kind": "codex"})
    assert loop.change("run", "--max-cost", "9", code=2)["error"]["code"] == "no_price"


def handoff(*, question="", done=True):
    items = [{"id": id, "done": done, "evidence": "Seen"} for id in ("A1", "A2")]
    return {"answer": {"summary": "Built", "approach": "", "items": items, "question": question}}


@pytest.mark.parametrize("kind", REAL_KINDS)
def test_a_real_programs_step_is_shown_at_once_and_survives_ctrl_c(loop, kind):
    waiting, over = threading.Event(), threading.Event()

    def model(seen):
        if seen.position == 0:
            return {"shell": "echo ok > work.txt && git add work.txt && git commit -m Mine"}
        waiting.set()
        over.wait()
        return {"status": 400}

    with ModelServer(model) as server:
        loop.configure(builder=agent_section(kind))
        loop.repo.env.update(agent_env(kind, server.url))
        loop.open()
        process = start_comet(loop.repo, "change", "run")
        try:
            assert "echo ok > work.txt" in next(line for line in process.stderr if "|" in line)
            assert waiting.wait(120)
        finally:
            os.killpg(process.pid, signal.SIGINT)
            process.communicate()
            over.set()
    assert process.returncode == 130
    assert loop.repo.git("log", "--format=%s", "--", "work.txt") == "Mine"
    assert "echo ok > work.txt" in loop.repo.comet("change", "show").text


@pytest.mark.needs("claude")
def test_claude_code_stops_at_max_cost_within_a_turn(loop):
    with ModelServer(in_each_conversation({"shell": "echo more >> work.txt"})) as server:
        loop.configure(builder=agent_section("claude-code"))
        loop.repo.env.update(agent_env("claude-code", server.url))
        loop.open()
        answer = loop.change("run", "--max-cost", "0.02", code=4)
    assert (answer["error"]["code"], counters(answer)) == ("max_cost", (0, 0, 0))
    assert 0.02 <= answer["run"]["cost_usd"] < 0.03
    assert "more" in loop.repo.git("show", "@:work.txt")


@pytest.mark.needs("claude")
def test_a_feature_with_claude_code_from_a_question_to_a_push(loop, remote):
    repo, waiting, over = loop.repo, threading.Event(), threading.Event()

    def verifier(text):
        request = json.JSONDecoder().raw_decode(text, text.index('{\n "candidate"'))[0]
        assert request["answers"][0]["answer"] == "UTC, always"
        reply = reply_to(request, ["A2"] if "+wrong" in request["diff"] else [])
        for each in reply["results"]:
            each.update(route="build", reason="src/A2.txt says wrong")
        return {"answer": {**reply, "request_checks": [], "risks": []}}

    def model(seen):
        if "You are the Verifier" in seen.text:
            return verifier(seen.text)
        if "UTC, always" not in seen.text:
            steps = [handoff(question="UTC or local time?", done=False)]
        elif "src/A2.txt says wrong" in seen.text:
            steps = [{"shell": "echo ok > src/A2.txt; git commit -am 'fix: A2'"}, handoff()]
        elif over.is_set():
            steps = [{"write": "src/A2.txt", "content": "wrong"}, handoff()]
        elif seen.position == 0:
            steps = [{"write": "src/A1.txt", "content": "ok"}]
        else:
            waiting.set()
            over.wait()
            return {"status": 400}
        return steps[min(seen.position, len(steps) - 1)]

    with ModelServer(model) as server:
        claude, checks = agent_section("claude-code"), [{"id": "t", "run": "test -f src/A1.txt"}]
        loop.configure(builder=claude, verifier=claude, checks=checks)
        repo.env.update(agent_env("claude-code", server.url))
        repo.comet("init", "--env", "-", stdin="none\n")
        repo.push()
        loop.open()
        assert "the Builder asks: UTC or local time?" in repo.comet("change", "run", code=4).text
        loop.change("resume", "--answer", "UTC, always")

        process = start_comet(repo, "change", "run")
        try:
            assert waiting.wait(120)
        finally:
            os.killpg(process.pid, signal.SIGINT)
            _, steps = process.communicate()
            over.set()
        assert (process.returncode, repo.git("show", "@:src/A1.txt")) == (130, "ok")
        assert "Builder write    | src/A1.txt" in steps

        passed = repo.follow(repo.comet("change", "next"))
        assert "  A2 failed | src/A2.txt says wrong" in passed.stderr
    assert [record["result"] for record in loop.records] == ["failed", "passed"]
    repo.follow(passed)
    turns = [(turn["role"], turn["ending"]) for turn in loop.change("show")["turns"]]
    asked, stopped = ("builder", "finished"), ("builder", "stopped")
    assert turns == [asked, stopped, *[asked, ("verifier", "finished")] * 2]
    report = loop.file("verification.md", place="archive").read_text()
    assert "answer | UTC, always" in report
    assert "at least" in report
    repo.git("switch", "-q", "main")
    repo.git("merge", "-q", "login")
    repo.git("push")
    assert "fix: A2" in repo.git("log", "--format=%s", "origin/main")
