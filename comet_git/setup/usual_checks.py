"""The checks that a project's own files suggest, as a `loop` section for `init` to propose."""

import contextlib
import json
import os
import re
import shlex
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from comet_git.git.snapshot import Snapshot
from comet_git.model.errors import BadInput
from comet_git.model.files import ROOT
from comet_git.project.source import decode_text

# The variables that name a package registry. Those that the user has set are forwarded, or a setup
# might not reach it.
REGISTRY_VARIABLES = re.compile(
    r"(?i:npm_config_registry)|PIP_(EXTRA_)?INDEX_URL|UV_(DEFAULT_INDEX|INDEX_URL)|GOPROXY"
)
_ACTIVATE = ". .venv/bin/activate && "
_TEST_GROUPS = ("test", "tests", "testing", "dev")
_LINT_GROUPS = ("lint", "typing", "types", "mypy")
_NODE_LOCKS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
}
_HOOKS = ("pre", "", "post")
_NOT_A_CHECK = re.compile(r"no test specified|--(watch(All)?|fix|write)(?![\w=-])")


@dataclass
class Found:
    """What one kind of project file suggests."""

    checks: dict[str, str] = field(default_factory=dict)
    setup: str | None = None
    inputs: list[str] = field(default_factory=list)
    caches: list[str] = field(default_factory=list)
    asks_git: bool = False


class _Files:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.names = sorted(snapshot.children(ROOT))

    def has(self, *patterns: str) -> list[str]:
        return [name for name in self.names if any(re.fullmatch(p, name) for p in patterns)]

    def text(self, name: str) -> str:
        return decode_text(self._snapshot.read(name) or b"", name)

    def document(self, name: str, parse: Callable[[str], Any]) -> dict[str, Any]:
        try:
            return dict(parse(self.text(name))) if name in self.names else {}
        except (ValueError, TypeError) as error:
            raise BadInput("invalid_file", f"{name} cannot be read: {error}") from error


def _python(files: _Files) -> Found:
    manifests = files.has("pyproject.toml", r"setup\.(py|cfg)", r"requirements.*\.txt")
    if not manifests:
        return Found()
    project = files.document("pyproject.toml", tomllib.loads)
    tool, text = project.get("tool", {}), "".join(map(files.text, manifests))
    commands = {}
    if "ruff" in tool or files.has(r"\.?ruff\.toml"):
        commands["lint"] = "ruff check --no-fix ."
    if "mypy" in tool or files.has(r"\.?mypy\.ini"):
        is_told = {"files", "packages", "modules"} & set(tool.get("mypy", ()))
        commands["types"] = "mypy" if is_told else "mypy src" if files.has("src") else "mypy ."
    if "pytest" in text or files.has("tests?", r"pytest\.ini", r"conftest\.py", r"test_.*\.py"):
        commands["tests"] = "python -m pytest -q"
    tools = [run.removeprefix("python -m ").split()[0] for run in commands.values()]
    return Found(
        {id: _ACTIVATE + run for id, run in commands.items()},
        _python_setup(files, project, tools),
        [*manifests, *files.has(r"(uv|poetry)\.lock")],
        [".mypy_cache"] * ("mypy" in tools),
        asks_git=bool(re.search(r"hatch.vcs|setuptools.scm", text)),
    )


def _python_setup(files: _Files, project: dict[str, Any], tools: list[str]) -> str:
    if files.has(r"uv\.lock"):
        lacking = [tool for tool in tools if f'name = "{tool}"' not in files.text("uv.lock")]
        more = f" && uv pip install -q {' '.join(lacking)}" * bool(lacking)
        return f"uv sync --locked --all-extras --all-groups{more}"
    if files.has(r"poetry\.lock"):
        return "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --all-extras"
    wanted = (*_TEST_GROUPS, *_LINT_GROUPS)
    extras = [e for e in wanted if e in project.get("project", {}).get("optional-dependencies", ())]
    groups = [group for group in wanted if group in project.get("dependency-groups", ())]
    words = []
    if {"project", "build-system"} & project.keys() or files.has(r"setup\.py"):
        words += ["-e", f".[{','.join(extras)}]" if extras else "."]
    for name in files.has(rf"requirements([-_]({'|'.join(wanted)}))?\.txt"):
        words += ["-r", name]
    words += [word for group in groups for word in ("--group", group)]
    pip = ".venv/bin/pip install -q"
    steps = ["python3 -m venv .venv", *[f"{pip} 'pip>=25.1'"] * bool(groups)]
    return " && ".join([*steps, f"{pip} {shlex.join([*words, *tools])}"])


