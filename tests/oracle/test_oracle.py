"""Every way to ask the gate agrees with a model written from the docs and docstrings alone."""

import os
import time
from collections import Counter

import pytest

from tests.oracle.driver import Disagreement, World
from tests.oracle.histories import EVAL, PUSH, README, STARTS, VERIFY, histories
from tests.oracle.receipts import CI, SERVER
from tests.oracle.values import GUIDE

pytestmark = pytest.mark.slow

LONG_RUN = int(os.environ.get("COMET_TEST_HISTORIES", 0))
SEED = int(os.environ.get("COMET_TEST_SEED", 0))
MOST_SHORTENED = 5


class Player:
    def __init__(self, folder):
        self.folder, self.starts = folder, {}

    def begin(self, start):
        if start not in self.starts:
            world = World(self.folder / start, "trunk" if start == "trunk" else "main")
            world.play(STARTS[start])
            world.log.clear()
            self.starts[start] = world
        return self.starts[start].copy_to(self.folder / "played")

    def play(self, start, steps, turn=None, installed=False, witness=None):
        """Return the world at the end, and the disagreement that ended it early, if any."""
        world = self.begin(start)
        world.turn, world.witness = turn, witness if world.tip.config else None
        try:
            if installed:
                world.install_hooks()
            world.play(steps)
            world.audit()
            world.audit_receipts()
        except AssertionError as error:
            return world, error if isinstance(error, Disagreement) else Disagreement("step", error)
        finally:
            world.discard()
        return world, None

    def shorten(self, start, steps, witness):
        """Drop each step that the disagreement does not need, asking every surface."""
        world, error = self.play(start, steps, witness=witness)
        steps = steps[: len(world.log)]
        for index in reversed(range(len(steps))):
            fewer = steps[:index] + steps[index + 1 :]
            shorter, other = self.play(start, fewer, witness=witness)
            if error and other and other.kind == error.kind:
                steps, world, error = fewer, shorter, other
        return describe(start, steps, world, error)


def describe(start, steps, world, error):
    return "\n".join([repr((start, steps, world.witness)), *world.log, str(error)])


@pytest.fixture
def player(tmp_path):
    return Player(tmp_path)


@pytest.fixture
def counts(capsys):
    """A long run prints its counts at the end, also if it is interrupted."""
    found, began = Counter(), time.monotonic()
    yield found
    if LONG_RUN and found:
        with capsys.disabled():
            print("", *(f"{found[name]:7}  {name}" for name in sorted(found)), sep="\n")
            print(f"Seed {SEED}, {(time.monotonic() - began) / found['histories']:.2f} s a history")


def test_made_histories(player, counts, capsys):
    failures = []
    for number, (start, steps) in enumerate(histories(LONG_RUN or 5, SEED)):
        witness = (None, SERVER, CI)[number % 3]
        world, error = player.play(start, steps, number if LONG_RUN else None, witness=witness)
        counts.update(world.counts + Counter(["histories", f"start: {start}"]))
        if error:
            counts[f"DISAGREEMENT: {error.kind}"] += 1
            shorten = LONG_RUN and len(failures) < MOST_SHORTENED
            failures.append(describe(start, steps, world, error))
            with capsys.disabled():
                print(
                    f"\n---- {player.shorten(start, steps, witness) if shorten else failures[-1]}"
                )
    assert not failures, f"{len(failures)} histories disagree; the first:\n{failures[0]}"
    outcomes = {name.split()[-1] for name in counts if name.startswith("verdict: ")}
    assert {"allowed", "refused"} <= outcomes
    assert counts[f"receipts: {SERVER}, allowed"] and counts[f"receipts: {CI}, allowed"]


BREAK, FORCE = ("edit", 0, "broken"), ("push", None, 0, "force")
EXCLUDE = ("toggle", "exclude", "skills/*")
COLLEAGUE_PUSHES = [("switch_clone",), README, PUSH, ("switch_clone",)]
REAL_PUSHES = {
    "a clone that is behind excludes the Skill that it breaks": (
        [*COLLEAGUE_PUSHES, [BREAK, EXCLUDE], FORCE, ("push", None, 0, "bypass")],
        {"verdict: default branch refused": 2, "audit: accused": 1},
    ),
    "a version that was replaced before the push": (
        [BREAK, ("edit", 0, "working"), EVAL, PUSH, ("push", "release/1", 1), README, ("tag",)],
        {"verdict: branch refused": 1, "verdict: tag allowed": 1, "audit: clean": 1},
    ),
}

