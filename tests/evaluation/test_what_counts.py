"""A push needs every grader graded, and few errors."""

import pytest

from tests.support.repos import GREETING_TASK, SHELL_AGENT, WORKING

pytestmark = pytest.mark.slow


def erring(tmp_path, condition):
    """The shell agent, which cannot reach its model in the trials whose `$n` meets a condition."""
    return (
        f"echo >> {tmp_path}/calls; n=$(wc -l < {tmp_path}/calls)\n"
        f"[ $(({condition})) = 0 ] || exit 75\n{SHELL_AGENT}"
    )


def gated(repo, agent):
    repo.configure(eval={"jobs": 1, "backoff": 0}, gate={"confidence": {}})
    repo.write("agent.sh", agent)
    repo.commit()
    repo.add_remote()
    repo.comet("hooks", "install")


def test_errors_in_half_of_the_trials_are_could_not_check(repo, tmp_path):
    gated(repo, erring(tmp_path, "n % 2 && n < 33"))
    result = repo.comet("eval", "--for-push", code=3)
    assert "could not check: 16 of 32 trials ended in an error" in result.text
    assert repo.comet("gate", "--json", code=3).json["skills"][0]["status"] == "incomplete"
    repo.follow(repo.push(code=1))
    repo.push()


def test_a_short_outage_is_outweighed_in_the_same_run(repo, tmp_path):
    gated(repo, erring(tmp_path, "n % 2 && n < 11"))
    assert "10/10 trials" in repo.comet("eval", "--for-push").text
    repo.push()


def test_the_refusal_of_unjudged_prose_leads_to_the_judge(repo):
    prose = {"judge": "It is friendly.", "advisory": False}
    repo.skill(task={**GREETING_TASK, "checks": [*GREETING_TASK["checks"], prose]})
    gated(repo, SHELL_AGENT)
    repo.push("--no-verify", "origin", "main")
    repo.skill(step=f"{WORKING}; true", task=None)
    repo.commit()
    repo.follow(repo.follow(repo.push(code=1)))
    repo.follow(repo.comet("eval", "--for-push", code=1))
    assert repo.push(code=1).next == "git comet eval --for-push"


def test_prose_that_no_judge_grades_is_named_in_every_verdict(repo):
    prose = {"judge": "It is friendly.", "advisory": False}
    repo.skill(task={**GREETING_TASK, "checks": [*GREETING_TASK["checks"], prose]})
    gated(repo, SHELL_AGENT)
    said = "hello can fail but cannot pass: 1 prose grader not graded"
    assert said in repo.comet("eval", code=1).text
    refusal = repo.push(code=1).text
    assert said in refusal
    assert "outcome unchecked" in refusal

    repo.write("skills/greet/evals/plain/task.yaml", {**GREETING_TASK, "prompt": "Greet."})
    repo.commit()
    repo.follow(repo.push(code=1))
    assert said in repo.push().text
