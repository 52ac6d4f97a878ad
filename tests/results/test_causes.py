"""Failures made on purpose, and what `eval` and `show` say about them."""

import json
import os
import re
import sys

import pytest

from tests.support.agents import use_agent
from tests.support.ledgers import ledger_files
from tests.support.model_server import ModelServer, in_each_conversation
from tests.support.repos import BROKEN, GREETING_TASK, WORKING
from tests.support.trials import TASK, recorded_trials

pytestmark = pytest.mark.slow

QUICK = ("eval", "--trials", "2", "--no-control")
# Runs the Skill's step, and reports it with its output and whether it succeeded.
REPORTING_AGENT = r"""
grep -q sibling && { echo "That is for another Skill."; exit; }
cd_skill="$COMET_SKILLS_DIR/greet"
[ -d "$cd_skill" ] || exit 0
echo '{"type": "skill", "name": "greet"}'
step=$(sed -n 's/^\$ //p' "$cd_skill/SKILL.md" | sed "s|HERE|$cd_skill|")
if said=$(sh -c "$step" 2>&1); then ok=true; else ok=false; fi
said=$(printf %s "$said" | tr '\n"' '  ')
printf '{"type": "command", "command": "%s", "result": "%s", "ok": %s}\n' "$step" "$said" $ok
"""


def told(repo, *options):
    """What `eval` and then `show` print about a Skill that is refused."""
    repo.commit()
    return repo.comet(*(options or QUICK), code=1).stdout, repo.comet("show").stdout


@pytest.mark.parametrize(
    ("step", "error", "cause", "advice"),
    [
        ("sh HERE/run.sh", "the template is empty", "Skill", "Skill's script"),
        ("no-such-tool hello", "no-such-tool: ", "harness", "PATH.programs"),
        ("cat HERE/../../style.md", "No such file", "Skill", "PATH.needs"),
    ],
)
def test_a_failure_shows_its_command_and_error(repo, step, error, cause, advice):
    repo.write("agent.sh", REPORTING_AGENT)
    repo.write("skills/greet/run.sh", "echo the template is empty >&2; exit 2")
    repo.skill(step=step)
    for text in told(repo, "eval", "--trials", "2"):
        (call,) = [line for line in text.splitlines() if "failed call: " in line]
        assert f"`{step.split()[0]} " in call and error in call
        assert f"cause: {cause}" in text and advice in text
    assert {trial.outcome for trial in recorded_trials(repo)} == {"failed"}
    assert error not in repo.comet("show", "--no-transcripts").stdout


def test_an_agent_that_dies_for_want_of_a_program_is_the_harness(repo):
    repo.skill(step="no-such-tool hello")
    for text in told(repo):
        assert "cause: harness" in text and "the program no-such-tool was not found" in text


def test_a_failed_call_is_redacted_before_it_is_cut(repo):
    repo.env["TOKEN"] = "hunter2-" + "x1y2z3" * 100
    repo.write("agent.sh", REPORTING_AGENT)
    repo.configure(agent={"kind": "command", "command": ["sh", "agent.sh"], "env": ["TOKEN"]})
    repo.skill(step="seq 400; echo $TOKEN denied; false")
    told(repo)
    blame = recorded_trials(repo)[0].attribution
    assert blame.failed_call.endswith("denied") and len(blame.failed_call) < 600
    assert "x1y2z3" not in blame.in_full and "denied" not in blame.reason


@pytest.mark.parametrize(
    ("step", "record_text", "recorded"),
    [
        ("$(echo rare)-tool", True, "rare-tool"),
        ("$(echo rare)-tool", False, None),
        ("rare-tool", False, "rare-tool"),
        ("x" * 65, True, None),
    ],
)
def test_a_missing_program_brings_no_free_text_into_a_record(repo, step, record_text, recorded):
    repo.write("agent.sh", REPORTING_AGENT)
    repo.configure(eval={"record_text": record_text})
    repo.skill(step=step)
    repo.commit()
    repo.comet("eval", "--trials", "1", "--no-control", code=1)
    (trial,) = recorded_trials(repo)
    assert (trial.attribution.cause, trial.missing_program) == ("harness", recorded)
    assert (b"failed_call" in b"".join(ledger_files(repo).values())) == record_text


