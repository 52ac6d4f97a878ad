"""Each row of the loop's table, through the commands."""

import json

import pytest

from tests.support.loops import counters, place, reply_to

pytestmark = pytest.mark.slow


def test_editing_the_brief_returns_to_shape_and_confirming_starts_afresh(loop):
    loop.open()
    loop.round(1, A1="wrong")
    brief = loop.file("brief.md")
    brief.write_text(brief.read_text().replace("- A2: Thing A2 holds", "- Another thing"))
    assert loop.change("next")["action"] == "confirm"
    loop.submit(code=1)
    confirmed = loop.change("confirm")
    assert (confirmed["change"]["iteration"], counters(confirmed)) == (2, (0, 0, 0))
    assert [item["id"] for item in confirmed["acceptance"]] == ["A1", "A3"]
    assert "- A3: Another thing" in loop.repo.git("show", "HEAD:.comet-git/changes/login/brief.md")


def test_a_failed_candidate_is_refused_whatever_its_commit(loop):
    loop.open()
    loop.round(1, A1="wrong")
    loop.build()
    loop.build(A1="wrong")
    assert loop.submit(code=1)["error"]["code"] == "candidate_failed"
    assert loop.verify(code=1)["error"]["code"] == "candidate_failed"
    assert len(loop.requests) == 1


def test_an_edit_after_a_pass_returns_to_build_at_no_cost(loop):
    loop.submitted()
    loop.verify()
    loop.build(other="edit")
    answer = loop.change("archive", code=1)
    assert (place(answer), counters(answer)) == (("build", "active"), (0, 0, 0))
    assert loop.submit()["change"]["iteration"] == 2


def test_requested_checks_are_evidence_only_and_run_once_on_a_copy(loop):
    loop.configure(checks=[{"id": "own", "run": "true"}], env=["SIGNALS"])
    loop.submitted()
    asked = ["true", "rm -r src; echo x$SIGNALS; exit 1", "cat src/A1.txt", "cat src/A1.txt"]
    wanted = [{"id": f"r{number}", "run": run} for number, run in enumerate(asked)]
    loop.misbehave(
        f"if not request['requested_checks']: reply.update(results=[], request_checks={wanted})"
    )
    answer = loop.verify()
    assert (place(answer), answer["change"]["attempt"]) == (("archive", "active"), 1)
    ran = [(each["id"], each["detail"]) for each in loop.requests[-1]["requested_checks"]]
    assert ran == [("r1", "exit 1\nx"), ("r2", "ok")]


@pytest.mark.parametrize(
    ("mode", "said"),
    [
        ("sys.exit(3)", "crashed"),
        ("time.sleep(600)", "timed out"),
        ("reply = 'Looks good'", "not a JSON object"),
        (
            "reply['results'][1]['id'] = 'A9'; reply['results'] *= 2",
            "lacks A2 and repeats A1 and has the unknown A9",
        ),
        ("del reply['execution']", "execution"),
        (
            "open('new.txt', 'w'); open('src/A1.txt', 'w'); os.remove('src/A2.txt')",
            "changed new.txt, src/A1.txt, src/A2.txt",
        ),
    ],
)
def test_a_useless_execution_is_counted_and_records_nothing(loop, mode, said):
    loop.configure(verifier_timeout=1 if "sleep" in mode else 600)
    loop.submitted()
    loop.misbehave(mode)
    answer = loop.verify(code=3)
    assert said in answer["error"]["message"]
    assert (place(answer), counters(answer)) == (("verify", "active"), (0, 0, 1))
    assert loop.records == []
    assert loop.repo.git("status", "--short") == ""


def test_the_third_failed_execution_blocks_until_the_user_resumes(loop):
    loop.configure(checks=[{"id": "tests", "run": "no-such-program"}])
    loop.submitted()
    assert "could not start" in loop.verify(code=3)["error"]["message"]
    loop.verify(code=3)
    assert place(loop.verify(code=4)) == ("verify", "blocked")
    assert loop.verify(code=4)["change"]["attempt"] == 3
    assert counters(loop.change("resume")) == (0, 0, 0)
    assert "resumed by" in loop.saved()["history"][-1]


def test_a_reply_for_another_execution_is_refused(loop):
    loop.submitted()
    loop.misbehave("reply['execution'] = 'other'")
    answer = loop.verify(code=1)
    assert (answer["error"]["code"], counters(answer), loop.records) == (
        "late_reply",
        (0, 0, 0),
        [],
    )


def test_a_failed_check_fails_the_round_and_the_limit_pauses(loop):
    loop.configure(checks=[{"id": "tests", "run": "test -f never"}], max_verify_failures=2)
    loop.open()
    assert loop.round(1, A1="wrong")["change"]["unresolved"] == ["A1", "check:tests"]
    paused = loop.round(4)
    assert (paused["error"]["code"], counters(paused)) == ("too_many_failures", (2, 0, 0))
    assert place(loop.change("resume")) == ("build", "active")
    assert loop.saved()["failed_iteration_count"] == 0


def test_no_progress_asks_for_a_new_approach_and_then_pauses(loop):
    loop.open()
    assert [counters(loop.round(1, A1=text))[1] for text in "abc"] == [0, 1, 2]
    loop.build(A1="d")
    assert loop.submit("edit the files!", code=1)["error"]["code"] == "same_approach"
    loop.submit("Rewrite it")
    assert loop.verify(code=4)["error"]["code"] == "no_progress"
    assert counters(loop.change("resume")) == (4, 0, 0)


