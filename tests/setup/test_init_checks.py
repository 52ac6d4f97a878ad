"""`init` in a project that has no Skill."""

import json
import os
import pty

import pytest
import yaml

from tests.support.processes import start_comet
from tests.support.pushes import refused
from tests.support.repos import CONFIG

MAKEFILE = ".PHONY: test\nlint := x\nall test: app.txt\n\tgrep good app.txt\n"
BUILT = {
    "scripts": {"build": "tsc", "prepare": "npm run build", "test": "jest", "lint": "eslint ."},
    "devDependencies": {"jest": "1"},
}
HATCH = """
[build-system]
requires = ["hatchling", "hatch-vcs"]
[project.optional-dependencies]
tests = ["pytest"]
[tool.ruff]
"""


def config_of(repo):
    return yaml.safe_load((repo.path / CONFIG).read_text())


def test_from_init_to_a_refused_and_an_accepted_push(empty_repo):
    repo = empty_repo
    repo.write("Makefile", MAKEFILE.encode())
    repo.write("app.txt", "bad")
    repo.commit()
    repo.add_remote()
    repo.follow(repo.comet("init"), code=1)
    assert config_of(repo).keys() == {"version", "patterns", "loop", "gate"}
    refused(repo)
    repo.write("app.txt", "good")
    repo.commit()
    assert "running the check" in repo.push().text
    assert repo.comet("init").next == "git comet verify"
    assert repo.git("status", "-s") == ""
    repo.comet("doctor")


@pytest.mark.parametrize(
    ("files", "setup", "runs"),
    [
        (
            {"pyproject.toml": HATCH, "Makefile": MAKEFILE},
            "pip install -q -e '.[tests]' ruff pytest",
            ["ruff check --no-fix .", "python -m pytest -q"],
        ),
        (
            {"pyproject.toml": "[tool.pytest]", "uv.lock": 'name = "pytest"'},
            "uv sync --locked --all-extras --all-groups",
            ["python -m pytest -q"],
        ),
        (
            {"package.json": "\ufeff" + json.dumps(BUILT), "package-lock.json": "{}"},
            "npm ci --ignore-scripts && npm rebuild",
            ["npm run lint", "npm run build && npm test"],
        ),
        (
            {"package.json": json.dumps(BUILT), "pnpm-lock.yaml": ""},
            "pnpm install --frozen-lockfile",
            ["pnpm run lint", "pnpm run build && pnpm test"],
        ),
        (
            {"Cargo.toml": "[package]", "go.mod": ""},
            "",
            ["cargo test", "go vet ./...", "go test -v ./..."],
        ),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, "", []),
        ({"package.json": "{", "Makefile": "check:\r\n\ttrue\r\n"}, "", ["make check"]),
    ],
)
def test_the_usual_checks_are_proposed_and_no_agent_is_named(empty_repo, files, setup, runs):
    for name, text in files.items():
        empty_repo.write(name, text.encode())
    said, config = empty_repo.comet("init").text, config_of(empty_repo)
    loop = config.get("loop", {})
    assert [check["run"].split("activate && ")[-1] for check in loop.get("checks", [])] == runs
    assert loop["setup"]["run"].endswith(setup) if setup else "setup" not in loop
    assert all(run in said for run in runs) and "agent" not in config
    assert config.get("gate") == ({"require_checks": True} if runs else None)
    assert loop.get("run_on_push", False) == bool(runs)


def test_on_a_terminal_it_asks_about_the_checks_and_for_no_agent(empty_repo):
    empty_repo.write("go.mod", "")
    empty_repo.write("CLAUDE.md", "Be brief.")
    ours, theirs = pty.openpty()
    empty_repo.env |= {"PG_URL": "x", "EDITOR": "vi"}
    os.write(ours, b"\n\nPG_URL\n")
    with start_comet(empty_repo, "init", stdin=theirs) as run:
        assert "go test -v ./...\nCheck each commit with these?" in run.communicate()[0]
    os.close(ours)
    os.close(theirs)
    assert config_of(empty_repo).keys() == {"version", "patterns", "loop", "gate"}
    assert config_of(empty_repo)["loop"]["env"] == ["PG_URL"]
    assert empty_repo.git("config", "comet.unused") == "EDITOR"
