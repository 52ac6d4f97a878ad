"""What the Verifier is shown of the diff and the checks."""

import json

import pytest

from comet_git.change.verifier_diff import ROOM, diff_of
from comet_git.git.repository import Repository
from tests.support.loops import counters, place, reply_to

pytestmark = pytest.mark.slow

TEST = "def test():\n    prepare()\n    assert total() == 3\n    clean_up()\n"
WEAK = TEST.replace("assert total() == 3", "pass")
REMOVED = "\n-    assert total() == 3\n"


def filler(word, lines=9000):
    return "".join(f"{word} line number {number}\n" for number in range(lines))


def diff_between(repo, before, after):
    commits = []
    for files in (before, after):
        for path, content in files.items():
            file = repo.path / path
            file.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
            else:
                file.write_bytes(content.encode() if isinstance(content, str) else content)
        repo.commit()
        commits.append(repo.head)
    opened = Repository(repo.path, repo.env)
    try:
        return diff_of(opened, *commits)
    finally:
        opened.close()


def test_a_lock_file_comes_last_and_hides_nothing(loop):
    loop.repo.write("tests/t.py", TEST)
    loop.repo.commit()
    loop.open()
    loop.repo.write("package-lock.json", filler("lock"))
    loop.repo.write("tests/t.py", WEAK)
    loop.build()
    loop.submit()
    request = loop.verify("--request")["request"]
    assert request["diff_stat"].splitlines() == [
        "+1 -1 tests/t.py",
        "+1 -0 src/A1.txt (new)",
        "+1 -0 src/A2.txt (new)",
        "+9000 -0 package-lock.json (new, generated, cut)",
    ]
    diff = request["diff"]
    assert diff.index(f"{REMOVED}+    pass\n") < diff.index("+ok") < diff.index("+lock")
    left = 9000 - diff.count("+lock")
    assert diff.endswith(f"\n[cut: {left} lines, +{left} -0]\n")
    assert 0.99 * ROOM < len(diff) <= ROOM

    check = {"id": "r", "run": f"git diff --text {request['base']} HEAD -- tests/t.py"}
    reply = json.dumps({**reply_to(request), "results": [], "request_checks": [check]})
    again = loop.verify("--response", "-", stdin=reply)["request"]
    assert REMOVED in again["requested_checks"][0]["log_end"]


BIG = {"big.py": filler("new")}
HIDING = {
    "its own attributes": ({}, {".gitattributes": "t.py -diff linguist-generated\n", **BIG}),
    "a NUL": ({}, {"t.py": f"# \0\n{WEAK}"}),
    "bytes that are no text": ({}, {"t.py": b"# \0\xff\n" + WEAK.encode()}),
    "UTF-16": ({"t.py": TEST.encode("utf-16")}, {"t.py": WEAK.encode("utf-16")}),
    "a new name": ({}, {"t.py": None, "t.min.js": WEAK, "a.lock": filler("lock"), **BIG}),
    "lines added above": ({}, {"t.py": filler("pad") + WEAK}),
    "lines removed above": ({"t.py": filler("pad") + TEST}, {}),
    "one long line": ({"t.py": f"{'x' * ROOM}\n{TEST}"}, {}),
    "a large edit": ({"big.py": filler("old")}, BIG),
    "many new files": ({}, {f"a/{n}.py": filler(n, 9) for n in range(600)}),
}


@pytest.mark.parametrize("way", HIDING)
def test_a_weakened_test_is_not_hidden_by(empty_repo, way):
    before, after = HIDING[way]
    diff = diff_between(empty_repo, {"t.py": TEST, **before}, {"t.py": WEAK, **after})
    assert REMOVED in diff.text
    assert len(diff.text) < ROOM + 100
    assert ("[cut: " in diff.text) == ("cut)" in diff.stat)
    assert all(path in diff.stat for path in after)
    assert not [line for line in diff.stat.splitlines() if " t." in line and "generated" in line]


def test_a_file_that_counts_as_generated_is_still_sure_of_room(empty_repo):
    before = {".gitattributes": "gen/* linguist-generated\n", "gen/t.py": TEST, "big.py": "old\n"}
    after = {"gen/t.py": WEAK, "a.png": b"\x89PNG\0", "two\nlines": "", **BIG}
    diff = diff_between(empty_repo, before, after)
    assert REMOVED in diff.text
    assert diff.stat.splitlines() == [
        "+9000 -1 big.py (cut)",
        "binary a.png (new)",
        '+0 -0 "two\\nlines" (new)',
        "+1 -1 gen/t.py (generated)",
    ]


def test_the_end_of_each_log_is_shown_and_not_recorded(loop):
    loop.repo.env["TOKEN"] = "Zx81Kq77Pw02"
    checks = [{"id": "a", "run": "echo $((1+2)) skipped $TOKEN"}, {"id": "b", "run": "seq 200000"}]
    loop.configure(checks=checks, env=["TOKEN"])
    loop.submitted()
    loop.verify()
    short, long = (check["log_end"] for check in loop.requests[0]["checks"])
    assert short == "3 skipped [redacted]\n"
    mark, first, *_, last = long.splitlines()
    assert (mark, last) == (f"[cut: {int(first) - 1} earlier lines]", "200000")
    assert "3 skipped" not in str(loop.records)


def asking(*commands):
    wanted = [{"id": f"r{number}", "run": run} for number, run in enumerate(commands)]
    return f"""
known = [run["command"] for run in request["requested_checks"]]
if lacking := [check for check in {wanted} if check["run"] not in known]:
    reply.update(results=[], request_checks=lacking[:1])
"""


def reuse_in(request):
    return {run["command"]: run["reused"] for run in request["requested_checks"]}


def test_a_third_request_pauses_and_the_next_attempt_goes_on_from_the_results(loop):
    loop.open()
    loop.build(A2="blocked")
    loop.submit()
    loop.misbehave("reply = 'Looks good'")
    loop.verify(code=3)
    loop.misbehave(asking("seq 200", "false", "true"))
    paused = loop.verify(code=4)
    assert (paused["error"]["code"], place(paused)) == ("check_rounds", ("verify", "await-user"))
    assert (counters(paused), paused["next"]) == ((0, 0, 1), "git comet change resume login")
    rounds = [(sent["check_rounds_left"], bool(sent["last_error"])) for sent in loop.requests[1:]]
    assert rounds == [(2, True), (1, False), (0, False)]

    loop.change("resume")
    assert loop.verify(code=4)["error"]["code"] == "items_blocked"
    assert reuse_in(loop.requests[-1]) == {"seq 200": True, "false": True, "true": False}
    assert len(loop.requests[-1]["requested_checks"][0]["log_end"].split()) == 200

    loop.misbehave("")
    loop.change("resume")
    loop.verify(code=4)
    assert reuse_in(loop.requests[-1]) == {"seq 200": True, "true": True}
    loop.round()
    assert reuse_in(loop.requests[-1]) == {}


def test_fresh_reuses_no_requested_check(loop):
    loop.submitted()
    loop.misbehave(asking("true") + "else: sys.exit(3)")
    loop.verify(code=3)
    assert reuse_in(loop.verify("--request", "--fresh")["request"]) == {}
