"""What each event changes in a state, and that it changes no more."""

import pytest
from msgspec.structs import replace

from comet_git.change import events as on
from comet_git.change.brief import Item
from comet_git.change.handoff import handoff_objection
from comet_git.change.state import (
    Activity,
    ChangeState,
    Claim,
    Execution,
    Handoff,
    Pause,
    PauseReason,
    Phase,
)
from comet_git.change.transitions import (
    ChangeFacts,
    candidate_objection,
    conclusion,
    next_action,
    own_pass,
    reconcile,
    repair_brief,
    step,
)
from comet_git.model.change_records import (
    Assurance,
    ItemResult,
    Result,
    Route,
    Verification,
    derive_result,
)

SHAPE, BUILD, VERIFY, ARCHIVE = Phase
LIMIT = 5
RUN, HANDOFF = Execution("run"), Handoff("done", approach="Cache the token")
A1, A2, A3 = (ItemResult(id, Result.FAILED, "no") for id in ("A1", "A2", "A3"))
UNDECIDED = ItemResult("A2", Result.BLOCKED, "no access")
COUNTS = ("no_progress", "failed_iteration", "execution_failure", "interruption")


def counts(*values):
    return {f"{name}_count": value for name, value in zip(COUNTS, values, strict=True)}


def state(phase, **fields):
    """No field has its default, so that a field which an event drops is seen."""
    usual = {"iteration": 4, "attempt": 2, "unresolved": (A1, A2), "last_failure": ("A1", "A2")}
    usual |= {"contract": "brief", "highest_item": 3, "candidate": "now", "verification": "old"}
    usual |= {"handoff": HANDOFF, "history": ("3.1 earlier",), **counts(1, 1, 1, 1)}
    return ChangeState(name="login", branch="topic", phase=phase, **usual | fields)


def running(**fields):
    return state(VERIFY, **{"execution": RUN} | fields)


def paused(code, status=Activity.AWAIT_USER):
    return {"status": status, "pause": Pause(PauseReason(code), "")}


def record(*items, id="new", **fields):
    usual = {"assurance": Assurance.INDEPENDENT, "candidate": "now", "clone": "here"}
    result = derive_result(items, ())
    return Verification(id=id, commit="c", created="", result=result, items=items, **usual | fields)


def verdict(*items, **fields):
    return conclusion(record(*items, **fields), LIMIT)


def concluded(*unresolved):
    reset = {"execution": None, "execution_failure_count": 0, "interruption_count": 0}
    return reset | {"unresolved": unresolved, "verification": "new"}


def failed(*items, stalled=0, failures=2):
    ids = tuple(item.id for item in items)
    return concluded(*items) | {
        "phase": BUILD,
        "last_failure": ids,
        **counts(stalled, failures, 0, 0),
    }


ACTIVE = {"status": Activity.ACTIVE, "pause": None}
BLOCKED = paused("execution_failures", Activity.BLOCKED)
UNDONE = {"verification": None, "execution": None}
PASSED = concluded() | {"last_failure": (), "no_progress_count": 0}
AFRESH = {"phase": BUILD, "iteration": 5, "attempt": 0, "contract": "new", "candidate": None}
AFRESH |= {"unresolved": (), "last_failure": (), "handoff": None, "verification": None}
AFRESH |= counts(0, 0, 0, 0)
SUBMITTED = {"phase": VERIFY, "handoff": None, "verification": None}
ASKED = paused("user_decision")["pause"].reason
RESUME = on.Resumed("Ann", LIMIT)
TO = {route: replace(A1, route=route) for route in Route}

