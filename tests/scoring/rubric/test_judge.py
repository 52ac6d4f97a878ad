import json

import pytest

from comet_git.model.events import Event, EventKind, Turn
from comet_git.model.skill import Treatment
from comet_git.scoring.blinding import Blinder
from tests.support.agents import REAL_KINDS, agent_env, agent_section
from tests.support.checks import conversation, ran, said
from tests.support.model_server import ModelServer, in_each_conversation
from tests.support.repos import GREETING_TASK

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


def test_verdicts_never_decide_a_task_that_has_real_checks(judged):
    assert judged(reply(passed=(False, False)), decides=True).outcome == "passed"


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
        {"skill": "greet"}, {"shell": "echo hello > greeting.txt"}, {"say": "Done."}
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
    for secret in ("house rules", "Greets.", "skills/greet", "CLAUDE.md"):
        assert secret not in json.dumps(last.history)
