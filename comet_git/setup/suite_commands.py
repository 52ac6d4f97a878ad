"""Which of a commit's files are tests, and how the project runs them. Pure."""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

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


def is_test_file(path: str) -> bool:
    """Return whether a file is a test, or is there for one."""
    *folders, name = path.split("/")
    return bool(_RUNNABLE.fullmatch(name) or name == "conftest.py" or _FOLDERS & set(folders))


def test_command(tests: Sequence[str], read: Read) -> TestCommand | None:
    """Return what runs these test files, or else the whole suite; None if that is unknown."""
    own = [path for path in tests if _RUNNABLE.fullmatch(posixpath.basename(path))]

    def ending(*suffixes: str) -> list[str]:
        return [_as_argument(path) for path in own if path.endswith(suffixes)]

    if files := ending(".py"):
        return TestCommand(_python(files, read))
    if files := ending(".go"):
        packages = sorted({f"./{posixpath.dirname(path)}" for path in files})
        return TestCommand(shlex.join(["go", "test", *packages]))
    if scripts := [_as_argument(path) for path in tests if _SCRIPT.fullmatch(path)]:
        return _node([path for path in own if path in scripts] or scripts, read)
    for suffix, runner in (
        ("_spec.rb", "bundle exec rspec"),
        (".bats", "bats"),
        (".exs", "mix test"),
    ):
        if files := ending(suffix):
            return TestCommand(f"{runner} {shlex.join(files)}")
    if files := ending(".sh"):
        return _scripts(files, read)
    if suite := _whole_suite(read):
        return suite
    # Scripts of any name, in a folder of tests.
    others = [path for path in tests if posixpath.basename(path) not in _NO_TESTS]
    return _scripts([_as_argument(path) for path in others if path.endswith((".py", ".sh"))], read)


def _scripts(files: Sequence[str], read: Read) -> TestCommand | None:
    def line(path: str) -> str:
        if path.endswith(".py"):
            return _python([path], read)
        return shlex.join(
            ["bash" if "bash" in (read(path) or "").partition("\n")[0] else "sh", path]
        )

    return TestCommand(" && ".join(map(line, files))) if files else None


def _as_argument(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _python(files: Sequence[str], read: Read) -> str:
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


def _node(files: Sequence[str], read: Read) -> TestCommand:
    try:
        package = json.loads(read("package.json") or "{}")
        script = package.get("scripts", {}).get("test")
    except (ValueError, AttributeError):
        package, script = {}, None
    locks = {
        "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
        "yarn.lock": "yarn install --frozen-lockfile",
        "package-lock.json": "npm ci",
    }
    install = next((line for lock, line in locks.items() if read(lock) is not None), "npm install")
    setup = install if package.get("dependencies") or package.get("devDependencies") else None
    if not isinstance(script, str) or script.startswith("node --test"):
        return TestCommand(shlex.join(["node", "--test", *files]), setup)
    takes_files = re.fullmatch(r"(jest|vitest|mocha|ava)( run)?( -\S+)*", script)
    return TestCommand(f"npm test -- {shlex.join(files)}" if takes_files else "npm test", setup)


def _whole_suite(read: Read) -> TestCommand | None:
    markers = {"Cargo.toml": "cargo test", "go.mod": "go test ./...", "pom.xml": "mvn -q test"}
    markers["gradlew"] = "./gradlew test"
    if re.search(r"(?m)^test\s*:", read("Makefile") or ""):
        markers["Makefile"] = "make test"
    found = (TestCommand(run) for name, run in markers.items() if read(name) is not None)
    return next(found, None)
