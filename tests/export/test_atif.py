import json
import os
import shutil

import pytest


def test_each_trial_is_a_trajectory(export, tmp_path):
    export("atif", "-o", str(tmp_path / "out"))
    export("atif", "-o", str(tmp_path / "out"))
    assert len(list(tmp_path.glob("out/greet/*/hello/*.json"))) == 4
    path = next(tmp_path.glob("out/greet/skill/hello/*.json"))
    assert os.environ["TOKEN"] not in path.read_text()
    trajectory = json.loads(path.read_text())
    assert trajectory["session_id"] == path.stem
    assert trajectory["agent"] == {"name": "command", "version": "unknown", "model_name": "m-1"}
    steps = trajectory["steps"]
    assert [(step["step_id"], step["source"], step["message"].strip()) for step in steps] == [
        (1, "user", "Write a greeting."),
        (2, "agent", "Formal or casual?"),
        (3, "user", "Casual"),
        *((number, "agent", "") for number in (4, 5, 6)),
        (7, "agent", "Done."),
    ]
    (call,), (result,) = steps[5]["tool_calls"], steps[5]["observation"]["results"]
    assert call["arguments"] == {"command": "rm -rf old"}
    assert result == {"source_call_id": call["tool_call_id"], "content": "[redacted]"}
    assert sum(step.get("metrics", {}).get("prompt_tokens", 0) for step in steps) == 20
    assert trajectory["final_metrics"] == {
        "total_prompt_tokens": 20,
        "total_completion_tokens": 8,
        "total_cost_usd": 0.5,
        "total_steps": 7,
    }
    assert trajectory["extra"]["comet_git"]["scores"]["passed"] == 1


def test_trials_without_a_transcript_are_counted_and_left_out(evaluated, export, tmp_path):
    shutil.rmtree(evaluated.path / ".git/comet/transcripts")
    said = export("atif", "-o", str(tmp_path / "out")).text
    assert "4 trials had no transcript to give: left out" in said
    assert not (tmp_path / "out").exists()


def test_a_tasks_id_cannot_lead_out_of_the_folder(repo, tmp_path):
    repo.skill("skills/odd", task=None)
    cases = {"evals": [{"id": "../../../up", "prompt": "Greet."}]}
    repo.write("skills/odd/evals/evals.json", json.dumps(cases))
    repo.commit()
    repo.comet("eval", "odd", "--trials", "1", "--no-control", code=None)
    repo.comet("export", "atif", "-o", tmp_path / "out")
    assert len(list(tmp_path.glob("out/odd/skill/*/*.json"))) == 1


def test_a_broken_skill_is_named_and_holds_back_no_other(evaluated, export, tmp_path):
    evaluated.skill("skills/broken", task={"promt": "Greet."})
    evaluated.commit()
    assert "skills/broken is left out" in export("atif", "-o", str(tmp_path / "out")).text
    assert len(list(tmp_path.glob("out/**/*.json"))) == 4


def test_a_folder_that_cannot_be_made_is_reported(export):
    assert "cannot write agent.sh/out" in export("atif", "-o", "agent.sh/out", code=3).text


@pytest.mark.parametrize(
    "arguments", ["atif", "otlp -o out", "atif -o out --no-transcripts", "atif -o out --wait 1"]
)
def test_options_that_do_not_go_together_are_refused(export, arguments):
    assert export(*arguments.split(), code=2).next == "git comet export -h"
