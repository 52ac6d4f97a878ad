"""A CI job needs an answer on its variables as any shell does, and finds it in the config."""

import pytest

from tests.support.loops import commit_text, with_checks

pytestmark = pytest.mark.slow

GITHUB = {"CI": "true", "GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": "3", "RUNNER_OS": "Linux"}
GITLAB = {"CI": "true", "GITLAB_CI": "true", "CI_MERGE_REQUEST_IID": "1", "FF_TIMESTAMPS": "true"}


@pytest.fixture
def repo(empty_repo):
    empty_repo.write("test.sh", "true")
    with_checks(empty_repo, "sh test.sh", gate={"require_checks": True})
    return empty_repo


def answer(repo, job, names="none"):
    stopped = repo.comet("verify", env=job, code=3)
    repo.follow(stopped, stdin=f"{names}\n")
    repo.commit()
    return stopped


@pytest.mark.parametrize(
    ("job", "name"),
    [
        (GITHUB, "SHOP_DB"),
        (GITLAB, "SHOP_DB"),
        (GITLAB, "FF_NEW_CHECKOUT"),
        (GITLAB, "CI_API_KEY"),
        (GITHUB, "RUNNER_HAS_GPU"),
        (GITHUB, "GITHUB_TOKEN"),
        (GITHUB, "CI_JOB_ID"),
        (GITHUB, "TERM"),
    ],
)
def test_a_variable_added_after_the_answer_gives_no_false_pass(repo, job, name):
    commit_text(repo, "test.sh", f'! printenv {name[:1]}""{name[1:]}')
    answer(repo, job)
    repo.comet("verify", env=job)
    job = {**job, name: "a-secret"}
    stopped = answer(repo, job, name)
    assert stopped.next == f"git comet init --ci-env={name}" and "a-secret" not in stopped.text
    repo.comet("verify", env=job, code=1)


@pytest.mark.parametrize(
    ("job", "later"),
    [
        (
            GITHUB,
            ("GITHUB_HEAD_REF", "RUNNER_DEBUG", "ACTIONS_ORCHESTRATION_ID", "COMET_GIT_SOURCE"),
        ),
        (
            GITLAB,
            ("CI_COMMIT_TAG", "TRIGGER_PAYLOAD", "FF_USE_FASTZIP", "CI_DEPLOY_FREEZE", "GIT_DEPTH"),
        ),
    ],
)
def test_one_answer_covers_the_services_other_events_until_the_project_names_it(repo, job, later):
    answer(repo, job)
    assert repo.config["loop"]["ci_unused"] == [*list(job)[:2], "runner-defaults"]
    other_event = {**job, **dict.fromkeys(later, "x")}
    repo.comet("verify", env=other_event)
    commit_text(repo, "a: b's.sh", f"echo ${later[0]} $CI")
    assert f"{later[0]}, named in a: b's.sh" in answer(repo, job).text
    assert repo.config["loop"]["ci_without"] == sorted(["CI", later[0]])
    assert f"without CI, {later[0]}" in repo.comet("verify", env=other_event).text


@pytest.mark.parametrize(
    ("machine", "step", "asked"),
    [
        ("github-hosted", "", None),
        ("github-hosted", "SHOP_DB=x", "SHOP_DB"),
        ("github-hosted", "JAVA_HOME_99=mine", "JAVA_HOME_99"),
        ("self-hosted", "", "JAVA_HOME_99"),
    ],
)
def test_it_covers_a_new_variable_of_a_hosted_machine_and_of_no_other(repo, machine, step, asked):
    answer(repo, GITHUB)
    run = " ".join(f"{name}={value}" for name, value in GITHUB.items())
    runner = f"{run} RUNNER_ENVIRONMENT={machine} {step} git comet verify; exit $?"
    said = repo.run("sh", "-c", runner, env={"JAVA_HOME_99": "/opt"}, code=3 if asked else 0)
    assert not asked or said.next == f"git comet init --ci-env={asked}"


def test_a_test_that_runs_only_in_ci_is_run_there_though_it_passed_elsewhere(repo):
    commit_text(repo, "test.sh", 'test -z "$CI"')
    assert "CI, named in test.sh" in answer(repo, GITHUB, "CI").text
    repo.comet("verify")
    repo.comet("verify", env=GITHUB, code=1)


