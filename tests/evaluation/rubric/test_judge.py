import json
import re

import pytest

from comet_git.evaluation.judge_request import Blinder
from comet_git.model.events import Event, EventKind, Turn
from comet_git.model.skill import Treatment
from tests.support.agents import REAL_KINDS, agent_env, agent_section
from tests.support.checks import conversation, ran, said
from tests.support.model_server import ModelServer, in_each_conversation
from tests.support.repos import GREETING_TASK

pytestmark = pytest.mark.slow

DIMENSIONS = ["task_completion", "output_quality", "instruction_adherence"]
PROSE = [{"judge": "The greeting is friendly."}, {"judge": "It is signed."}]
PROSE_TASK = {"prompt": "Write a greeting.", "checks": PROSE}
MIXED_TASK = {**GREETING_TASK, "checks": GREETING_TASK["checks"] + PROSE}


def reply(score=0.5, reason="greeting.txt is terse.", passed=(True, False)):
    verdicts = enumerate(passed, 1)
    return {
        "scores": [{"dimension": name, "score": score, "reason": reason} for name in DIMENSIONS],
        "verdicts": [{"id": f"P{n}", "passed": p, "evidence": "greeting.txt"} for n, p in verdicts],
    }


@pytest.fixture
def judged(repo, trial_of, tmp_path):
    """Runs a trial with a `command` judge, which saves what it was shown in `tmp_path`."""

    def run(answer, task=MIXED_TASK, then="", decides=False, treatment="skill"):
        text = answer if isinstance(answer, str) else json.dumps(answer)
        saving = f"cat > {tmp_path}/request; find . -type f > {tmp_path}/files"
        repo.write("judge.sh", f"{saving}\ncat <<'END'\n{text}\nEND\n{then}\n")
        judge = {"kind": "command", "command": ["sh", "judge.sh"]}
        repo.configure(judge=judge, gate={"judged_tasks": decides})
        repo.skill(task=task)
        return trial_of(repo, treatment=treatment)

    return run


def verdicts(trial):
    return [(c.name, c.outcome, c.advisory) for c in trial.checks if c.kind == "judge"]


def test_scores_and_verdicts_are_kept_and_fail_nothing(judged, tmp_path):
    trial = judged(reply(score=0))
    assert trial.outcome == "passed"
    assert [(s.dimension, s.score) for s in trial.judge_scores] == [(d, 0) for d in DIMENSIONS]
    assert verdicts(trial) == [
        ("The greeting is friendly.", "passed", True),
        ("It is signed.", "failed", True),
    ]
    request = json.loads((tmp_path / "request").read_text())
    assert request["files"] == [{"path": "greeting.txt", "status": "created", "text": "hello\n"}]
    assert list(request["dimensions"][0]["anchors"]) == ["1.0", "0.5", "0.0"]


def test_a_long_reason_is_cut_to_25_words_on_one_line(judged):
    trial = judged(reply(reason="word\n" * 40))
    assert trial.judge_scores[0].reason == " ".join(["word"] * 25) + "..."


@pytest.mark.parametrize(
    "answer",
    [
        "Looks good to me.",
        reply(score=7),
        reply(score=True),
        reply(score="high"),
        reply(reason=" "),
        {**reply(), "scores": reply()["scores"][:2]},
        {**reply(), "scores": reply()["scores"] * 2},
        {**reply(), "scores": [1, 1, 1]},
    ],
)
def test_a_malformed_reply_is_a_judge_error_and_not_a_zero(judged, answer):
    trial = judged(answer)
    assert (trial.outcome, trial.judge_scores) == ("passed", ())
    assert trial.judge_error.startswith("the judge")


@pytest.mark.parametrize(
    ("answer", "then", "outcome"),
    [
        (reply(passed=(True, True)), "", "passed"),
        (reply(passed=(True, True), score=7), "", "passed"),
        (reply(passed=(True, False)), "", "failed"),
        (reply(passed=(True,)), "", "error"),
        (reply(passed=(True, "false")), "", "error"),
        (reply(passed=(True, True)), "exit 1", "error"),
    ],
)
def test_where_the_policy_says_so_verdicts_decide_a_prose_task(judged, answer, then, outcome):
    assert judged(answer, PROSE_TASK, then, decides=True).outcome == outcome


