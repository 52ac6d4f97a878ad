import json
import shutil

import pytest

from comet_git.cli.main import run
from tests.support.langsmith_server import LangSmithServer
from tests.support.otlp_receiver import OtlpReceiver
from tests.support.repos import GREETING_TASK, Repo, Result

SECRET = "a-token-of-the-users"
AGENT = r"""
cat >/dev/null
echo '{"type": "usage", "input_tokens": 10, "output_tokens": 4, "cost_usd": 0.25, "model": "m-1"}'
if [ "$COMET_TURN" = 1 ]; then echo "Formal or casual?"; exit; fi
if [ -d "$COMET_SKILLS_DIR/greet" ]; then
  echo '{"type": "skill", "name": "greet"}'
  printf '%s\n' '{"type": "tool", "name": "Odd", "input": {"half": "\ud83d", "café": [1]}}'
  echo hello > greeting.txt
fi
printf '{"type": "command", "command": "rm -rf old", "result": "%s", "ok": false}\n' "$TOKEN"
echo Done.
"""
DIMENSIONS = ("task_completion", "output_quality", "instruction_adherence")
OPINION = {"scores": [{"dimension": d, "score": 0.5, "reason": "Terse."} for d in DIMENSIONS]}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return tmp_path_factory.getbasetemp() / "evaluated-for-export"


@pytest.fixture
def evaluated(template, tmp_path, monkeypatch):
    """Two trials of two turns with the Skill, which pass, and two without, which fail."""
    monkeypatch.setenv("TOKEN", SECRET)
    if template.exists():
        return Repo(shutil.copytree(template, tmp_path / "shop"))
    repo = Repo.create(tmp_path / "shop")
    repo.configure(
        agent={"kind": "command", "command": ["sh", "agent.sh"], "env": ["TOKEN"]},
        judge={"kind": "command", "command": ["sh", "judge.sh"]},
        eval={"trials": 2},
        gate={"min_trials": 2},
    )
    repo.write("agent.sh", AGENT)
    repo.write("judge.sh", f"cat >/dev/null; echo '{json.dumps(OPINION)}'")
    repo.skill(task={**GREETING_TASK, "interaction": {"replies": ["Casual"]}})
    repo.commit()
    repo.comet("eval")
    shutil.copytree(repo.path, template)
    return repo


@pytest.fixture
def export(evaluated, monkeypatch, capsys):
    """`git comet export` in this process, which has the SDKs loaded already."""

    def command(*arguments, code=0):
        monkeypatch.chdir(evaluated.path)
        monkeypatch.setattr("sys.argv", ["git-comet", "export", *arguments])
        result = Result(run(["export", *arguments]), *capsys.readouterr())
        assert result.code == code and "internal error" not in result.text, result.text
        return result

    return command


def _serving(server, monkeypatch):
    with server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def langsmith(monkeypatch):
    yield from _serving(LangSmithServer(), monkeypatch)


@pytest.fixture
def receiver(monkeypatch):
    yield from _serving(OtlpReceiver(), monkeypatch)
