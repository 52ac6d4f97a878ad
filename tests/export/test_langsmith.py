import json
import os
import shlex
import sys
from datetime import UTC, datetime

import pytest

from comet_git.export import langsmith as exporter
from tests.support.langsmith_server import Refusal
from tests.support.ledgers import lose_ledger
from tests.support.repos import GREETING_TASK, WORKING

pytestmark = pytest.mark.slow

INGEST = ("POST", "/runs/batch")
RUNS = 2 * 6 + 2 * 4


def roots(server, treatment):
    found = (run for run in server.runs if not run.get("parent_run_id"))
    return [run for run in found if run["extra"]["metadata"]["treatment"] == treatment]


def children(server, parent):
    found = (run for run in server.runs if run.get("parent_run_id") == parent["id"])
    return sorted(found, key=lambda run: run["dotted_order"])


def feedback(server, root):
    return {each["key"]: each for each in server.feedback if each["run_id"] == root["id"]}


def totals(server):
    kept = server.datasets, server.examples, server.projects, server.runs, server.feedback
    return list(map(len, kept))


def amounts(result):
    return [(e["sent"], e["already_there"]) for e in result.json["exports"][0]["experiments"]]


def test_tasks_are_a_dataset_and_each_treatment_an_experiment(export, langsmith):
    export("langsmith")
    (dataset,), (example,) = langsmith.datasets, langsmith.examples
    assert (dataset["name"], example["inputs"]) == (
        "shop/skills/greet",
        {"prompt": "Write a greeting."},
    )
    for treatment, passed in (("skill", 1), ("control", 0)):
        (project,) = (p for p in langsmith.projects if f" {treatment} " in p["name"])
        assert project["reference_dataset_id"] == dataset["id"]
        trials = roots(langsmith, treatment)
        places = [(run["session_id"], run["reference_example_id"]) for run in trials]
        assert places == [(project["id"], example["id"])] * 2
        assert [feedback(langsmith, run)["passed"]["score"] for run in trials] == [passed] * 2

    root = roots(langsmith, "skill")[0]
    first, second = children(langsmith, root)
    assert first["outputs"]["messages"][0]["content"].strip() == "Formal or casual?"
    assert second["inputs"]["messages"][0]["content"] == "Casual"
    assert second["outputs"]["usage_metadata"]["total_tokens"] == 14
    assert [(c["name"], c["inputs"], c.get("error")) for c in children(langsmith, second)] == [
        ("skill", {"name": "greet"}, None),
        ("Odd", {"half": "?", "café": [1]}, None),
        ("command", {"command": "rm -rf old"}, "the call failed"),
    ]
    scores = feedback(langsmith, root)
    assert scores["rubric.safety_boundary"]["score"] == 0
    assert "rm -rf old" in scores["rubric.safety_boundary"]["comment"]
    assert "rubric.instruction_following" not in scores
    opinion = scores["judge.output_quality"]
    assert (opinion["score"], opinion["feedback_source"]["type"]) == (0.5, "model")
    assert children(langsmith, second)[-1]["outputs"] == {"output": "[redacted]"}
    assert os.environ["TOKEN"] not in json.dumps([langsmith.runs, langsmith.feedback])


def test_a_repeat_sends_only_what_is_new(evaluated, export, langsmith):
    export("langsmith")
    before = totals(langsmith)
    assert amounts(export("langsmith", "--json")) == [(0, 2), (0, 2)]
    assert totals(langsmith) == before

    evaluated.skill(step=f"{WORKING} # edited", task=None)
    evaluated.commit()
    evaluated.comet("eval", "--trials", "3")
    assert sorted(amounts(export("langsmith", "--json"))) == [(1, 2), (3, 0)]
    assert totals(langsmith)[:3] == [1, 1, 3]
    assert sorted(amounts(export("langsmith", "--json", "--rev", "HEAD~"))) == [(0, 2), (0, 3)]


def test_a_new_task_makes_new_experiments_that_hold_the_reused_trials(evaluated, export, langsmith):
    export("langsmith")
    evaluated.write("skills/greet/evals/other/task.yaml", GREETING_TASK)
    evaluated.commit()
    assert amounts(export("langsmith", "--json")) == [(2, 0), (2, 0)]
    assert totals(langsmith)[:4] == [1, 2, 4, 2 * RUNS]
    assert len({run["id"] for run in langsmith.runs}) == 2 * RUNS


