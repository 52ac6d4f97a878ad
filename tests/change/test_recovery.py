from pathlib import Path

import pytest

from tests.support.loops import counters, place
from tests.support.processes import start_comet, wait_for

pytestmark = pytest.mark.slow


def held_verify(loop, *arguments):
    (loop.signals / "hold").touch()
    before = len(loop.requests)
    process = start_comet(loop.repo, "verify", *arguments)
    wait_for(lambda: len(loop.requests) > before, "the Verifier")
    return process


def test_the_attempt_is_saved_first_and_three_interruptions_pause(loop):
    loop.submitted()
    for attempt in (1, 2, 3):
        process = held_verify(loop)
        assert loop.saved()["attempt"] == attempt
        process.kill()
        process.communicate()
    paused = loop.verify(code=4)
    assert (paused["error"]["code"], counters(paused)) == ("interruptions", (0, 0, 0))
    (loop.signals / "hold").unlink()
    loop.change("resume")
    assert place(loop.verify()) == ("archive", "active")


def test_two_calls_at_once_make_one_verification(loop):
    loop.submitted()
    first = held_verify(loop)
    second = start_comet(loop.repo, "verify")
    assert loop.change("next")["change"]["attempt"] == 1
    (loop.signals / "hold").unlink()
    for process in (first, second):
        process.communicate()
        assert process.returncode == 0
    assert (len(loop.records), loop.saved()["attempt"], loop.saved()["phase"]) == (1, 1, "archive")
    assert "interrupted" not in str(loop.saved()["history"])


def test_code_that_changes_during_verification_spends_no_budget(loop):
    loop.open()
    loop.build(A1="wrong")
    loop.submit()
    process = held_verify(loop)
    loop.build()
    (loop.signals / "hold").unlink()
    process.communicate()
    answer = loop.change("next")
    assert (process.returncode, loop.records) == (1, [])
    assert (place(answer), counters(answer)) == (("build", "active"), (0, 0, 0))


def test_editing_the_state_or_the_report_makes_no_pass(loop, remote):
    repo = loop.repo
    loop.open()
    loop.round(1, A1="wrong")
    forged = {**loop.saved(), "phase": "archive", "unresolved": []}
    repo.write(loop.file("comet-state.yaml"), forged)
    repo.write(loop.file("verification.md"), "Result: **passed**")
    repo.commit()
    loop.change("archive", code=1)
    repo.write(loop.file("comet-state.yaml"), {**forged, "status": "done"})
    (repo.path / ".comet-git/archive").mkdir()
    repo.git("mv", ".comet-git/changes/login", ".comet-git/archive/login")
    repo.commit()
    assert "failing" in repo.push("origin", "HEAD:main", code=1).text


def test_an_edited_state_does_not_get_a_failed_candidate_a_second_verifier(loop):
    loop.open()
    loop.round(1, A1="wrong")
    loop.repo.write(loop.file("comet-state.yaml"), {**loop.saved(), "phase": "verify"})
    assert loop.verify(code=1)["error"]["code"] == "candidate_failed"
    loop.build()
    loop.submit()
    assert len(loop.requests) == 1


@pytest.mark.parametrize(
    ("text", "said", "committed"),
    [
        ("phase: [", "not valid YAML", True),
        ("version: 1", "name", False),
        (None, "missing", False),
        (None, "missing", True),
    ],
)
def test_a_broken_state_is_rebuilt_from_history(loop, text, said, committed):
    loop.submitted()
    sound, file = loop.saved(), loop.file("comet-state.yaml")
    file.write_text(text) if text else file.unlink()
    if committed:
        loop.repo.commit()
    broken = loop.repo.comet("verify", code=2)
    assert said in broken.text
    loop.repo.follow(broken)
    assert (loop.saved(), loop.repo.git("status", "--short")) == (sound, "")


def test_a_conflicted_state_is_rebuilt_within_the_merge(loop):
    repo = loop.repo
    loop.submitted()
    repo.git("branch", "theirs")
    loop.verify()
    ours = repo.head
    repo.git("reset", "-q", "--hard", "theirs")
    loop.verify()
    repo.git("merge", ours, code=1)
    broken = repo.comet("change", "next", code=2)
    assert "merge conflicts" in broken.text
    repo.follow(repo.follow(broken), env={"GIT_EDITOR": "true"})
    assert place(loop.change("archive")) == ("archive", "done")


def test_the_state_stays_small_whatever_the_agents_say(loop):
    loop.submitted()
    loop.misbehave("reply['results'][0].update(result='failed', reason='<b>|\\ud800' * 20000)")
    loop.verify(code=1)
    assert loop.file("comet-state.yaml").stat().st_size < 3000
    assert "| `<b>\\|" in loop.file("verification.md").read_text()


def test_without_a_terminal_submit_writes_a_handoff_and_keeps_one_that_was_begun(loop):
    loop.open()
    asked = loop.repo.comet("change", "submit", code=2)
    draft = Path(asked.next.split()[-1])
    draft.write_text(begun := draft.read_text().replace("false", "true", 1))
    incomplete = loop.repo.follow(asked, code=1)
    assert "does not give A2 as done" in incomplete.text
    assert (incomplete.next, loop.saved()["phase"]) == (asked.next, "build")
    loop.repo.comet("change", "submit", code=2)
    assert draft.read_text() == begun


def test_a_step_that_could_not_be_committed_is_not_shown_as_taken(loop):
    loop.open()
    loop.repo.write(".git/MERGE_HEAD", loop.repo.head)
    assert place(loop.change("cancel", code=2)) == ("build", "active")


def test_a_withdrawn_pass_says_why_and_a_reopened_change_is_the_open_one(loop):
    loop.submitted()
    loop.verify()
    loop.build(other="edit")
    assert "why: code changed after it was submitted" in loop.repo.comet("change", "next").text
    loop.submit()
    loop.verify()
    loop.change("archive")
    loop.build(A1="wrong")
    loop.verify("login", code=1)
    assert loop.change("next")["repair"]["unresolved"][0]["id"] == "A1"
    assert "change login" in loop.repo.comet("status").text


def test_a_change_behind_on_its_spec_merges_before_it_is_archived(loop, remote):
    repo = loop.repo
    loop.open()
    repo.write(loop.file("specs/auth.md"), "## Login\n\nNew.\n")
    loop.change("confirm")
    loop.round()
    repo.git("switch", "-q", "main")
    spec = repo.write(".comet-git/specs/auth.md", "## Logout\n\nFirst.\n")
    repo.commit()
    repo.push()
    repo.git("switch", "-q", "login")
    repo.follow(repo.comet("change", "archive", code=1))
    loop.change("archive")
    assert spec.read_text() == "## Logout\n\nFirst.\n\n## Login\n\nNew.\n"
