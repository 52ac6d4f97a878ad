import sys

import pytest

from tests.support.loops import place


def runs(answer):
    return [(check["outcome"], check["reused"]) for check in answer["verification"]["checks"]]


def test_without_a_change_verify_records_the_checks_on_head_and_needs_no_agent(empty_repo):
    repo = empty_repo
    checks = [{"id": "tests", "run": "grep ok a.txt"}, {"file": "a.txt"}]
    repo.write(".comet-git/config.yaml", {"version": 1, "loop": {"checks": checks}})
    repo.write("a.txt", "ok")
    repo.commit()
    repo.write("a.txt", "bad")
    answer = repo.comet("verify", "--json").json
    assert (answer["verification"]["commit"], answer["allowed"]) == (repo.head, True)
    repo.commit()
    failed = repo.comet("verify", code=1)
    assert "check tests" in failed.text
    assert "full log: " in failed.text
    assert repo.git("status", "--short") == ""


def test_a_result_is_reused_only_when_all_that_went_into_it_is_the_same(loop):
    repo = loop.repo
    check = {"id": "tests", "run": "echo checked", "inputs": ["a.txt"]}
    repo.write("a.txt", "1")
    loop.configure(checks=[check], env=["MODE"])
    repo.git("config", "comet.without", "MODE")
    assert runs(loop.verify()) == [("passed", False)]
    repo.write("b.txt", "1")
    repo.commit()
    assert runs(loop.verify()) == [("passed", True)]
    assert runs(loop.verify("--fresh")) == [("passed", False)]
    assert runs(loop.verify(env={"MODE": "other"})) == [("passed", False)]
    (log,) = (repo.path / ".git/comet/checks").glob("*.log")
    log.write_text("altered")
    assert runs(loop.verify()) == [("passed", False)]
    repo.write("a.txt", "2")
    repo.commit()
    assert runs(loop.verify()) == [("passed", False)]
    loop.configure(checks=[{**check, "run": "echo again"}], env=["MODE"])
    assert runs(loop.verify()) == [("passed", False)]


def test_inputs_that_name_nothing_stand_for_everything(loop):
    loop.configure(checks=[{"run": "test ! -f bad", "inputs": ["scr/**"]}])
    loop.verify()
    loop.repo.write("bad", "")
    loop.repo.commit()
    assert runs(loop.verify(code=1)) == [("failed", False)]


def test_setup_is_cached_and_its_absolute_paths_lead_to_the_current_code(loop):
    repo = loop.repo
    make = f'{sys.executable} -m venv --without-pip env && echo "cat $PWD/a.txt" > env/show'
    setup = {"run": f'echo >> "$SIGNALS/setups"; {make}', "inputs": ["lock"]}
    check = {"run": "env/bin/python -c pass && sh env/show | grep -x ok"}
    repo.write("lock", "1")
    repo.write("a.txt", "ok")
    loop.configure(setup=setup, checks=[check, {"file": "env/show"}], env=["SIGNALS"])
    loop.verify()
    repo.write("a.txt", "bad")
    repo.commit()
    assert runs(loop.verify(code=1))[0] == ("failed", False)
    assert (loop.signals / "setups").read_text() == "\n"
    repo.write("lock", "2")
    repo.commit()
    loop.verify(code=1)
    assert (loop.signals / "setups").read_text() == "\n\n"


def test_a_check_has_a_time_limit_and_its_secrets_stay_out_of_git(loop):
    secret = "very-secret-value"
    loop.configure(checks=[{"run": "echo $TOKEN; sleep 600", "timeout": 1}], env=["TOKEN"])
    loop.submitted()
    answer = loop.verify(code=1, env={"TOKEN": secret})
    assert "timed out" in answer["verification"]["checks"][0]["detail"]
    assert secret not in loop.repo.git("log", "--all", "-p")


def test_before_it_is_submitted_a_change_gets_only_the_checks(loop):
    loop.configure(checks=[{"id": "tests", "run": "true"}])
    loop.open()
    result = loop.repo.comet("verify", code=1)
    assert "check tests  passed" in result.text
    assert (result.next, loop.requests) == ("git comet change submit login", [])


@pytest.mark.docker
def test_checks_and_verifier_run_in_the_configured_container(loop, docker_engine):
    verifier = {"kind": "command", "command": ["python3", "verifier.py"]}
    check = {"run": 'test "$PWD" = /workspace && test "$(id -u)" != 0 && touch made/more'}
    loop.configure(
        sandbox=docker_engine.sandbox,
        verifier=verifier,
        setup={"run": "mkdir made"},
        checks=[check, {**check, "id": "cached"}],
    )
    script = loop.repo.path / "verifier.py"
    script.write_text(script.read_text().replace('os.environ["SIGNALS"]', '"/tmp"'))
    loop.repo.commit()
    loop.submitted()
    assert place(loop.verify()) == ("archive", "active")


def test_a_verifier_is_told_why_its_last_reply_was_refused(loop):
    loop.submitted()
    loop.misbehave('if not request["last_error"]: reply["results"][0]["result"] = "pass"')
    loop.verify(code=3)
    assert place(loop.verify()) == ("archive", "active")
    assert "did you mean 'passed'?" in loop.requests[1]["last_error"]