def test_an_edit_of_the_check_alone_is_the_task_until_the_skill_changes_too(repo):
    repo.comet("eval", "--no-control")
    repo.write(TASK, {**GREETING_TASK, "checks": [{"file": "greeting.txt", "contains": "helo"}]})
    for text in told(repo):
        assert "cause: task" in text and "only the task changed" in text
    repo.skill(step=BROKEN, task=None)
    assert "only the task changed" not in told(repo)[0]


def test_an_edit_that_lowers_the_pass_rate_is_the_workflow(repo, tmp_path):
    repo.comet("eval", "--no-control")
    repo.skill(step=f"if mkdir {tmp_path}/once; then {WORKING}; else {BROKEN}; fi")
    for text in told(repo, "eval", "--no-control"):
        assert "cause: Skill" in text and "stronger model" not in text


@pytest.mark.parametrize(
    ("path", "content", "mark"),
    [
        (
            "other/task.yaml",
            {"prompt": "sibling", "checks": [{"output": {"contains": "another"}}]},
            "`invoke: never`",
        ),
        (
            "evals.json",
            json.dumps(
                [{"prompt": "sibling", "assertions": [{"type": "contains", "value": "another"}]}]
            ),
            "`should_trigger: false`",
        ),
        (
            "eval.yaml",
            {
                "scenarios": [
                    {
                        "name": "other",
                        "prompt": "sibling",
                        "assertions": [{"type": "output_contains", "value": "another"}],
                    }
                ]
            },
            "`expect_activation: false`",
        ),
    ],
    ids=["task.yaml", "evals.json", "scenarios"],
)
def test_a_hand_over_is_told_how_to_be_marked(repo, path, content, mark):
    repo.write("agent.sh", REPORTING_AGENT)
    repo.write(f"skills/greet/evals/{path}", content)
    for text in told(repo):
        assert "cause: task" in text and mark in text
        assert "cause: Skill" not in text and "invoke: explicit" not in text
        assert "Invest in skill_invocation" not in text


def test_a_skill_that_is_never_picked_is_no_hand_over(repo):
    repo.write("agent.sh", WORKING)
    repo.write("skills/greet/evals/other/task.yaml", {**GREETING_TASK, "prompt": "Greet."})
    for text in told(repo):
        assert "cause: Skill" in text and "description" in text and "cause: task" not in text


def test_a_listed_program_is_looked_for_before_any_trial(repo, tmp_path):
    repo.configure(skills={"overrides": {"skills/greet": {"programs": ["sed", "rare-tool"]}}})
    repo.commit()
    stopped = repo.comet("eval", code=3)
    assert "needs rare-tool, not found" in stopped.text and not recorded_trials(repo)
    assert "needs rare-tool" in repo.follow(stopped, code=3).text
    repo.configure(skills={"overrides": {"skills/greet": {"programs": ["sed"]}}})
    repo.commit()
    repo.comet("eval", "--no-control")
    repo.configure(skills={"overrides": {"skills/greet": {"programs": ["rare-tool"]}}})
    repo.commit()
    assert repo.comet("eval", "--no-control", "--json").json["ran"] == 0


def test_listing_a_program_that_trials_lacked_sets_their_run_aside(repo, tmp_path):
    repo.write("agent.sh", REPORTING_AGENT)
    repo.skill(step="rare-tool")
    repo.commit()
    assert "trials lacked rare-tool" in repo.comet("eval", "--no-control", code=1).text
    tool = tmp_path / "tools/rare-tool"
    tool.parent.mkdir()
    tool.write_text(f"#!/bin/sh\n{WORKING}\n")
    tool.chmod(0o755)
    repo.env["PATH"] = f"{tool.parent}{os.pathsep}{os.environ['PATH']}"
    repo.configure(skills={"overrides": {"skills/greet": {"programs": ["sed"]}}})
    repo.commit()
    assert repo.comet("eval", "--no-control", "--json", code=1).json["ran"] == 0
    repo.configure(skills={"overrides": {"skills/greet": {"programs": ["rare-tool"]}}})
    repo.commit()
    waiting = repo.comet("status", "greet", code=None)
    assert "1 run that lacked rare-tool" in waiting.text
    assert "passed" in repo.follow(waiting).text


