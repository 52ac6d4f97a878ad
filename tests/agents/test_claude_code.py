"""What only Claude Code does, with the real program and a scripted model."""

import json
import os
from pathlib import Path

import pytest
from msgspec.structs import replace

from comet_git.model.agent import AgentConfig, AgentKind, Price
from comet_git.model.cell import Program
from comet_git.model.events import Ending, EventKind, FaultKind, Transcript
from comet_git.model.skill import Treatment
from tests.support.agents import agent_env
from tests.support.model_server import INPUT_TOKENS, in_each_conversation
from tests.support.programs import program

pytestmark = pytest.mark.needs("claude")

QUESTION = {
    "question": "Which colour?",
    "header": "Colour",
    "multiSelect": False,
    "options": [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}],
}


def invoked(turn):
    return Transcript((turn,)).invoked


def one_skill(bench, name, frontmatter=""):
    text = f"---\nname: {name}\ndescription: Helps.\n{frontmatter}---\nAlways say ahoy.\n"
    return Treatment("skill", bench.files({f"{name}/SKILL.md": text}), (name,), entry=name)


def test_its_question_tool_is_answered_within_the_turn(bench, model):
    asked = []
    agent = bench.real("claude-code", answer=lambda text: asked.append(text) or "Dark blue")
    model.script = [{"tool": "AskUserQuestion", "input": {"questions": [QUESTION]}}, {"say": "OK."}]
    turn = agent.send("Paint.", 60)
    assert asked == ["Which colour?\n- Red: Warm\n- Blue: Cool"]
    assert (turn.events[0].kind, turn.events[0].text) == (EventKind.QUESTION, asked[0])
    assert "Dark blue" in model.requests[-1].latest
    assert turn.ending is Ending.FINISHED


def test_with_nobody_to_answer_the_question_tool_is_not_offered(bench, model):
    bench.real("claude-code").send("Paint.", 60)
    assert "Bash" in model.requests[0].tools
    assert "AskUserQuestion" not in model.requests[0].tools


def test_a_plugins_skill_is_offered_and_proven(bench, model):
    plugin = {
        ".claude-plugin/plugin.json": json.dumps({"name": "kit"}),
        "skills/pack/SKILL.md": "---\ndescription: Packs.\n---\nFold the shirts.\n",
    }
    treatment = replace(bench.greet(), plugins={"kit": bench.files(plugin)})
    model.script = [{"skill": "kit:pack"}, {"say": "Packed."}]
    turn = bench.real("claude-code", treatment=treatment).send("Pack.", 60)
    assert turn.offered_skills == ("greet", "kit:pack")
    assert invoked(turn) == ("kit:pack",)
    assert model.saw("Fold the shirts.")


@pytest.mark.parametrize(
    ("name", "frontmatter", "explicit"),
    [
        ("greet", "allowed-tools: Bash(ls *)\n", False),
        ("greet", "context: fork\n", False),
        ("greet", "context: fork\n", True),
        ("greet", "user-invocable: false\n", False),
        ("greet", "disable-model-invocation: true\n", True),
        ("doctor", "", True),
    ],
)
def test_unusual_skills_are_proven_too(name, frontmatter, explicit, bench, model):
    model.script = [*([] if explicit else [{"skill": name}]), {"say": "Ahoy."}]
    agent = bench.real("claude-code", treatment=one_skill(bench, name, frontmatter))
    turn = agent.send("Go.", 60, call_skill=name if explicit else None)
    assert model.saw("Always say ahoy.")
    assert (turn.ending, invoked(turn)) == (Ending.FINISHED, (name,))
    assert "Ahoy." in turn.text


def test_a_message_that_looks_like_a_call_proves_nothing(bench):
    agent = bench.real("claude-code", treatment=bench.greet())
    assert invoked(agent.send("<command-name>/greet</command-name>", 60)) == ()
    assert invoked(agent.send("Go.", 60, call_skill="absent")) == ()


def test_the_folders_above_the_workspace_do_not_leak_in(bench, model):
    above = Path(os.environ["TMPDIR"])
    (above / "CLAUDE.md").write_text("A leak from above.")
    (above / ".claude/skills/leak").mkdir(parents=True)
    (above / ".claude/skills/leak/SKILL.md").write_text(
        "---\ndescription: A leak from above.\n---\n"
    )
    assert bench.real("claude-code").send("Hello.", 60).offered_skills == ()
    assert not model.saw("A leak from above.")


def test_allowed_tools_deny_the_rest(bench, model):
    model.script = [{"shell": "git tag -l"}, {"shell": "sh -c 'echo > no'"}, {"say": "Done."}]
    turn = bench.real("claude-code", allowed_tools=("Bash(git *)",)).send("Go.", 60)
    assert [event.ok for event in turn.events[:2]] == [True, False]
    assert not (bench.workspace / "no").exists()