WORK, PARTIAL = ("edit", 0, "working"), ("edit", 0, "partial")
HOTFIX = ("push", "release/1")
DROP, UNLUCKY = ("drop_guide",), ("verify", False)
# CI plays too few made histories to meet each rule. Each of these must decide a push both ways.
BOTH_WAYS = {
    "failed versions": ("confidence", [BREAK, EVAL, WORK, EVAL, PUSH, ("eval", 2), PUSH]),
    "trigger set": ("confidence", [("add_triggers", 0), EVAL, PUSH, ("eval", 2), PUSH]),
    "chosen tasks": (
        "confidence",
        [PARTIAL, ("eval", 3), ("remove_task", 0), PUSH, ("eval", 4), PUSH],
    ),
    "approval of a listing": (
        "confidence, approvals",
        [[PARTIAL, ("list_failures", 0)], ("eval", 2), PUSH, ("approve",), PUSH],
    ),
    "approval of a release": (
        "releases",
        [
            ("tag", "candidate"),
            *(
                ("tag", kind, 0, how)
                for kind in ("light", "release")
                for how in ("plain", "approved")
            ),
            ("toggle", "release_tags", "v*"),
            PUSH,
        ],
    ),
    "guide dropped": (
        "guide",
        [("edit", GUIDE, "working"), DROP, PUSH, ("rewind", 1), EVAL, DROP, ("approve",), PUSH],
    ),
    "checks of an older branch": (
        "checks",
        [
            *(("set_check", "lint", False), VERIFY, PUSH, ("rewind", 1)),
            *(("source", "lint", "working"), HOTFIX, VERIFY, HOTFIX),
        ],
    ),
    "checks with a new setup or variable": (
        "checks",
        [
            [("source", "lint", "working"), ("set_for_checks", "further_variable", True)],
            *(PUSH, VERIFY, PUSH),
            [("source", "lint", "working"), ("set_for_checks", "setup", True)],
            *(HOTFIX, PUSH, VERIFY, HOTFIX, PUSH),
        ],
    ),
    "check dropped or edited": (
        "checks",
        [[("source", "lint", "flaky"), ("drop_check", "lint")], UNLUCKY, PUSH, VERIFY, PUSH],
    ),
}


@pytest.mark.parametrize("subject", BOTH_WAYS)
def test_a_rule_refuses_a_push_and_then_allows_one(player, subject):
    start, steps = BOTH_WAYS[subject]
    world, error = player.play(start, steps, turn=0)
    assert not error, describe(start, steps, world, error)
    assert world.counts[f"rule: {subject}: refused"] and world.counts[f"rule: {subject}: allowed"]


@pytest.mark.parametrize(("witness", "finding"), [(SERVER, "unseen"), (CI, "late_evidence")])
def test_receipts_show_a_bypass_whose_evidence_came_later(player, witness, finding):
    working = ("edit", 0, "working")
    steps = [README, PUSH, working, ("push", None, 0, "bypass"), EVAL, working, EVAL, PUSH]
    world, error = player.play("plain", steps, turn=0, witness=witness)
    assert not error, describe("plain", steps, world, error)
    assert (
        world.counts[f"receipts: {witness}, got_past_gate"]
        == world.counts[f"receipts: {finding}"]
        == 1
    )


@pytest.mark.parametrize("name", REAL_PUSHES)
def test_through_git_push_and_pre_commit(player, name):
    steps, expected = REAL_PUSHES[name]
    world, error = player.play("plain", steps, installed=True)
    assert not error, describe("plain", steps, world, error)
    assert expected.items() <= world.counts.items()
    assert world.counts["asked: pre_commit"] >= 2


def test_a_made_history_through_git_push_and_pre_commit(player):
    [(start, steps)] = histories(1, SEED + 1)
    world, error = player.play(start, steps, installed=True)
    assert not error, describe(start, steps, world, error)


def test_a_bypass_on_a_branch_that_was_then_merged(player):
    working = ("edit", 1, "working")
    steps = [working, ("push", "topic", 0, "bypass"), ("reset",), ("pull", "topic"), working]
    world, error = player.play("plain", [*steps, EVAL, PUSH], turn=0)
    assert not error, describe("plain", steps, world, error)
    assert world.counts["audit: accused"] == 1


@pytest.mark.parametrize("witness", [SERVER, CI])
def test_a_push_keeps_its_verdict_when_a_force_push_drops_the_policy_that_allowed_it(
    player, witness
):
    steps = [("switch_clone",), EXCLUDE, PUSH, ("switch_clone",), BREAK, ("exclude", 0), FORCE]
    world, error = player.play("plain", steps, turn=0, witness=witness)
    assert not error, describe("plain", steps, world, error)
    assert world.counts["receipts: forced"] == 1
    assert not world.counts["verdict: default branch refused"]


def test_a_bypass_that_only_excludes_a_skill(player):
    steps = [("exclude", 1), ("push", None, 0, "bypass")]
    world, error = player.play("approvals", steps, turn=0)
    assert not error, describe("approvals", steps, world, error)
    assert world.counts["audit: accused"] == 1
