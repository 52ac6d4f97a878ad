"""The checks that `init` finds in workspaces, subfolders and the usual places for test tools."""

import json

import pytest

from comet_git.git.repository import Repository
from comet_git.project.project import Projects
from comet_git.project.worktree import worktree_project
from comet_git.setup.usual_checks import usual_checks

TESTED = json.dumps({"scripts": {"test": "jest"}, "devDependencies": {"jest": "1"}})
UNTESTED = json.dumps({"scripts": {"test": "echo no test specified && exit 1"}})
WORKSPACE = json.dumps({"workspaces": ["./packages/*"]})
PYTEST = ". .venv/bin/activate && python -m pytest -q"
PIP = "python3 -m venv .venv && .venv/bin/pip install -q"
POETRY = """
[tool.poetry.group.qa]
optional = true
dependencies.pytest = "*"
[tool.poetry.group.docs]
optional = true
"""
WORKFLOW = """
jobs:
  docs: {steps: [{run: pip install -r ci/docs.txt}]}
  test: {steps: [{run: "pip install -r ci/all.txt '.[full]'"}, {run: pytest}]}
"""


@pytest.mark.parametrize(
    ("files", "setup", "checks"),
    [
        (
            {
                "pnpm-workspace.yaml": "packages: [packages/*]",
                "pnpm-lock.yaml": "",
                "packages/a/package.json": TESTED,
            },
            "pnpm install --frozen-lockfile",
            {"tests": "pnpm -r run test"},
        ),
        (
            {"package.json": WORKSPACE, "package-lock.json": "", "packages/a/package.json": TESTED},
            "npm ci",
            {"tests": "npm run test --workspaces --if-present"},
        ),
        (
            {
                "package.json": WORKSPACE,
                "packages/a/package.json": TESTED,
                "packages/b/package.json": UNTESTED,
            },
            "npm install --no-package-lock",
            {"tests": "(cd ./packages/a && npm run test)"},
        ),
        (
            {
                "my web/package.json": TESTED,
                "my web/package-lock.json": "",
                "api/go.mod": "",
                "examples/x/go.mod": "",
                "skills/a/SKILL.md": "",
                "skills/a/package.json": TESTED,
            },
            "(cd 'my web' && npm ci)",
            {
                "api-lint": "cd api && go vet ./...",
                "api-tests": "cd api && go test -v ./...",
                "my web-tests": "cd 'my web' && npm test",
            },
        ),
        (
            {"Cargo.toml": "[workspace]", "crates/a/Cargo.toml": "[package]"},
            None,
            {"tests": "cargo test --workspace"},
        ),
        (
            {"pyproject.toml": POETRY, "poetry.lock": 'name = "pytest"'},
            "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --all-extras --with qa",
            {"tests": PYTEST},
        ),
        (
            {"requirements/tests.txt": "", "requirements/docs.txt": "", "tests/test_a.py": ""},
            f"{PIP} -r requirements/tests.txt pytest",
            {"tests": PYTEST},
        ),
        (
            {
                "pyproject.toml": "[project.optional-dependencies]\nfull = ['pytest']",
                ".github/workflows/ci.yml": WORKFLOW,
                "ci/all.txt": "",
                "ci/docs.txt": "",
            },
            f"{PIP} -e '.[full]' -r ci/all.txt pytest",
            {"tests": PYTEST},
        ),
        ({"requirements.txt": "requests", "tests/run.sh": ""}, None, {}),
    ],
)
def test_each_layout_gets_its_checks_and_their_tools(empty_repo, files, setup, checks):
    for name, text in files.items():
        empty_repo.write(name, text)
    repo = Repository(empty_repo.path)
    loop = usual_checks(worktree_project(Projects(repo))).loop
    repo.close()
    assert loop.get("setup", {}).get("run") == setup
    assert {check["id"]: check["run"] for check in loop.get("checks", ())} == checks


def test_a_subfolders_checks_run_there_and_an_empty_submodule_is_named(empty_repo, tmp_path):
    repo = empty_repo
    repo.write("api/pyproject.toml", "[tool.other]")
    repo.write("api/Makefile", b"test:\n\ttest -f pyproject.toml\n")
    repo.commit()
    library = repo.clone(tmp_path / "library").path
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "vendor/lib")
    repo.commit()
    said = repo.comet("init")
    assert "check api-tests  passed" in repo.follow(said).text
    assert "find vendor/lib empty" in said.text and "vendor/lib empty" in repo.comet("doctor").text

    repo.git("config", "-f", ".gitmodules", "submodule.vendor/lib.url", "https://example.com/lib")
    repo.git("rm", "-rq", ".comet-git")
    said = repo.comet("init").text
    assert "git submodule update --init --recursive -- vendor/lib" in said and "empty" not in said
