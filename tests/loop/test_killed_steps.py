"""`kill -9` around the Git calls by which a step writes. The same command then finishes it."""

import json

from tests.support.loops import counters, place, reply_to


def test_new(killed, loop):
    arguments = ("change", "new", "login", "--branch", "login", "--item", "It holds")
    for repo in killed(loop.repo, *arguments, points=3):
        again = repo.comet(*arguments, "--json", code=None).json
        assert "error" not in again or again["error"]["code"] == "name_taken"
        assert "- It holds" in loop.file("brief.md").read_text()
        assert (loop.saved()["branch"], repo.git("status", "--short")) == ("login", "")


def test_accept(killed, loop):
    loop.submitted()
    reply = reply_to(loop.verify("--request")["request"])
    loop.verify("--response", "-", stdin=json.dumps(reply), code=4)
    for repo in killed(loop.repo, "change", "accept", points=3):
        assert place(loop.change("accept", code=None)) == ("archive", "active")
        assert [record["assurance"] for record in loop.records] == ["unproven", "accepted"]
        assert repo.git("status", "--short") == ""


def test_resume(killed, loop):
    loop.configure(max_verify_failures=1)
    loop.open()
    loop.round(4, A1="wrong")
    for repo in killed(loop.repo, "change", "resume", points=3):
        answer = loop.change("resume", code=None)
        assert (place(answer), counters(answer)) == (("build", "active"), (0, 0, 0))
        assert str(loop.saved()["history"]).count("resumed by") == 1
        assert repo.git("status", "--short") == ""


def test_cancel(killed, loop):
    loop.open()
    for repo in killed(loop.repo, "change", "cancel", points=3):
        loop.change("cancel", code=None)
        assert loop.saved(place="cancelled")["status"] == "cancelled"
        assert (loop.file("").exists(), repo.git("status", "--short")) == (False, "")


def test_run(killed, loop):
    loop.with_builder("put('A1', 'ok'); put('A2', 'ok')")
    for repo in killed(loop.repo, "change", "run", points=3):
        answer = loop.change("run")
        assert (place(answer), counters(answer)) == (("archive", "active"), (0, 0, 0))
        assert (answer["change"]["iteration"], len(loop.records)) == (1, 1)
        assert repo.git("status", "--short") == ""