@pytest.mark.parametrize(
    ("text", "code", "phase", "verb", "failures"),
    [
        ("blocked", "items_blocked", "verify", "resume", 0),
        ("shape", "reshape", "shape", "confirm", 1),
        ("new-change", "new_change", "build", "resume", 1),
        ("user", "user_decision", "build", "resume", 0),
    ],
)
def test_blocked_and_routed_items_wait_for_the_user(loop, text, code, phase, verb, failures):
    loop.open()
    answer = loop.round(4, A2=text)
    assert (answer["error"]["code"], place(answer)) == (code, (phase, "await-user"))
    assert f"A2 (src/A2.txt is {text})" in answer["error"]["message"]
    command = f"git comet change {verb} login" + " --answer -" * (text in ("blocked", "user"))
    assert (counters(answer)[0], answer["next"]) == (failures, command)
    assert loop.change(verb)["change"]["status"] == "active"


@pytest.mark.parametrize("verifier", [["no-such-program"], ["sh", "-c", "exit 75"]])
def test_an_unavailable_verifier_pauses_and_a_person_can_stand_in(loop, verifier):
    repo = loop.repo
    loop.configure(verifier={"kind": "command", "command": verifier})
    loop.submitted()
    paused = repo.comet("verify", code=4)
    asked = repo.follow(paused)
    assert repo.follow(paused).stdout == asked.stdout
    repo.write(asked.next.split()[-1], json.dumps(reply_to(asked.json)))
    unproven = repo.follow(asked, code=4)
    assert "unproven" in loop.file("verification.md").read_text()
    loop.change("archive", code=4)
    repo.follow(repo.follow(unproven))
    assert [record["assurance"] for record in loop.records] == ["unproven", "accepted"]
    assert "the user accepted it" in loop.file("verification.md", place="archive").read_text()
    assert repo.comet("gate").code == 0


def test_a_late_or_mistyped_reply_changes_nothing(loop):
    loop.submitted()
    reply = reply_to(loop.verify("--request")["request"])

    def respond(document, code):
        head = loop.repo.head
        answer = loop.verify("--response", "-", stdin=json.dumps(document), code=code)
        assert loop.repo.head == head
        return answer["error"]["code"]

    assert respond({**reply, "attempt": 7}, 1) == "late_reply"
    assert respond({**reply, "results": "fine"}, 2) == "invalid_file"
    assert respond({key: reply[key] for key in reply if key != "results"}, 2) == "invalid_file"
    loop.build(other="edit")
    assert respond(reply, 1) == "late_reply"
    assert loop.records == []


def test_another_verifier_can_request_checks(loop):
    loop.submitted()
    request = loop.verify("--request")["request"]
    asking = {**reply_to(request), "results": [], "request_checks": [{"id": "r", "run": "ls src"}]}
    again = loop.verify("--response", "-", stdin=json.dumps(asking))["request"]
    assert again["requested_checks"][0]["detail"].split() == ["A1.txt", "A2.txt"]
    failed = loop.verify("--response", "-", stdin=json.dumps(reply_to(again, ["A1"])), code=1)
    assert (failed["change"]["unresolved"], failed["change"]["attempt"]) == (["A1"], 1)


def test_the_wrong_branch_or_work_tree_pauses_with_the_way_there(loop, tmp_path):
    repo = loop.repo
    loop.submitted()
    repo.git("switch", "-q", "main")
    elsewhere = repo.comet("change", "next", code=4)
    assert elsewhere.next == "git switch login"
    repo.git("switch", "-q", "-c", "copy", "login")
    repo.git("worktree", "add", "-q", tmp_path / "a tree", "login")
    head = repo.head
    paused = loop.verify(code=4)
    assert (place(paused), repo.head) == (("verify", "await-user"), head)
    assert paused["next"] == f"cd '{tmp_path}/a tree'"
    assert loop.change("resume", "--here")["change"]["branch"] == "copy"
    loop.verify()


def test_specs_are_merged_and_parallel_changes_pause_for_an_order(loop):
    repo = loop.repo
    repo.write(".comet-git/specs/auth.md", "# Auth\n\n## Login\n\nOld.\n\n## Tokens\n\nKept.\n")
    repo.commit()
    for name in ("logout", "login"):
        repo.git("switch", "-q", "main")
        loop.open(name)
        repo.write(f".comet-git/changes/{name}/specs/auth.md", f"## {name.title()}\n\nNew.\n")
        loop.change("confirm")
        loop.round()
    paused = loop.change("archive", code=4)
    assert "on the branch logout, also changes the spec of auth" in paused["error"]["message"]
    loop.change("resume")
    loop.change("archive")
    merged = "# Auth\n\n## Login\n\nNew.\n\n## Tokens\n\nKept.\n"
    assert (repo.path / ".comet-git/specs/auth.md").read_text() == merged
    repo.git("switch", "-q", "logout")
    repo.git("merge", "-q", "login")
    loop.change("archive")
    assert (repo.path / ".comet-git/specs/auth.md").read_text() == f"{merged}\n## Logout\n\nNew.\n"


def test_the_verifier_sees_the_candidate_and_nothing_of_the_builder(loop):
    loop.submitted()
    loop.repo.write("uncommitted.txt", "x")
    loop.verify()
    (request,) = loop.requests
    assert not [path for path in request.pop("files") if "changes" in path or "uncommitted" in path]
    assert list(request)[-1] == "handoff"
    assert request["changed_paths"] == ["src/A1.txt", "src/A2.txt"]