def test_no_report_calls_a_partly_graded_trial_a_pass(repo, tmp_path):
    prose = {"judge": "Is in French.", "advisory": False}
    repo.write(TASK, {**GREETING_TASK, "checks": [*GREETING_TASK["checks"], prose]})
    repo.commit()
    run = repo.comet(*QUICK, code=1)
    assert "] unproven" in run.stderr and "] passed" not in run.stderr
    said = "can fail but cannot pass; not graded: 'Is in French.'"
    assert "not graded in hello: 'Is in French.'" in run.stdout
    for kind in ("markdown", "junit", "html"):
        assert "cannot pass; not graded" in repo.comet("show", "--format", kind).stdout
    shown = repo.comet("show").stdout
    assert said in shown and "nowhere yet" not in shown and "pass^2" not in shown
    assert "not graded in hello" in repo.comet("compare", "HEAD~", "HEAD").stdout
    repo.comet("export", "atif", "-o", tmp_path / "atif")
    exported = json.loads(next((tmp_path / "atif").rglob("*.json")).read_text())
    facts = exported["extra"]["comet_git"]
    assert facts["outcome"] == "unproven" and "passed" not in facts["scores"]


JUDGE = """
import json, sys
text = sys.stdin.read()
request = {}
for key in ("dimensions", "assertions"):
    request[key] = json.JSONDecoder().raw_decode(text.rpartition(f'"{key}":')[2].strip())[0]
names = [entry["dimension"] for entry in request["dimensions"]]
scores = [{"dimension": name, "reason": "Fine.", "score": 1} for name in names]
verdicts = [
    {"id": item["id"], "evidence": "Seen.", "passed": "French" not in str(item)}
    for item in request["assertions"]
]
print(json.dumps({"scores": scores, "verdicts": verdicts}))
"""


def test_an_item_that_the_share_forgives_is_shown_and_allows_a_hand_over(repo):
    repo.write("agent.sh", REPORTING_AGENT)
    repo.write("judge.py", JUDGE)
    judge = {"kind": "command", "command": [sys.executable, "judge.py"]}
    repo.configure(judge=judge, gate={"judged_tasks": True, "judged_share": 0.5})
    items = ["Is kind.", "Is in French."]
    cases = [{"prompt": prompt, "assertions": items} for prompt in ("Greet.", "sibling")]
    repo.write("skills/greet/evals/evals.json", json.dumps(cases))
    run, shown = told(repo)
    assert "cause: task" in run and "`should_trigger: false`" in run
    assert "the judge found items unmet in 2 of 4 trials" in run
    assert "unmet in 2 trials (forgiven by gate.judged_share)" in shown


def test_many_errors_leave_reliability_unmeasured(repo, tmp_path):
    count = f"echo >> {tmp_path}/n; [ $(($(wc -l < {tmp_path}/n) % 2)) = 0 ] || exit 75"
    repo.skill(step=f"{count}; {WORKING}")
    repo.configure(eval={"backoff": 0, "jobs": 1})
    repo.commit()
    repo.comet(*QUICK, code=None)
    shown = repo.comet("show").stdout
    assert re.search(r"Reliable\? +not measured: \d+ of \d+ trials ended in an error", shown)
    assert "nowhere yet" not in shown


@pytest.mark.needs("claude")
def test_a_real_agents_shell_that_lacks_a_program_is_the_harness(repo):
    steps = ({"skill": "greet"}, {"shell": "rare-tool hello"}, {"say": "It did not work."})
    with ModelServer(in_each_conversation(*steps)) as model:
        use_agent(repo, "claude-code", model.url)
        run, _ = told(repo, "eval", "--trials", "1", "--no-control")
    assert "the program rare-tool was not found" in run and "cause: harness" in run
    assert "failed call: `rare-tool hello`" in run


@pytest.mark.docker
def test_in_docker_a_program_is_looked_for_in_the_image(repo, docker_engine, tmp_path):
    repo.write(tmp_path / "bin" / "rare-tool", "#!/bin/sh\n").chmod(0o755)
    repo.env["PATH"] = f"{tmp_path}/bin:{os.environ['PATH']}"
    needs = {"skills/greet": {"programs": ["sed", "rare-tool"]}}
    repo.configure(sandbox=docker_engine.sandbox, skills={"overrides": needs})
    repo.commit()
    assert "needs rare-tool, not found in the image of task" in repo.comet("eval", code=3).text
