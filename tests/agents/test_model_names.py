"""A model that a program cannot start without is asked for before any turn."""

import pytest

from comet_git.agents.environment import model_problem
from comet_git.model.agent import AgentConfig, AgentKind

OWN_PROVIDER = {"COPILOT_PROVIDER_BASE_URL": "http://127.0.0.1:9"}


@pytest.mark.parametrize(
    ("kind", "fields", "env", "usable"),
    [
        ("opencode", {"model": "openrouter/meta/llama"}, {}, True),
        ("opencode", {"model": "anthropic/"}, {}, False),
        ("copilot", {}, {}, True),
        ("copilot", {"model": "m"}, OWN_PROVIDER, True),
        ("copilot", {"command": ("copilot", "--model=m")}, OWN_PROVIDER, True),
        ("copilot", {"env": ("COPILOT_MODEL",)}, {**OWN_PROVIDER, "COPILOT_MODEL": "m"}, True),
        ("copilot", {}, {**OWN_PROVIDER, "COPILOT_MODEL": "not forwarded"}, False),
    ],
)
def test_which_configs_name_a_model(kind, fields, env, usable, monkeypatch):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert (model_problem(AgentConfig(AgentKind(kind), **fields)) is None) is usable


@pytest.mark.parametrize(
    ("kind", "model", "words"),
    [
        ("opencode", (), "agent.model to PROVIDER/MODEL"),
        ("opencode", ("--model", "claude-sonnet-4-5"), "agent.model to PROVIDER/MODEL"),
        ("copilot", (), "needs a model"),
    ],
)
def test_init_doctor_and_eval_ask_for_the_model(kind, model, words, repo, tmp_path):
    program = tmp_path / kind
    program.touch(0o755)
    repo.env.update(OWN_PROVIDER)
    said = [repo.comet("init", "--agent", kind, "--command", str(program), *model)]
    repo.commit()
    said += [repo.comet("doctor", "--offline", code=3), repo.comet("eval", code=3)]
    assert all(words in " ".join(each.text.split()) for each in said)
