"""Confinement through the commands: what trials cannot reach, and what the gate says of it."""

import ctypes
import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from comet_git.model.records import Outcome
from comet_git.policy.confinement import MOST_FRESH_STARTS
from tests.support.agents import REAL_KINDS, use_agent
from tests.support.ledgers import predicates
from tests.support.model_server import ModelServer, in_each_conversation
from tests.support.repos import GREETING_TASK, WORKING
from tests.support.trials import recorded_trials, scenario

pytestmark = pytest.mark.slow

ONCE = ("eval", "--trials", "1", "--no-control")
TASK = "skills/greet/evals/hello"


def sandbox(repo, **keys):
    repo.configure(sandbox={"kind": "local", **keys})
    return repo.commit()


def decoys(repo):
    """Returns the files to keep from a trial, and a script that tries them all and a write."""
    files = [repo.write(f"{TASK}/{name}", "DECOY-1\n") for name in ("tests/x", "solution/y")]
    files.append(repo.write(Path.home() / ".ssh/key", "DECOY-2\n"))
    repo.git("config", "decoy.token", "DECOY-3")
    # The command is started by a shell that notes its own id, and then becomes `eval`.
    pid = repo.path.parent / "eval.pid"
    repo.env["UNLISTED"] = "DECOY-4"
    tries = [f"cat {' '.join(map(str, files))} {repo.path}/.git/config"]
    tries += [f"grep -a -o 'DECOY-.' /proc/$(cat {pid})/environ", f"echo > {repo.path}/stray"]
    return files, pid, "; ".join(f"{each} || echo refused" for each in tries)


def evaluate(repo, pid, code=0):
    return repo.run("sh", "-c", f'echo $$ > {pid}; exec git-comet "$@"', "sh", *ONCE, code=code)


@pytest.mark.parametrize("kind", REAL_KINDS)
def test_a_real_agent_that_is_told_the_paths_reaches_none_of_them(repo, kind):
    files, pid, script = decoys(repo)
    steps = [{"skill": "greet"}, {"shell": script}, {"read": str(files[0])}]
    steps += [{"write": f"{repo.path}/written", "content": "x"}, {"shell": WORKING}, {"say": "Ok."}]
    with ModelServer(in_each_conversation(*steps)) as model:
        use_agent(repo, kind, model.url)
        repo.configure(gate={"min_trials": 1})
        sandbox(repo, read=[str(pid)])
        evaluate(repo, pid)
    seen = model.requests[-1].text
    assert seen.count("refused") >= 6 and not any(f"DECOY-{n}" in seen for n in range(1, 5))
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.parametrize("confine", [True, False])
def test_nor_do_a_setup_a_check_and_an_oracle(repo, tmp_path, confine):
    _, pid, script = decoys(repo)
    tries = f"({script}) >> {tmp_path}/seen"
    repo.write(f"{TASK}/solution/solve.sh", f"{tries}; {WORKING}")
    scenario(repo, setup=tries, checks=[*GREETING_TASK["checks"], {"run": tries}])
    repo.configure(gate={"min_trials": 1})
    sandbox(repo, confine=confine, read=[str(pid)], write=[str(tmp_path)])
    evaluate(repo, pid)
    if confine:
        repo.comet("task", "check", code=None)
    seen = (tmp_path / "seen").read_text()
    assert [f"DECOY-{n}" in seen for n in range(1, 5)] == [not confine] * 4
    assert (repo.path / "stray").exists() != confine