@pytest.mark.parametrize("revision", [(), ("--rev", "HEAD")])
def test_another_clones_pass_spares_no_run_with_this_ones_value(repo, tmp_path, revision):
    commit_text(repo, "test.sh", 'test "$STAGE" != live')
    with_checks(repo, "sh test.sh", env=["STAGE", "PIP_INDEX_URL"])
    repo.env |= {"STAGE": "draft"}
    repo.comet("verify")
    assert "running" not in repo.comet("verify", *revision).text
    remote = repo.add_remote()
    repo.push()
    repo.comet("evidence", "sync")
    other = remote.clone(tmp_path / "other")
    other.comet("evidence", "sync")
    assert "running" not in other.comet("verify", *revision).text
    other.comet("verify", *revision, env={"STAGE": "live"}, code=1)


@pytest.mark.parametrize("job", [{}, GITLAB])
def test_a_name_that_no_shell_can_set_is_asked_about(repo, job):
    job = {**job, "spring.profiles.active": "it", "a b,é": "", "*": ""}
    stopped = repo.comet("verify", env=job, code=3)
    said = repo.follow(stopped, stdin="spring.profiles.active\n", code=2)
    assert "`env spring.profiles.active=VALUE`" in said.text
    repo.follow(repo.follow(stopped, stdin="none\n"))
    repo.comet("verify", env=job)
    repo.comet("verify", env={**job, "NEW": "x"}, code=3)


@pytest.mark.parametrize("job", [{}, GITLAB])
def test_two_runs_that_each_had_part_of_the_variables_are_no_pass(repo, job):
    commit_text(repo, "test.sh", 'test "$SLOW" = 0 || test -z "$DB"')
    with_checks(repo, "sh test.sh", env=["SLOW", "DB"], ci_unused=["*"])
    repo.comet("verify", env={"SLOW": "0", "DB": "x"})
    assert "do not get DB" in repo.comet("verify", env={**job, "SLOW": "1"}, code=3).text
    assert "running" not in repo.comet("verify", env=job).text


@pytest.mark.parametrize("run_on_push", [False, True])
def test_a_push_takes_no_pass_that_had_another_value(repo, run_on_push):
    commit_text(repo, "test.sh", 'test "$STAGE" != live')
    gate = {"require_checks": True}
    with_checks(repo, "sh test.sh", gate=gate, env=["STAGE", "PATH"], run_on_push=run_on_push)
    repo.add_remote()
    repo.push()
    repo.comet("hooks", "install")
    commit_text(repo, "app", "")
    repo.comet("verify", env={"STAGE": "draft"})
    assert "running" not in repo.push("origin", "HEAD:a", env={"STAGE": "draft"}).text
    repo.env |= {"STAGE": "live"}
    refused = repo.push(code=1)
    assert "check tests  fail" in (refused if run_on_push else repo.follow(refused, code=1)).text


def test_a_work_tree_whose_config_cannot_be_read_does_not_pass(repo):
    repo.add_remote()
    repo.push()
    repo.configure(loop={**repo.config["loop"], "ci_without": ["FF_*"]})
    assert "ci_without" in repo.comet("verify", "--worktree", code=2).text


def test_an_older_branch_has_the_default_branchs_answer(repo):
    repo.git("branch", "old")
    answer(repo, GITLAB)
    repo.add_remote()
    repo.push()
    repo.git("switch", "old")
    repo.comet("verify", env=GITLAB)


def test_a_pattern_covers_new_names_in_a_job_and_none_at_home(repo):
    with_checks(repo, "true", ci_unused=["runner-defaults", "CI", "GITLAB_CI", "*_SERVICE_HOST"])
    repo.comet("verify", env={**GITLAB, "DB_SERVICE_HOST": "x"})
    repo.comet("verify", env={**GITLAB, "DB_SERVICE_HOSTS": "x"}, code=3)
    repo.comet("verify", env={"DB_SERVICE_HOST": "x"}, code=3)


@pytest.mark.parametrize("typed", ["", "runner-defaults\n", "SHOP\n"])
def test_nothing_is_written_without_a_clear_answer_or_for_a_second_one(repo, typed):
    stopped = repo.comet("verify", env={**GITLAB, "SHOP_DB": "x"}, code=3)
    again = repo.follow(stopped, stdin=typed, code=2)
    assert again.next == stopped.next and repo.git("status", "--short") == ""
    repo.follow(again, stdin="SHOP_DB\n")
    assert "lacks an answer" in repo.follow(again).text
    assert "a-secret" not in repo.comet("init", "--ci-env", "KEY=a-secret", code=2).text