ROWS = {
    "confirmed": (state(SHAPE), on.Confirmed("new", 2), AFRESH),
    "confirmed with more items": (
        state(SHAPE, **paused("reshape")),
        on.Confirmed("new", 7),
        AFRESH | ACTIVE | {"highest_item": 7},
    ),
    "brief edited": (running(), on.BriefEdited(), UNDONE | {"phase": SHAPE}),
    "first candidate": (
        state(BUILD, candidate=None),
        on.Submitted("next", HANDOFF),
        SUBMITTED | {"candidate": "next", "attempt": 0, "handoff": HANDOFF},
    ),
    "another candidate": (
        state(BUILD),
        on.Submitted("next", None),
        SUBMITTED | {"candidate": "next", "attempt": 0, "iteration": 5},
    ),
    "the same candidate": (state(BUILD), on.Submitted("now", None), SUBMITTED),
    "code changed": (running(), on.CodeChanged(), UNDONE | {"phase": BUILD}),
    "an edit ends a wait for acceptance": (
        state(VERIFY, **paused("needs_acceptance")),
        on.CodeChanged(),
        UNDONE | ACTIVE | {"phase": BUILD},
    ),
    "an edit does not end a block": (
        state(VERIFY, **BLOCKED),
        on.CodeChanged(),
        UNDONE | {"phase": BUILD},
    ),
    "nor a pause for interruptions": (
        state(VERIFY, **paused("interruptions")),
        on.CodeChanged(),
        UNDONE | {"phase": BUILD},
    ),
    "started": (
        state(VERIFY, **paused("verifier_unavailable")),
        on.VerifierStarted(RUN),
        ACTIVE | {"attempt": 3, "execution": RUN},
    ),
    "second request for checks": (
        running(execution=replace(RUN, check_rounds=1)),
        on.ChecksRequested(),
        {"execution": replace(RUN, check_rounds=2)},
    ),
    "third request for checks": (
        running(execution=replace(RUN, check_rounds=2)),
        on.ChecksRequested(),
        paused("check_rounds") | {"execution": None},
    ),
    "third failed execution": (
        running(execution_failure_count=2),
        on.ExecutionFailed("crashed"),
        BLOCKED | {"execution": None, "execution_failure_count": 3},
    ),
    "no Verifier": (
        running(),
        on.VerifierUnavailable("none"),
        paused("verifier_unavailable") | {"execution": None},
    ),
    "a variable is lacking": (
        running(),
        on.VariableLacking(),
        paused("variable_needed") | {"execution": None},
    ),
    "first failure": (running(last_failure=()), verdict(A1), failed(A1)),
    "fewer items fail": (running(), verdict(A1), failed(A1)),
    "the same items fail": (running(), verdict(A1, A2), failed(A1, A2, stalled=2)),
    "fewer, but a new one": (running(), verdict(A3), failed(A3, stalled=2)),
    "third without progress": (
        running(no_progress_count=2),
        verdict(A3),
        failed(A3, stalled=3) | paused("no_progress"),
    ),
    "one short of the limit": (
        running(failed_iteration_count=3),
        verdict(A1),
        failed(A1, failures=4),
    ),
    "at the limit": (
        running(failed_iteration_count=4),
        verdict(A1),
        failed(A1, failures=5) | paused("too_many_failures"),
    ),
    **{
        f"routed to {route}": (running(), verdict(TO[route]), failed(TO[route]) | effect)
        for route, effect in {
            Route.BUILD: {},
            Route.SHAPE: paused("reshape") | {"phase": SHAPE},
            Route.NEW_CHANGE: paused("new_change"),
        }.items()
    },
    "routed to user, at no cost": (
        running(),
        verdict(TO[Route.USER]),
        concluded(TO[Route.USER]) | paused("user_decision") | {"phase": BUILD},
    ),
    "blocked": (running(), verdict(UNDECIDED), concluded(UNDECIDED) | paused("items_blocked")),
    "passed": (running(), verdict(), PASSED | {"phase": ARCHIVE}),
    "passed by a reply from a file": (
        running(),
        verdict(assurance=Assurance.UNPROVEN),
        PASSED | paused("needs_acceptance"),
    ),
    "accepted": (
        state(VERIFY, **paused("needs_acceptance")),
        on.Accepted("new", "Ann"),
        ACTIVE | {"phase": ARCHIVE, "verification": "new"},
    ),
    "interrupted": (running(), on.Interrupted(), {"execution": None, "interruption_count": 2}),
    "third interruption": (
        running(interruption_count=2),
        on.Interrupted(),
        paused("interruptions") | {"execution": None, "interruption_count": 3},
    ),
    "pass from elsewhere": (state(ARCHIVE), on.PassNotFromHere(), UNDONE | {"phase": VERIFY}),
    "earlier failure": (
        state(ARCHIVE),
        on.FailureFound(record(A3)),
        {"phase": BUILD, "unresolved": (A3,), "verification": "new"},
    ),
    "a rival": (state(ARCHIVE), on.OrderNeeded("logout"), paused("needs_order")),
    "a conflict in a spec": (
        state(ARCHIVE),
        on.SpecsConflict("auth.md", "tree"),
        paused("spec_conflict") | {"phase": SHAPE, "verification": None, "spec_base": "tree"},
    ),
    "resumed ahead of a rival": (
        state(ARCHIVE, **paused("needs_order")),
        RESUME,
        ACTIVE | {"goes_first": True},
    ),
    "resumed below every limit": (
        state(BUILD, **paused("user_decision"), **counts(2, 4, 2, 2), goes_first=True),
        RESUME,
        ACTIVE | {"unanswered": ASKED},
    ),
    "resumed at every limit": (
        state(BUILD, **paused("user_decision"), **counts(3, 5, 3, 3)),
        RESUME,
        ACTIVE | counts(0, 0, 0, 0) | {"unanswered": ASKED},
    ),
    "resumed after the limit was raised": (
        state(BUILD, **paused("too_many_failures")),
        RESUME,
        ACTIVE | {"failed_iteration_count": 0},
    ),
    "moved": (state(BUILD), on.Moved("other", "Ann"), {"branch": "other"}),
    "archived": (
        state(ARCHIVE, **paused("needs_order")),
        on.Archived(),
        {"status": Activity.DONE, "pause": None},
    ),
    "reopened": (state(ARCHIVE, status=Activity.DONE), on.Reopened(), ACTIVE | {"phase": BUILD}),
    "cancelled": (
        running(**BLOCKED),
        on.Cancelled("Ann"),
        {"status": Activity.CANCELLED, "pause": None, "execution": None},
    ),
}