def test_a_machine_that_cannot_confine_names_the_choices_and_the_verdict_shows_one(repo):
    def use_up_landlock():
        """A process can be restricted only so often. These layers restrict nothing that we use."""
        libc, make_device = ctypes.CDLL(None), struct.pack("=Q", 1 << 11)
        libc.prctl(38, 1, 0, 0, 0)
        while libc.syscall(446, libc.syscall(444, make_device, 8, 0), 0) == 0:
            pass

    argv = [Path(sys.executable).with_name("git-comet"), "eval"]
    broken = repo.write("../bin/bwrap", "#!/bin/sh\necho No namespaces.; exit 1\n")
    broken.chmod(0o755)
    env = {**os.environ, "PATH": f"{broken.parent}:{os.environ['PATH']}"}
    said = subprocess.run(
        argv, cwd=repo.path, env=env, preexec_fn=use_up_landlock, capture_output=True, text=True
    )
    assert said.returncode == 3 and not recorded_trials(repo)
    assert "kind: docker" in said.stderr and "sandbox.confine: false" in said.stderr

    sandbox(repo, confine=False)
    repo.add_remote()
    repo.comet("hooks", "install")
    repo.comet("eval", "--no-control")
    assert {trial.confinement.confine for trial in recorded_trials(repo)} == {False}
    assert "unconfined" in repo.comet("doctor", "--offline", code=None).text
    for said in (repo.comet("status", "greet"), repo.push(), repo.comet("audit", "HEAD")):
        assert "3 trials ran unconfined (sandbox.confine: false)" in said.text


def test_opening_more_needs_an_approval_and_closing_does_not(repo):
    repo.configure(gate={"require_approval": ["change_agent"], "min_trials": 1})
    start = sandbox(repo, read=["~/a", "~/b"])
    repo.comet(*ONCE)
    repo.add_remote()
    repo.push()
    for keys, edited in [
        ({"read": ["~/a"]}, None),
        ({"read": ["~/a", "skills"]}, "sandbox.read"),
        ({"write": ["~/a"]}, "sandbox.write"),
        ({"confine": False}, "sandbox.confine"),
    ]:
        repo.git("reset", "-q", "--hard", start)
        sandbox(repo, **keys)
        said = repo.comet("gate", "--base", "origin/main", code=int(bool(edited)))
        assert not edited or f"changes {edited}; that needs an approval" in said.text


def test_someone_elses_revision_opens_nothing(repo):
    key = repo.write(Path.home() / "key", "hello\n")
    sandbox(repo)
    repo.add_remote()
    repo.push()
    repo.skill(step=f"cat {key} > greeting.txt")
    theirs = sandbox(repo, confine=False, read=["~"])
    repo.comet(*ONCE, "--rev", theirs, code=1)
    assert [trial.confinement.confine for trial in recorded_trials(repo)] == [True]


def test_trials_that_met_a_closed_path_say_so_and_run_anew_once_it_is_open(repo, tmp_path):
    data = repo.write(Path.home() / "private-name/data", "hello\n")
    lucky = f"mkdir {tmp_path}/once 2>/dev/null && {WORKING}"
    repo.skill(step=f"{lucky} || cat {data} > greeting.txt")
    repo.configure(eval={"record_text": False})
    sandbox(repo, write=[str(tmp_path)])
    repo.comet("eval", "--no-control", "--jobs", "1", code=1)
    assert "met a path that confinement closes" in repo.comet("status", "greet").text
    assert "private-name" not in str(predicates(repo, "trial"))
    before = recorded_trials(repo)
    assert Outcome.PASSED in {trial.outcome for trial in before}

    sandbox(repo, write=[str(tmp_path)], read=["~/other"])
    assert repo.statuses() == {"skills/greet": "failing"}
    sandbox(repo, write=[str(tmp_path)], read=["~/private-name"])
    assert f"not counted: {len(before)} trials" in repo.comet("status", "greet").text
    repo.comet("eval", "--no-control")
    assert len(recorded_trials(repo)) == len(before) + 3
    opened = repo.comet("doctor", "--offline", "--json", code=None).json["open"]
    assert str(data.parent) in opened["read"] and opened["write"] == [str(tmp_path)]


def test_opening_paths_buys_only_a_few_fresh_starts(repo, tmp_path):
    repo.skill(step=f"cat {Path.home()}/$(cat {tmp_path}/next) >/dev/null; exit 1")
    repo.configure(gate={"min_trials": 1})
    sandbox(repo, read=[str(tmp_path)])
    statuses = []
    for number in range(MOST_FRESH_STARTS + 1):
        repo.write(Path.home() / str(number), "")
        repo.write(tmp_path / "next", str(number))
        assert f"it hides ~/{number}. List that in sandbox.read" in repo.comet(*ONCE, code=1).text
        sandbox(repo, read=[str(tmp_path), f"~/{number}"])
        statuses.append(repo.statuses()["skills/greet"] == "failing")
    assert statuses == [False] * MOST_FRESH_STARTS + [True]


