import json
import os
import pty
import subprocess

import pytest

from tests.support.agents import REAL_KINDS, agent_env, agent_section
from tests.support.loops import Loop, counters, place, reply_to
from tests.support.model_server import ModelServer
from tests.support.pushes import refused, through_the_gate

CHECKS = [
    {"id": "code", "run": "test -d src", "inputs": ["src/**"]},
    {"id": "docs", "run": "test -f verifier.py", "inputs": ["verifier.py"]},
]


def reused(answer):
    return {check["id"]: check["reused"] for check in answer["verification"]["checks"]}


def three_rounds(loop):
    loop.open(items=8)
    first = loop.round(1, A3="wrong", A7="wrong")
    assert (first["change"]["unresolved"], place(first)) == (["A3", "A7"], ("build", "active"))
    assert reused(first) == {"code": False, "docs": False}
    repair = loop.change("next")["repair"]
    assert [item["reason"] for item in repair["unresolved"]] == [
        "src/A3.txt is wrong",
        "src/A7.txt is wrong",
    ]
    assert repair["failures_left"] == 4
    second = loop.round(1, A5="wrong")
    assert (second["change"]["unresolved"], counters(second)) == (["A5"], (2, 1, 0))
    third = loop.round()
    assert (place(third), third["change"]["iteration"]) == (("archive", "active"), 3)
    assert reused(third) == {"code": False, "docs": True}
    assert [len(record["items"]) for record in loop.records] == [8, 8, 8]
    return third


def squash_into_main(repo, branch="login"):
    repo.git("switch", "-q", "main")
    repo.git("merge", "-q", "--squash", branch)
    repo.commit(f"Land {branch}")


def test_from_brief_to_a_squashed_push_and_an_edit_that_is_stale(loop, remote):
    repo = loop.repo
    loop.configure(checks=CHECKS)
    repo.push()
    assert three_rounds(loop)["next"] == "git comet change archive login"
    assert place(loop.change("archive")) == ("archive", "done")
    assert len(loop.requests) == 3
    report = loop.file("verification.md", place="archive").read_text()
    for part in ("**passed**", "independent", "Thing A8 holds", "reused", "failed: A3, A7"):
        assert part in report
    squash_into_main(repo)
    landed = repo.head
    repo.write("src/A1.txt", "ok\n")
    repo.commit("Edit after verification")
    assert "stale" in refused(repo).text
    repo.push("origin", f"{landed}:refs/heads/main")
    (change,) = repo.comet("audit", f"{landed}~..{landed}", "--json").json["commits"][0]["changes"]
    assert (change["name"], change["status"]) == ("login", "passed")
    repo.push()


def test_a_stale_archived_change_is_verified_again_by_the_printed_command(loop, remote):
    loop.submitted()
    loop.verify()
    loop.change("archive")
    squash_into_main(loop.repo)
    assert place(loop.verify("login")) == ("archive", "done")
    assert len(loop.requests) == 1
    loop.build(A1="wrong")
    failed = loop.repo.follow(refused(loop.repo), code=1)
    assert "failing" in refused(loop.repo).text
    assert "very candidate failed" in loop.repo.follow(failed, code=1).text
    loop.build(A1="ok\n")
    through_the_gate(loop.repo)
    assert loop.saved(place="archive")["status"] == "done"


def test_an_open_change_travels_on_its_branch_and_cannot_land(loop, remote):
    loop.submitted()
    loop.repo.push()
    assert refused(loop.repo, "origin", "HEAD:main").next == "git comet change next login"
    loop.change("cancel")
    assert loop.saved(place="cancelled")["status"] == "cancelled"
    loop.repo.push("origin", "HEAD:main")


def test_a_guarded_path_needs_a_verified_change(loop, remote):
    repo = loop.repo
    repo.configure(gate={"require_change": ["{lib,src}/**"]})
    repo.commit()
    repo.push()
    loop.ids = ["A1"]
    loop.build()
    name = repo.follow(refused(repo)).next.split()[-1]
    with loop.file("brief.md", name).open("a") as brief:
        brief.write("- It holds\n")
    loop.change("confirm")
    loop.submit()
    assert loop.verify()["next"] == f"git comet change archive {name}"
    loop.change("archive")
    repo.push()


@pytest.mark.parametrize("kind", REAL_KINDS)
def test_the_loop_with_a_real_program_as_verifier(loop, kind):
    def model(seen):
        text = seen.text
        request = json.JSONDecoder().raw_decode(text, text.index('{\n "candidate"'))[0]
        shown = request["diff"].split("diff --git ")
        wrong = [part[6:8] for part in shown if "+wrong" in part]
        reply = reply_to(request, wrong)
        for each in reply["results"]:
            each.update(route="build", reason=f"src/{each['id']}.txt is wrong")
        return {"answer": {**reply, "request_checks": [], "risks": ["Scripted"]}}

    with ModelServer(model) as server:
        loop.configure(checks=CHECKS, verifier=agent_section(kind))
        loop.repo.env.update(agent_env(kind, server.url))
        loop.repo.comet("init", "--env", "-", stdin="none\n")
        if kind == "claude-code":
            record = three_rounds(loop)["verification"]
        else:
            loop.submitted()
            record = loop.verify()["verification"]
    assert (record["verifier"], record["assurance"]) == (kind, "independent")
    shown = server.requests[-1].text
    assert shown.index("Thing A2 holds") < shown.index('"checks"') < shown.index("BUILDER-SUMMARY")


def test_a_second_clone_verifies_again_and_spends_no_budget(loop, remote, tmp_path):
    loop.open()
    loop.round(1, A1="wrong")
    before = loop.round()
    loop.repo.push()
    other = Loop(remote.clone(tmp_path / "other", "--branch", "login"), loop.signals)
    other.repo.comet("evidence", "sync")
    assert other.change("next")["action"] == "verify"
    other.change("archive", code=1)
    after = other.verify()
    assert (place(after), counters(after)) == (place(before), counters(before))
    assert (after["change"]["iteration"], after["change"]["attempt"]) == (2, 2)
    other.change("archive")


def test_submit_asks_at_a_terminal(loop):
    loop.open()
    loop.build()
    ours, theirs = pty.openpty()
    os.write(ours, b"Wrote both\ny\ny\n")
    argv = ["git", "comet", "change", "submit"]
    done = subprocess.run(argv, cwd=loop.repo.path, stdin=theirs, capture_output=True, timeout=120)
    os.close(ours)
    os.close(theirs)
    assert b"A2: Thing A2 holds" in done.stderr
    assert loop.saved()["handoff"]["summary"] == "Wrote both"


def test_commands_commit_only_their_own_files(loop):
    repo = loop.repo
    start = repo.head
    repo.write("src/A1.txt", "ok")
    repo.commit()
    repo.write("staged.txt", "mine")
    repo.git("add", "staged.txt")
    repo.write("verifier.py", "edited")
    loop.open(items=1)
    loop.submit()
    loop.verify()
    loop.change("archive", cwd="src")
    assert repo.run("git", "status", "--short").stdout == "A  staged.txt\n M verifier.py\n"
    changed = repo.git("diff", "--name-only", start, "HEAD").split()
    assert [path for path in changed if not path.startswith(".comet-git/archive")] == ["src/A1.txt"]


def test_status_lists_open_changes(loop):
    loop.submitted()
    status = loop.repo.comet("status", "--json").json
    assert [(each["name"], each["phase"]) for each in status["changes"]] == [("login", "verify")]
    assert status["next"] == "git comet verify login"
    assert "change login  build" in loop.repo.comet("status", "--rev", "HEAD~").text