@pytest.mark.parametrize("row", ROWS)
def test_an_event_changes_just_this_and_adds_a_line_of_history(row):
    before, event, changes = ROWS[row]
    after = step(before, event)
    assert after.history[:-1] == before.history
    assert after.history[-1].startswith(f"{after.iteration}.{after.attempt} ")
    assert not after.pause or after.pause.reason or after.pause == before.pause
    pause = after.pause and replace(after.pause, reason="")
    assert replace(after, history=before.history, pause=pause) == replace(before, **changes)


@pytest.mark.parametrize(
    ("before", "event"),
    [
        (state(VERIFY), on.Archived()),
        (state(ARCHIVE, **BLOCKED), on.Archived()),
        (state(VERIFY), verdict()),
        (state(VERIFY, **paused("items_blocked")), on.Accepted("new", "Ann")),
        (state(VERIFY, **paused("interruptions")), on.VerifierStarted(RUN)),
        (state(BUILD, **paused("no_progress")), on.Submitted("next", None)),
        (state(BUILD, status=Activity.CANCELLED), RESUME),
    ],
)
def test_an_event_out_of_turn_is_an_error(before, event):
    with pytest.raises(ValueError, match="not possible in"):
        step(before, event)


def facts(*records, **fields):
    return replace(ChangeFacts("brief", "now", records, "here", False, LIMIT), **fields)


UNPROVEN = record(assurance=Assurance.UNPROVEN)
UNACCEPTED = state(VERIFY, **paused("needs_acceptance"))