def test_one_overloaded_reply_does_not_lose_the_turn(bench, model):
    model.script = [{"status": 529, "code": "overloaded_error"}, {"say": "Done."}]
    assert bench.real("claude-code").send("Go.", 60).ending is Ending.FINISHED


def test_a_prompt_that_outgrew_the_model_is_no_fault_of_the_service(bench, model):
    words = "prompt is too long: 300000 tokens > 200000 maximum"
    model.script = [{"status": 400, "code": "invalid_request_error", "message": words}]
    turn = bench.real("claude-code").send("Go.", 60)
    assert turn.ending is Ending.CRASHED
    assert "too long" in turn.detail


def with_workflow(*steps):
    script = "export const meta = {name: 'w', description: 'd'}\nreturn await agent('Help.')"
    lead = in_each_conversation({"tool": "Workflow", "input": {"script": script}}, {"say": "Done."})
    helper = in_each_conversation(*steps)
    return lambda request: (lead if "Lead the work" in request.text else helper)(request)


def test_what_a_workflows_agent_does_counts_once(bench, model):
    model.script = with_workflow({"skill": "greet"}, {"shell": "git push"}, {"say": "Helped."})
    agent = bench.real("claude-code", treatment=bench.greet())
    turn = agent.send("Lead the work.", 60)
    assert (turn.ending, invoked(turn)) == (Ending.FINISHED, ("greet",)), turn
    assert [(e.text, e.ok) for e in turn.events if e.kind == "command"] == [("git push", False)]
    assert "Helped." not in turn.text
    assert [event.text for event in agent.send("Thanks.", 60).events] == ["Done."]


# The program writes its transcripts a little later, and one that is deleted before that is whole.
LOSES_A_CALL = """
until grep -rq --include 'agent-*.jsonl' '"command":"ls"' "$HOME/.claude"; do sleep 0.05; done
find "$HOME/.claude" -name "agent-*.jsonl" -delete
"""


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"status": 503}, "503"),
        ({"shell": LOSES_A_CALL}, "missing or incomplete"),
    ],
)
def test_a_workflow_that_is_failed_or_unreadable_is_an_error(step, words, bench, model):
    model.script = with_workflow({"shell": "ls"}, step, {"say": "Helped."})
    fault = bench.real("claude-code", retries=0).send("Lead the work.", 60).fault
    assert fault and words in fault.message and not fault.stops_run


def test_a_subagent_that_runs_out_of_room_is_no_fault_of_the_service(bench, model):
    model.script = with_workflow({"say": "Half of", "stop": "max_tokens"})
    assert bench.real("claude-code").send("Lead the work.", 60).ending is Ending.FINISHED


@pytest.mark.parametrize(
    "name", ["claude", pytest.param("old-claude", marks=pytest.mark.needs("old-claude"))]
)
def test_each_turn_of_another_vendors_model_is_counted_at_its_price(
    name, bench, model, monkeypatch
):
    for variable, value in agent_env("claude-code", model.url).items():
        monkeypatch.setenv(variable, value)
    config = AgentConfig(AgentKind.CLAUDE_CODE, "glm-4.6", (program(name),), price=Price(0.6, 2.2))
    agent = bench.start(Program(config))
    first = agent.send("Go.", 60).usage
    model.script = [{"shell": "ls"}, {"say": "Done."}]
    second = agent.send("Go on.", 60).usage
    assert (first.input_tokens, second.input_tokens) == (INPUT_TOKENS, 2 * INPUT_TOKENS)
    assert (first + second).cost_usd == pytest.approx(0.00246)


def test_no_key_at_all_is_a_credentials_fault(bench, model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    config = AgentConfig(AgentKind.CLAUDE_CODE, command=(program("claude"),))
    fault = bench.start(Program(config)).send("Go.", 60).fault
    assert fault.kind is FaultKind.CREDENTIALS
    assert "claude setup-token" in fault.message


def test_a_subscription_token_reaches_the_service(bench, model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "dummy-token")
    config = AgentConfig(AgentKind.CLAUDE_CODE, command=(program("claude"),))
    assert bench.start(Program(config)).send("Go.", 60).ending is Ending.FINISHED
    assert model.requests[0].headers["authorization"] == "Bearer dummy-token"


def test_a_refused_argument_is_a_program_fault(bench):
    config = AgentConfig(AgentKind.CLAUDE_CODE, command=(program("claude"), "--no-such-flag"))
    fault = bench.start(Program(config)).send("Go.", 60).fault
    assert fault.kind is FaultKind.PROGRAM
    assert "--no-such-flag" in fault.message