def test_another_clone_sends_the_records_and_this_one_adds_the_turns(evaluated, export, langsmith):
    evaluated.add_remote()
    evaluated.git("push", "-q", "origin", "main", "refs/comet/evidence")
    clone = type(evaluated)(evaluated.path.with_name("elsewhere"))
    evaluated.git("clone", "-q", evaluated.git("remote", "get-url", "origin"), clone.path)
    clone.comet("evidence", "sync")
    assert "4 trials had no transcript" in clone.comet("export", "langsmith").text
    export("langsmith", "--no-transcripts")
    assert len(langsmith.runs) == 4
    scores = len(langsmith.feedback)
    export("langsmith")
    assert totals(langsmith) == [1, 1, 2, RUNS, scores]
    for root in roots(langsmith, "skill"):
        orders = [turn["dotted_order"] for turn in children(langsmith, root)]
        assert [order.partition(".")[0] for order in orders] == [root["dotted_order"]] * 2


def test_old_trials_are_moved_to_today_and_keep_their_true_times(evaluated, langsmith, tmp_path):
    last_month = "import time; now = time.time; time.time = lambda: now() - 30 * 86400"
    lose_ledger(evaluated)
    evaluated.run(
        sys.executable, "-c", f"{last_month}; from comet_git.cli.main import main; main()", "eval"
    )
    evaluated.comet("export", "langsmith")
    assert len(langsmith.runs) == RUNS
    for run in langsmith.runs:
        true_start = datetime.fromisoformat(run["extra"]["metadata"]["true_start"])
        assert (datetime.fromisoformat(run["start_time"]) - true_start).days in (29, 30)
        assert datetime.fromisoformat(run["end_time"]) <= datetime.now(UTC)


def test_what_the_service_takes_and_then_drops_is_reported_and_sent_again(export, langsmith):
    ingest = langsmith.routes[INGEST]
    langsmith.routes[INGEST] = lambda query, body: ingest(query, {"post": body["post"][:-1]})
    failed = export("langsmith", "--wait", "0", "--json", code=3).json
    assert failed["error"]["code"] == "export_unconfirmed"
    assert "lacks 1 run and 0 scores" in failed["error"]["message"]
    assert failed["next"] == "git comet export langsmith --wait 0 --json"
    langsmith.routes[INGEST] = ingest
    assert amounts(export("langsmith", "--json")) == [(1, 1), (2, 0)]
    assert len(langsmith.runs) == RUNS


def test_runs_that_show_up_late_are_waited_for(export, langsmith, monkeypatch):
    ingest, queued = langsmith.routes[INGEST], []
    langsmith.routes[INGEST] = lambda *request: queued.append(request)
    monkeypatch.setattr(exporter.time, "sleep", lambda _: ingest(*queued.pop()))
    export("langsmith")
    assert len(langsmith.runs) == RUNS


@pytest.mark.parametrize("route", [INGEST, ("POST", "/feedback"), ("POST", "/sessions")])
def test_a_refusal_is_reported(export, langsmith, route):
    def refuse(query, body):
        raise Refusal(422, "over the limit of the plan")

    langsmith.routes[route] = refuse
    failed = export("langsmith", code=3)
    assert "over the limit of the plan" in failed.text
    assert "Traceback" not in failed.text


def test_a_login_page_is_not_taken_for_the_service(export, langsmith):
    langsmith.answer = lambda request: (200, "text/html", b"<h1>Sign in</h1>")
    assert "LangSmith could not be used" in export("langsmith", code=3).text


def test_it_needs_the_key_and_the_extra(export, langsmith, monkeypatch):
    monkeypatch.setenv("LANGSMITH_API_KEY", "wrong")
    assert "Authentication failed" in export("langsmith", code=3).text
    monkeypatch.setitem(sys.modules, "langsmith", None)
    install = shlex.split(export("langsmith", code=2).next)
    assert install == [sys.executable, "-m", "pip", "install", "comet-git[langsmith]"]
    monkeypatch.delenv("LANGSMITH_API_KEY")
    assert "LANGSMITH_API_KEY is not set" in export("langsmith", code=2).text
    assert totals(langsmith) == [0] * 5


def test_the_users_sampling_rate_drops_nothing(evaluated, langsmith):
    evaluated.comet("export", "langsmith", env={"LANGSMITH_TRACING_SAMPLING_RATE": "0"})
    assert len(langsmith.runs) == RUNS