MARKED = [{**check, "advisory": False} for check in PROSE]
MARKED_TASK = {**GREETING_TASK, "checks": GREETING_TASK["checks"] + MARKED}


@pytest.mark.parametrize(
    ("task", "passed", "code"),
    [
        (MIXED_TASK, (False, False), 0),
        (MARKED_TASK, (False, False), 1),
        (MARKED_TASK, (True, False), 0),
        (MARKED_TASK, (True,), 3),
        (MARKED_TASK, (True, None), 3),
        ({**PROSE_TASK, "checks": MARKED, "trigger": True}, (False, False), 1),
        ({**PROSE_TASK, "checks": MARKED, "trigger": True}, (True, True), 0),
    ],
)
def test_marked_prose_decides_beside_programs_and_no_share_forgives_silence(
    repo, task, passed, code
):
    repo.write("judge.sh", f"cat >/dev/null; echo '{json.dumps(reply(passed=passed))}'")
    repo.configure(
        judge={"kind": "command", "command": ["sh", "judge.sh"]},
        gate={"judged_tasks": True, "judged_share": 0.5, "min_trials": 1},
    )
    repo.skill(task=task)
    repo.commit()
    repo.comet("eval", "--trials", "1", code=code)


def test_a_hand_over_is_judged_on_what_was_said(repo, judged, tmp_path):
    repo.write("agent.sh", "echo No greet skill here. Use the part skill.")
    task = {**PROSE_TASK, "checks": MARKED, "invoke": "never"}
    assert judged(reply(passed=(True, True)), task, decides=True).outcome == "passed"
    shown = json.loads((tmp_path / "request").read_text())["conversation"]
    assert shown == [{"agent": "No greet skill here. Use the part skill."}]
    assert judged(reply(passed=(True, False)), task, decides=True).outcome == "failed"


def test_the_judge_gets_all_of_a_long_answer_and_no_file_of_the_checks(repo, judged, tmp_path):
    repo.write("agent.sh", "echo mine > whole-conversation.txt; seq 30000")
    repo.write("skills/greet/evals/hello/tests/.workspace/hidden", "")
    task = {**PROSE_TASK, "checks": [{"run": "test -e hidden && touch written"}, *PROSE]}
    judged(reply(), task, f"cp _whole-conversation.txt {tmp_path}/whole")
    request = json.loads((tmp_path / "request").read_text())
    assert request["whole_conversation"] == "_whole-conversation.txt"
    assert [file["path"] for file in request["files"]] == ["whole-conversation.txt"]
    assert "\n15000\n" not in request["conversation"][0]["agent"]
    assert (tmp_path / "whole").read_text().split()[3:] == [str(n) for n in range(1, 30001)]


def test_equal_work_looks_the_same_under_both_treatments(repo, judged, tmp_path):
    repo.write(
        "agent.sh",
        r"""
        echo hello > greeting.txt; mkfifo pipe; ln -s /etc/passwd link
        if [ -d "$COMET_SKILLS_DIR/greet" ]; then
          echo '{"type": "skill", "name": "greet"}'
          echo "{\"type\": \"command\", \"command\": \"cat $COMET_SKILLS_DIR/greet/SKILL.md\"}"
          printf 'I am using the greet skill. '
        fi
        echo Done.
        """,
    )
    shown = []
    for treatment in ("skill", "control"):
        judged(reply(), treatment=treatment)
        shown.append([(tmp_path / name).read_text() for name in ("request", "files")])
    assert shown[0] == shown[1]
    assert shown[0][1] == "./greeting.txt\n"


def test_what_betrays_a_skill_is_taken_out_of_the_conversation():
    treatment = Treatment("skill", installed=("release-notes",), contract="Always use it.")
    read = Event(EventKind.TOOL, "Read", "Read", '{"file_path":".claude/skills/release-notes/a"}')
    first = [
        Event(EventKind.SKILL, "release-notes"),
        read,
        said("Following the Release Notes skill. The release notes are next."),
        ran("python3 /w/.claude/skills/release-notes/scripts/log.py", result="3 fixes"),
        ran("ls -a", result=".claude\nNOTES.md"),
    ]
    shown = Blinder(treatment).conversation(conversation(first, Turn("Always use it.\n\nGo on.")))
    assert list(shown) == [
        {"agent": "The release notes are next."},
        {"command": "python3 scripts/log.py", "ok": True, "result": "3 fixes"},
        {"command": "ls -a", "ok": True, "result": "NOTES.md"},
        {"user": "Go on."},
    ]


