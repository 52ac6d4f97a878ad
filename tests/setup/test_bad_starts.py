"""What is missing gets one clear message, and `doctor` finds it."""

import os
from pathlib import Path

import pytest

from tests.support.repos import CONFIG, Repo

READERS = ["status", "eval", "gate", "show", "audit", "verify"]


def error_of(repo, *arguments, code):
    return repo.comet(*arguments, "--json", code=code).json["error"]


@pytest.mark.parametrize("verb", [*READERS, "init", "doctor"])
def test_no_repository(tmp_path, verb):
    assert error_of(Repo(tmp_path), verb, code=2)["code"] == "no_repository"


@pytest.mark.parametrize("verb", READERS)
def test_no_commits(empty_repo, verb):
    assert error_of(empty_repo, verb, code=2)["code"] == "no_commits"


@pytest.mark.parametrize("verb", ["status", "eval", "gate", "doctor"])
def test_a_broken_config_names_file_line_and_key(repo, verb):
    repo.write(CONFIG, "version: 1\ngate:\n  min_trails: 3\n")
    repo.commit()
    message = error_of(repo, verb, code=2)["message"]
    assert f"{CONFIG}:3" in message
    assert "min_trials" in message


def test_no_remote(repo):
    assert error_of(repo, "evidence", "sync", code=2)["code"] == "no_remote"


def test_no_identity(repo):
    Path(os.environ["HOME"], ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    assert error_of(repo, "eval", code=2)["code"] == "no_identity"


@pytest.mark.parametrize("verb", ["eval", "doctor"])
def test_a_missing_agent_program(repo, verb):
    repo.configure(agent={"kind": "claude-code", "command": ["no-such-agent"]})
    repo.commit()
    assert "no-such-agent" in error_of(repo, verb, code=3)["message"]
    assert repo.statuses() == {"skills/greet": "missing"}


def test_no_agent_leads_to_init(repo):
    repo.git("rm", "-q", CONFIG)
    repo.commit()
    assert repo.comet("eval", code=2).next == "git comet init"


def test_doctor_is_content_once_its_advice_is_followed(repo):
    repo.add_remote()
    repo.follow(repo.comet("doctor", code=3))
    checks = repo.comet("doctor", "--json").json["checks"]
    assert {check["name"]: check["ok"] for check in checks} == dict.fromkeys(
        ["git", "identity", "config", "skills", "sandbox", "agent", "hook", "remote"], True
    )


def test_doctor_finds_a_hook_that_git_would_skip(repo):
    hook = Path(repo.comet("hooks", "install", "--json").json["path"])
    hook.chmod(0o644)
    found = repo.comet("doctor", "--offline", code=3)
    assert "is not executable" in found.text
    repo.follow(found)
    assert os.access(hook, os.X_OK)
