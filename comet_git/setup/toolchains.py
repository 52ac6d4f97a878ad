"""How a project is checked and tested, told from its own files.

`init` proposes checks from `TOOLCHAINS`, and `task new` finds there what runs a commit's tests.
"""

import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from comet_git.setup.found.files import Found, ProjectFiles, first_of
from comet_git.setup.found.node import NODE_LOCKS, node_checks
from comet_git.setup.found.python import python_checks

_RUNNABLE = re.compile(
    r"test[^/]*\.(py|sh)|.+[_-]test\.(py|go|rb|sh|exs|[cm]?[jt]sx?)|.+\.(test|spec)\.[cm]?[jt]sx?"
    r"|.+_spec\.rb|.+Tests?\.(java|kt|cs|php)|.+\.bats"
)
_FOLDERS = frozenset(("test", "tests", "__tests__", "spec", "testdata", "__snapshots__"))
_NO_TESTS = ("conftest.py", "__init__.py")
_SCRIPT = re.compile(r".+\.[cm]?[jt]sx?")
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements-dev.txt")

Read = Callable[[str], str | None]
"""Maps a path to its text, or to None if there is no such file."""


class TestCommand(NamedTuple):
    run: str
    setup: str | None = None


def _rust_checks(files: ProjectFiles) -> Found:
    if not files.has(r"Cargo\.toml"):
        return Found()
    checks = {"format": "cargo fmt --check"} if files.has(r"\.?rustfmt\.toml") else {}
    checks["tests"] = "cargo test"
    if "workspace" in files.document("Cargo.toml", tomllib.loads):
        checks["tests"] += " --workspace"
    return Found(checks, caches=["target"], stands_alone=bool(files.has(r"Cargo\.lock")))


def _go_checks(files: ProjectFiles) -> Found:
    if not files.has(r"go\.mod"):
        return Found()
    # Without -v, it does not report a skipped test.
    return Found({"lint": "go vet ./...", "tests": "go test -v ./..."}, stands_alone=True)


def _make_checks(files: ProjectFiles) -> Found:
    text = "".join(map(files.text, files.has("(GNUm|M|m)akefile")))
    rules = re.findall(r"^([\w -]+?) *::?(?![:=])", text, re.MULTILINE)
    targets = {target for rule in rules for target in rule.split()}
    checks = {}
    for id, names in (("lint", ["lint"]), ("tests", ["test", "tests", "check"])):
        if name := first_of(names, targets):
            checks[id] = f"make {name}"
    return Found(checks)


def _named(paths: Sequence[str], suffix: str = "") -> list[str]:
    """Return the paths that are named as tests, and that end so."""
    named = [path for path in paths if _RUNNABLE.fullmatch(posixpath.basename(path))]
    return [path for path in named if path.endswith(suffix)]


def _scripts(files: Sequence[str], read: Read) -> TestCommand | None:
    lines = []
    for path in files:
        if path.endswith(".py"):
            lines.append(_python_line([path], read))
        else:
            first_line = (read(path) or "").partition("\n")[0]
            lines.append(shlex.join(["bash" if "bash" in first_line else "sh", path]))
    return TestCommand(" && ".join(lines)) if lines else None


def _run_shell(tests: Sequence[str], read: Read) -> TestCommand | None:
    return _scripts(_named(tests, ".sh"), read)


def _run_with(runner: str, suffix: str, tests: Sequence[str], read: Read) -> TestCommand | None:
    files = _named(tests, suffix)
    return TestCommand(f"{runner} {shlex.join(files)}") if files else None


def _run_go(tests: Sequence[str], read: Read) -> TestCommand | None:
    packages = sorted({f"./{posixpath.dirname(path)}" for path in _named(tests, ".go")})
    return TestCommand(shlex.join(["go", "test", *packages])) if packages else None


def _run_python(tests: Sequence[str], read: Read) -> TestCommand | None:
    files = _named(tests, ".py")
    return TestCommand(_python_line(files, read)) if files else None