@pytest.mark.parametrize(
    ("before", "found", "action", "last_event"),
    [
        (state(ARCHIVE), facts(record()), "archive", "earlier"),
        (state(ARCHIVE), facts(), "verify", "the pass was not made in this clone"),
        (state(ARCHIVE), facts(record(clone="other")), "verify", "the pass was not"),
        (state(ARCHIVE), facts(record(candidate="old")), "verify", "the pass was not"),
        (state(ARCHIVE), facts(UNPROVEN), "verify", "the pass was not"),
        (state(ARCHIVE), facts(record(), record(A1)), "build", "this candidate failed earlier"),
        (state(ARCHIVE), facts(record(), candidate="next"), "build", "code changed"),
        (state(ARCHIVE), facts(record(), contract=None), "confirm", "brief or specs edited"),
        (state(ARCHIVE, status=Activity.DONE), facts(contract="new"), "none", "earlier"),
        (state(SHAPE), facts(contract="new"), "confirm", "earlier"),
        (state(BUILD), facts(candidate="next"), "build", "earlier"),
        (UNACCEPTED, facts(UNPROVEN), "accept", "earlier"),
        (UNACCEPTED, facts(), "verify", "the pass was not"),
        (running(), facts(execution_alive=True), "verify", "earlier"),
        (running(), facts(record(execution="other")), "verify", "interrupted"),
        (running(), facts(record(execution="run")), "archive", "passed"),
        (running(), facts(record(UNDECIDED, execution="run")), "resume", "blocked: A2"),
        (running(), facts(record(A1, execution="run"), candidate="next"), "build", "failed: A1"),
        (running(), facts(record(A1, execution="run"), max_failures=2), "resume", "failed: A1"),
    ],
)
def test_a_stored_state_follows_the_files_and_the_ledger(before, found, action, last_event):
    after = reconcile(before, found)
    assert next_action(after) == action
    assert after.last_event.startswith(last_event)


def test_the_newest_pass_of_this_clone_is_its_own():
    found = facts(*(record(id=id) for id in "123"), record(id="4", clone="other"))
    assert own_pass(found, proven=True).id == "3"


@pytest.mark.parametrize(
    ("before", "found", "refused"),
    [
        (state(BUILD), facts(), True),
        (state(BUILD), facts(candidate="next"), False),
        (state(BUILD), facts(record(A3, candidate="next"), candidate="next"), True),
        (state(BUILD, verification=None), facts(), False),
        (state(BUILD, unresolved=(UNDECIDED,)), facts(), False),
    ],
)
def test_a_candidate_that_failed_is_refused(before, found, refused):
    code, _ = candidate_objection(before, found) or (None, None)
    assert code == ("candidate_failed" if refused else None)


@pytest.mark.parametrize(
    ("stalled", "done", "approach", "expected"),
    [
        (0, False, "Other", "handoff_incomplete"),
        (1, True, "", None),
        (2, True, "", "same_approach"),
        (2, True, "cache, the TOKEN!", "same_approach"),
        (2, True, "Cache thetoken", None),
        (2, True, "Renew the token", None),
    ],
)
def test_a_handoff_claims_each_item_and_after_a_stall_a_new_approach(
    stalled, done, approach, expected
):
    handoff = Handoff("done", approach, (Claim("A1", done),))
    before = state(BUILD, no_progress_count=stalled)
    code, _ = handoff_objection(before, [Item("A1", "Logs in")], handoff) or (None, None)
    assert code == expected


@pytest.mark.parametrize(("failures", "left"), [(1, 4), (5, 0), (6, 0)])
def test_a_builder_is_told_what_is_left(failures, left):
    brief = repair_brief(state(BUILD, failed_iteration_count=failures), LIMIT)
    assert [each["id"] for each in brief.pop("unresolved")] == ["A1", "A2"]
    told = {"failures_left": left, "new_approach": False, "last_approach": "Cache the token"}
    assert brief == told | {"last_event": "3.1 earlier"}
