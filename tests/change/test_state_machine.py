"""The pure table under any order of events. The world here is a model: no Git, no agents."""

import itertools

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from comet_git.change import events as on
from comet_git.change.state import Activity, ChangeState, Execution, dump_state, load_state
from comet_git.change.transitions import (
    ChangeFacts,
    NextAction,
    allows,
    candidate_objection,
    next_action,
    own_pass,
    reconcile,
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

MAX_FAILURES = 5
IDS = ("A1", "A2", "A3")
PASS = tuple(ItemResult(id, Result.PASSED) for id in IDS)
ROUTES = st.sampled_from([None] * 8 + list(Route))
VERDICTS = st.just(PASS) | st.tuples(
    *(st.builds(ItemResult, st.just(id), st.sampled_from(Result), route=ROUTES) for id in IDS)
)
OUTCOMES = VERDICTS | st.sampled_from(
    ["crash", "killed", "unavailable", "lacks a variable", "asks for checks"]
)
# Each failed iteration can follow two failed and two interrupted executions, and a submit.
BOUND = MAX_FAILURES * 6 + 2


class World:
    def __init__(self):
        self.state = ChangeState(name="c", branch="b")
        self.ids = itertools.count(1)
        self.code, self.brief, self.clone, self.records = 0, 0, "here", ()

    def copy(self):
        other = World()
        vars(other).update(vars(self))
        return other

    @property
    def facts(self):
        candidate = f"{self.brief}/{self.code}"
        return ChangeFacts(
            str(self.brief), candidate, self.records, self.clone, False, MAX_FAILURES
        )

    def look(self):
        self.state = reconcile(self.state, self.facts)

    def do(self, event):
        if allowed := allows(self.state, type(event)):
            self.state = step(self.state, event)
        return allowed

    def record(self, items, assurance, execution=None):
        record = Verification(
            id=str(next(self.ids)),
            commit="c",
            created="",
            result=derive_result(items, ()),
            assurance=assurance,
            candidate=self.facts.candidate,
            clone=self.clone,
            execution=execution,
            items=items,
        )
        self.records += (record,)
        return record.id

    def submit(self):
        if not candidate_objection(self.state, self.facts):
            self.do(on.Submitted(self.facts.candidate, None))

    def verify(self, outcome, assurance=Assurance.INDEPENDENT):
        execution = Execution(f"e{next(self.ids)}")
        if not self.do(on.VerifierStarted(execution)):
            return
        if outcome == "crash":
            self.do(on.ExecutionFailed("crash"))
        elif outcome == "unavailable":
            self.do(on.VerifierUnavailable("none"))
        elif outcome == "lacks a variable":
            self.do(on.VariableLacking())
        elif outcome == "asks for checks":
            assert not all(self.do(on.ChecksRequested()) for _ in range(4))
        elif outcome != "killed":
            self.record(outcome, assurance, execution.id)

    def accept(self):
        if allows(self.state, on.Accepted):
            items = own_pass(self.facts, proven=False).items
            self.do(on.Accepted(self.record(items, Assurance.ACCEPTED), "user"))

    def follow(self, outcome):
        """Takes the next action, with a Builder that always makes a new candidate."""
        action = next_action(self.state)
        if action is NextAction.BUILD:
            self.code = f"new{next(self.ids)}"
        {
            NextAction.CONFIRM: lambda: self.do(on.Confirmed(self.facts.contract)),
            NextAction.BUILD: self.submit,
            NextAction.VERIFY: lambda: self.verify(outcome),
            NextAction.ARCHIVE: self.archive,
            NextAction.ACCEPT: self.accept,
            NextAction.RESUME: lambda: self.do(on.Resumed("user", MAX_FAILURES)),
            NextAction.ORDER: lambda: self.do(on.Resumed("user", MAX_FAILURES)),
            NextAction.NONE: lambda: None,
        }[action]()
        self.look()

    def archive(self):
        if self.do(on.Archived()):
            own = [each for each in self.records if each.candidate == self.facts.candidate]
            assert all(each.result is not Result.FAILED for each in own)
            assert any(
                [item.result for item in each.items] == [Result.PASSED] * len(IDS)
                and each.clone == self.clone
                and each.assurance is not Assurance.UNPROVEN
                for each in own
            )


class Loop(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world = World()

    @rule(outcomes=st.lists(OUTCOMES, min_size=1, max_size=4))
    def follow(self, outcomes):
        for outcome in outcomes:
            if next_action(self.world.state) is not NextAction.ARCHIVE:
                self.world.follow(outcome)

    @rule(what=st.sampled_from(["code", "code", "brief", "clone"]), value=st.integers(0, 1))
    def edit(self, what, value):
        setattr(self.world, what, value)
        self.world.look()

    @rule(verb=st.sampled_from(["submit", "accept"]))
    def out_of_turn(self, verb):
        getattr(self.world, verb)()
        self.world.look()

    @rule(outcome=OUTCOMES, assurance=st.sampled_from([Assurance.INDEPENDENT, Assurance.UNPROVEN]))
    def verify(self, outcome, assurance):
        self.world.verify(outcome, assurance)
        self.world.look()

    @rule()
    def ask(self):
        self.world.do(on.Asked("Which?"))

    @rule()
    def answer(self):
        world = self.world
        world.do(on.Resumed("user", MAX_FAILURES))
        if allows(world.state, on.Answered):
            before, world.brief = world.facts.candidate, f"answered{next(world.ids)}"
            world.do(on.Answered("user", world.facts.contract, before, world.facts.candidate))
            assert reconcile(world.state, world.facts) == world.state

    @rule()
    def rival(self):
        self.world.do(on.OrderNeeded("another change"))

    @rule(outcomes=st.lists(OUTCOMES, min_size=1, max_size=5))
    def no_unattended_cycle_is_without_a_bound(self, outcomes):
        world = self.world.copy()
        for outcome in itertools.islice(itertools.cycle(outcomes), BOUND):
            if world.state.waiting or next_action(world.state) not in (
                NextAction.BUILD,
                NextAction.VERIFY,
            ):
                return
            world.follow(outcome)
        raise AssertionError(f"still going after {BOUND} steps: {world.state.history}")

    @invariant()
    def no_archive_without_a_full_pass_on_the_current_candidate(self):
        self.world.copy().archive()

    @invariant()
    def no_dead_end(self):
        world = self.world.copy()
        for _ in range(8):
            world.follow(PASS)
        assert world.state.status is Activity.DONE

    def teardown(self):
        assert load_state(dump_state(self.world.state), "state", "c") == self.world.state


TestLoop = Loop.TestCase
TestLoop.settings = settings(max_examples=150, stateful_step_count=30)
