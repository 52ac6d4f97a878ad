"""A warm `verify` after each new commit, beside the same commands typed in the work tree."""

import itertools
import json
import os
from pathlib import Path

import yaml

from benchmarks.timing import Seconds, medians, show, timed
from tests.support.repos import CONFIG, Repo

# With few rounds, the machine's noise is as large as what `verify` adds.
ROUNDS, FUNCTIONS = 41, 10
VARIABLES = 40  # As in a usual shell. Each edit is searched for their names.

PYPROJECT = """\
[build-system]
requires = ["hatchling", "hatch-vcs"]
build-backend = "hatchling.build"
[project]
name = "app"
dynamic = ["version"]
dependencies = ["numpy"]
[tool.hatch.version]
source = "vcs"
[tool.ruff.lint]
select = ["F"]
[tool.mypy]
strict = true
"""
PACKAGE = {
    "name": "app",
    "type": "module",
    "scripts": {"lint": "eslint src", "build": "tsc", "test": "vitest run"},
    "devDependencies": {"eslint": "9", "typescript": "5", "typescript-eslint": "8", "vitest": "3"},
}
TSCONFIG = {
    "compilerOptions": {"outDir": "dist", "strict": True, "skipLibCheck": True},
    "include": ["src"],
}


def python_project(repo: Repo, modules: int) -> str:
    repo.write("pyproject.toml", PYPROJECT)
    repo.write(".gitignore", ".venv/\n__pycache__/\n")
    repo.write("src/app/__init__.py", "")
    for m in range(modules):
        code, tests = "import numpy\n", f"import pytest\nfrom app import m{m}\n"
        for f in range(FUNCTIONS):
            code += f"def f{f}(x: int) -> int:\n    return int(numpy.add(x, {f}))\n"
            tests += '@pytest.mark.parametrize("x", range(5))\n'
            tests += f"def test_{f}(x):\n    assert m{m}.f{f}(x) == x + {f}\n"
        repo.write(f"src/app/m{m}.py", code)
        repo.write(f"tests/test_m{m}.py", tests)
    return "src/app/m0.py"


def node_project(repo: Repo, modules: int) -> str:
    repo.write("package.json", json.dumps(PACKAGE))
    repo.write("tsconfig.json", json.dumps(TSCONFIG))
    repo.write(".gitignore", "node_modules/\ndist/\n")
    repo.write(
        "eslint.config.js", "import ts from 'typescript-eslint'; export default ts.configs.strict"
    )
    for m in range(modules):
        code, tests = (
            "",
            f"import {{test, expect}} from 'vitest'\nimport * as m from '../src/m{m}'\n",
        )
        for f in range(FUNCTIONS):
            code += f"export const f{f} = (x: number): number => x + {f}\n"
            tests += f"test('f{f}', () => expect(m.f{f}(1)).toBe({f + 1}))\n"
        repo.write(f"src/m{m}.ts", code)
        repo.write(f"test/m{m}.test.ts", tests)
    repo.run("npm", "install", "--package-lock-only")
    return "src/m0.ts"


def compare(repo: Repo, edited: str) -> None:
    repo.commit()
    repo.git("tag", "v1.0")
    repo.add_remote()
    os.environ.update({f"SETTING_{number}": "1" for number in range(VARIABLES)})
    repo.comet("init")
    repo.comet("init", "--env", "-", stdin="none\n")
    repo.commit()
    repo.push("--no-verify", "origin", "main")
    loop = yaml.safe_load((repo.path / CONFIG).read_text())["loop"]
    setup = timed(repo.path, "sh", "-c", loop["setup"]["run"])
    first = timed(repo.path, "git", "comet", "verify")
    commands, serials = [check["run"] for check in loop["checks"]], itertools.count()

    def by_hand() -> Seconds:
        with (repo.path / edited).open("a") as file:
            file.write(f"{'#' if edited.endswith('.py') else '//'} {next(serials)}\n")
        repo.commit()
        each = [timed(repo.path, "sh", "-c", command) for command in commands]
        return Seconds(*map(sum, zip(*each, strict=True)))

    def verify() -> Seconds:
        return timed(repo.path, "git", "comet", "verify")

    files = len(repo.git("ls-files", "--others").splitlines())
    print(f"{repo.path.name}: {commands}; {files} files installed", flush=True)
    contenders = {"by hand": by_hand, "verify": verify, "verify, reused": verify}
    seconds = medians(contenders, ROUNDS)
    show({**seconds, "the setup by hand": setup, "the first verify": first}, "by hand")


def main(folder: Path) -> None:
    for make, modules in ((python_project, 150), (python_project, 30), (node_project, 30)):
        repo = Repo.create(folder / f"{make.__name__}-{modules}")
        compare(repo, make(repo, modules))