def tool(name, given, result):
    return Event(EventKind.TOOL, name, name, given, result)


@pytest.mark.parametrize(
    ("event", "shown"),
    [
        (said("Use the copy-editing skill for that."), "Use the copy-editing skill for that."),
        (said("Use the emails skill for copy."), "Use the emails skill for [omitted]."),
        (said("Not the copy skill's job; try /emails."), "Not the [omitted]'s job; try /emails."),
        (said("With the `copy` skill, I got 42."), "With the [omitted], I got 42."),
        (Event(EventKind.SKILL, "copy-editing"), "copy-editing"),
        (tool("Read", '{"file_path": "notes.md"}', ""), '{"file_path": "notes.md"}'),
        (tool("Glob", "{}", ".claude/skills/copy/SKILL.md\n.claude/a.md"), ".claude/a.md"),
        (Event(EventKind.WRITE, "a", "Write", "See skills/copy/a.md"), "See a.md"),
        (ran("cat .agents/skills/copy/SKILL.md; rm -r data"), "cat SKILL.md; rm -r data"),
        (ran("sh .agents/skills/copy/run.sh notes.md", result="Ran."), "Ran."),
    ],
)
def test_blinding_keeps_the_evidence(event, shown):
    blinder = Blinder(Treatment("skill", installed=("copy", "copy-editing")))
    [entry] = blinder.conversation(conversation([event]))
    assert shown in entry.values()


@pytest.mark.parametrize("kind", REAL_KINDS)
def test_a_real_program_judges(repo, trial_of, monkeypatch, kind):
    with ModelServer([{"answer": reply()}, {"say": "Done."}]) as model:
        for name, value in agent_env(kind, model.url).items():
            monkeypatch.setenv(name, value)
        repo.configure(judge=agent_section(kind))
        repo.skill(task=MIXED_TASK)
        trial = trial_of(repo)
    assert trial.judge_error is None
    assert [score.score for score in trial.judge_scores] == [0.5] * 3
    assert [outcome for _, outcome, _ in verdicts(trial)] == ["passed", "failed"]


@pytest.mark.needs("claude")
def test_claude_code_judges_claude_code_blind_and_read_only(repo, trial_of, monkeypatch):
    subject = in_each_conversation(
        {"skill": "greet"},
        {"shell": "echo hello > greeting.txt"},
        {"tool": "Read", "input": {"file_path": "./greeting.txt"}},
        {"say": "Done."},
    )
    judge = in_each_conversation(
        {"tool": "Glob", "input": {"pattern": "**/*"}}, {"answer": reply()}, {"say": "Done."}
    )

    def is_judging(request):
        return "You are judging" in request.text

    with ModelServer(lambda request: (judge if is_judging(request) else subject)(request)) as model:
        for name, value in agent_env("claude-code", model.url).items():
            monkeypatch.setenv(name, value)
        repo.configure(
            agent=agent_section("claude-code"),
            judge={**agent_section("claude-code"), "model": "haiku"},
            skills={"overrides": {"skills/greet": {"contract": "Obey the house rules."}}},
        )
        repo.skill(task=MIXED_TASK)
        trial = trial_of(repo)
    assert (trial.outcome, trial.judge_error) == ("passed", None)
    assert "haiku" in trial.judge_model
    assert model.saw("house rules")
    last = [request for request in model.requests if is_judging(request)][-1]
    assert set(last.tools) == {"Read", "Grep", "Glob", "StructuredOutput"}
    assert "greeting.txt" in last.latest
    assert re.search(
        r'"tool": "Read",[^}]*file_path[^}]*greeting.txt.*\s*"result": ".*hello', last.text
    )
    for secret in ("house rules", "Greets.", "skills/greet", "CLAUDE.md"):
        assert secret not in json.dumps(last.history)