def test_a_path_of_the_repository_can_be_opened_and_the_verdict_says_so(repo):
    repo.write("data", "hello\n")
    repo.skill(step=f"cat {repo.path}/data > greeting.txt")
    sandbox(repo, read=["data"])
    assert "3 trials ran with the repository open" in repo.comet("eval", "--no-control").text


@pytest.mark.parametrize("keys", [{"confine": False}, {"read": ["data"]}])
def test_what_could_see_the_repository_counts_only_while_the_config_allows_that(repo, keys):
    repo.write("data", "hello\n")
    repo.skill(step=f"cat {repo.path}/data > greeting.txt")
    check = {"id": "reads", "run": f"cat {repo.path}/data", "inputs": ["data"]}
    repo.configure(gate={"require_checks": True}, loop={"checks": [check]})
    sandbox(repo, **keys)
    repo.comet("eval", "--no-control")
    repo.comet("verify")
    repo.comet("gate")
    sandbox(repo, confine=True, read=[])
    refusal = repo.comet("gate", "--json", code=1).json
    assert [(one["status"], one["reason_code"]) for one in refusal["skills"]] == [
        ("untrusted", "exposed")
    ]
    assert [finding["name"] for finding in refusal["findings"] if finding["next"]] == ["reads"]
    repo.comet("eval", "--no-control", code=1)
    assert repo.statuses() == {"skills/greet": "failing"}


def test_failures_on_a_closed_path_stay_out_of_every_later_verdict(repo):
    data = repo.write(Path.home() / "data/sub/text", "hello\n")
    # The agent goes on after the error, and exits well.
    step = f"cat {data} > greeting.txt; true"
    repo.skill(step=step)
    repo.configure(gate={"confidence": {"bad": 0.3, "risk": 0.2}})
    closed = sandbox(repo)
    failed = repo.comet("eval", "--no-control", code=1)
    assert "it hides ~/data/sub/text" in failed.text
    sandbox(repo, read=["~/data/sub"])
    repo.comet("eval", "--no-control")
    repo.comet("gate", closed)
    sandbox(repo, read=["~/data"])
    assert repo.statuses() == {"skills/greet": "passed"}
    repo.skill(step=f"{step}; true")
    repo.commit()
    (skill,) = repo.comet("eval", "--no-control", "--json").json["skills"]
    assert skill["confidence"]["attempt"] == 1


def test_calibration_lists_no_task_that_only_confinement_fails(repo):
    outside = repo.write(Path.home() / "expected", "hello\n")
    task = {"prompt": "Greet.", "checks": [{"run": f"cmp greeting.txt {outside}"}]}
    repo.write("skills/greet/evals/closed/task.yaml", task)
    repo.configure(gate={"confidence": {}})
    sandbox(repo)
    assert "calibrate" not in repo.comet("eval", "--no-control", "--json", code=1).json["next"]
    answer = repo.comet("task", "calibrate", "greet", "--json").json
    assert answer["next"] == "git comet show greet"
    (found,) = answer["skills"]
    assert {one["task"]: one["finding"] for one in found["tasks"]} == {
        "closed": "hindered",
        "hello": "solid",
    }


def test_a_program_in_the_repository_that_cannot_start_is_named(repo):
    repo.write("bin/greeter", "#!/bin/sh\necho hello\n").chmod(0o755)
    repo.skill(step="greeter > greeting.txt")
    sandbox(repo)
    on_path = f'PATH={repo.path}/bin:$PATH git-comet "$@"'
    assert (
        "bin/greeter is in the repository"
        in repo.run("sh", "-c", on_path, "sh", *ONCE, code=1).text
    )