def _node(files: _Files) -> Found:
    package = files.document("package.json", json.loads)
    scripts = {k: v for k, v in package.get("scripts", {}).items() if not _NOT_A_CHECK.search(v)}
    lock = next((name for name in _NODE_LOCKS if name in files.names), None)
    setup = _NODE_LOCKS[lock] if lock else "npm install --no-package-lock"
    program = setup.split()[0]
    names = {"lint": ("lint",), "types": ("typecheck", "type-check", "check-types")}
    chosen = {id: next((n for n in each if n in scripts), None) for id, each in names.items()}
    in_test = re.findall(r"[\w:-]+", " ".join(scripts.get(f"{at}test", "") for at in _HOOKS))
    checks = {id: f"{program} run {n}" for id, n in chosen.items() if n and n not in in_test}
    # Each check starts from a clean checkout, so the one that needs the build makes it.
    builds = f"{program} run build" if "build" in scripts else None
    if "test" in scripts:
        builds_itself = "build" in in_test
        checks["tests"] = f"{builds} && " * bool(builds and not builds_itself) + f"{program} test"
    elif builds:
        checks["build"] = builds
    if not any(package.get(key) for key in ("dependencies", "devDependencies", "workspaces")):
        return Found(checks)
    if program == "npm" and builds and re.search(r"\bbuild\b", scripts.get("prepare", "")):
        # With its own build, the install would have to run again for each edit of the source.
        setup += " --ignore-scripts && npm rebuild"
    return Found(checks, setup, ["package.json", *filter(None, [lock]), *files.has(r"\.npmrc")])


def _rust(files: _Files) -> Found:
    if not files.has(r"Cargo\.toml"):
        return Found()
    checks = {"format": "cargo fmt --check"} if files.has(r"\.?rustfmt\.toml") else {}
    everything = " --workspace" * ("workspace" in files.document("Cargo.toml", tomllib.loads))
    return Found({**checks, "tests": f"cargo test{everything}"}, caches=["target"])


def _go(files: _Files) -> Found:
    return Found({"lint": "go vet ./...", "tests": "go test ./..."} if files.has("go.mod") else {})


def _make(files: _Files) -> Found:
    text = "".join(map(files.text, files.has("(GNUm|M|m)akefile")))
    rules = re.findall(r"^([\w -]+?) *::?(?![:=])", text, re.MULTILINE)
    targets = {target for rule in rules for target in rule.split()}
    names = {"lint": ("lint",), "tests": ("test", "tests", "check")}
    chosen = {id: next((n for n in each if n in targets), None) for id, each in names.items()}
    return Found({id: f"make {name}" for id, name in chosen.items() if name})


def usual_checks(snapshot: Snapshot) -> tuple[dict[str, Any], list[str]]:
    """Return the proposed `loop` section, empty if nothing was found, and notes."""
    files, kinds, notes = _Files(snapshot), {}, []
    for read in (_python, _node, _rust, _go, _make):
        try:
            with contextlib.suppress(AttributeError, TypeError):  # Its own tools will refuse it.
                kinds[read.__name__[1:]] = read(files)
        except BadInput as error:
            notes.append(error.message)
    make = kinds.pop("make", Found())
    kinds = {name: found for name, found in kinds.items() if found.checks}
    checks = {
        f"{name}-{id}" if len(kinds) > 1 else id: run
        for name, found in kinds.items()
        for id, run in found.checks.items()
    }
    # A Makefile usually wraps the same tools, so it gives only what they do not.
    for id, run in make.checks.items():
        if not any(id in found.checks for found in kinds.values()):
            checks[id] = _ACTIVATE * ("python" in kinds) + run
    return (_section(checks, list(kinds.values())) if checks else {}), notes


def _section(checks: dict[str, str], kinds: list[Found]) -> dict[str, Any]:
    setups = [found for found in kinds if found.setup]
    setup = {
        "run": " && ".join(found.setup or "" for found in setups),
        "inputs": [path for found in setups for path in found.inputs],
        **({"history": "tags"} if any(found.asks_git for found in setups) else {}),
    }
    section = {
        "setup": setup if setups else None,
        "checks": [{"id": id, "run": run} for id, run in checks.items()],
        "caches": [path for found in kinds for path in found.caches],
        "env": sorted(filter(REGISTRY_VARIABLES.fullmatch, os.environ)),
    }
    return {key: value for key, value in section.items() if value}