def _python_line(files: Sequence[str], read: Read) -> str:
    settings = "".join(read(name) or "" for name in _PYTHON_SETTINGS)
    texts = [read(path) or "" for path in files]
    # Ahead of any installed copy, which may be the user's own checkout with the fix in it.
    python = "PYTHONPATH=src:. python3"
    wants_pytest = "pytest" in settings + "".join(texts) or read("pytest.ini") is not None
    if not wants_pytest and all("unittest" in text for text in texts):
        return f"{python} -m unittest {shlex.join(files)}"
    if not wants_pytest and not any(re.search(r"(?m)^\s*(async )?def test", t) for t in texts):
        return " && ".join(f"{python} {shlex.quote(path)}" for path in files)
    return f"{python} -m pytest -q {shlex.join(files)}"


def _run_node(tests: Sequence[str], read: Read) -> TestCommand | None:
    scripts = [path for path in tests if _SCRIPT.fullmatch(path)]
    if not scripts or _named(tests, ".go"):  # Beside Go's tests, a script is only their data.
        return None
    files = _named(scripts) or scripts
    try:
        package = json.loads(read("package.json") or "{}")
        script = package.get("scripts", {}).get("test")
    except (ValueError, AttributeError):
        package, script = {}, None
    installs = (line for lock, line in NODE_LOCKS.items() if read(lock) is not None)
    install = next(installs, "npm install")
    setup = install if package.get("dependencies") or package.get("devDependencies") else None
    if not isinstance(script, str) or script.startswith("node --test"):
        return TestCommand(shlex.join(["node", "--test", *files]), setup)
    takes_files = re.fullmatch(r"(jest|vitest|mocha|ava)( run)?( -\S+)*", script)
    return TestCommand(f"npm test -- {shlex.join(files)}" if takes_files else "npm test", setup)


class _Toolchain(NamedTuple):
    propose: Callable[[ProjectFiles], Found] | None = None
    run_files: Callable[[Sequence[str], Read], TestCommand | None] | None = None
    """Returns what runs its own among some test files, or None if it has none there."""
    suite: str = ""
    """What runs all tests, in a project that has the file `marker` with `marker_text` in it."""
    marker: str = ""
    marker_text: str = ""


TOOLCHAINS = {
    "python": _Toolchain(python_checks, _run_python),
    "node": _Toolchain(node_checks, _run_node),
    "rust": _Toolchain(_rust_checks, suite="cargo test", marker="Cargo.toml"),
    "go": _Toolchain(_go_checks, _run_go, suite="go test ./...", marker="go.mod"),
    "ruby": _Toolchain(run_files=partial(_run_with, "bundle exec rspec", "_spec.rb")),
    "bats": _Toolchain(run_files=partial(_run_with, "bats", ".bats")),
    "elixir": _Toolchain(run_files=partial(_run_with, "mix test", ".exs")),
    "shell": _Toolchain(run_files=_run_shell),
    "maven": _Toolchain(suite="mvn -q test", marker="pom.xml"),
    "gradle": _Toolchain(suite="./gradlew test", marker="gradlew"),
    "make": _Toolchain(
        _make_checks, suite="make test", marker="Makefile", marker_text=r"^test\s*:"
    ),
}


def is_test_file(path: str) -> bool:
    """Return whether a file is a test, or is there for one."""
    *folders, name = path.split("/")
    return bool(_RUNNABLE.fullmatch(name) or name == "conftest.py" or _FOLDERS & set(folders))


def test_command(tests: Sequence[str], read: Read) -> TestCommand | None:
    """Return what runs these test files, or else the whole suite; None if that is unknown."""
    tests = [f"./{path}" if path.startswith("-") else path for path in tests]
    for toolchain in TOOLCHAINS.values():
        if toolchain.run_files and (command := toolchain.run_files(tests, read)):
            return command
    for toolchain in TOOLCHAINS.values():
        text = read(toolchain.marker) if toolchain.marker else None
        if text is not None and re.search(toolchain.marker_text, text, re.MULTILINE):
            return TestCommand(toolchain.suite)
    # Scripts of any name, in a folder of tests.
    others = [path for path in tests if posixpath.basename(path) not in _NO_TESTS]
    return _scripts([path for path in others if path.endswith((".py", ".sh"))], read)
