"""What is checked is the commit: not the work tree, and nothing that an earlier run left."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.loops import commit_text, runs_of, with_checks

pytestmark = pytest.mark.slow

RAN, REUSED, FAILED = ("passed", False), ("passed", True), ("failed", False)
IMPORTS = "-c 'import app; assert app.X == 1'"


@pytest.fixture
def repo(empty_repo):
    empty_repo.write(".gitignore", "dist/\n.venv/\n__pycache__/\n")
    empty_repo.write("lock", "1")
    empty_repo.write("src/app.txt", "good\n")
    return empty_repo


def setups(repo, *arguments, **options):
    return repo.comet("verify", *arguments, **options).stderr.count("running the setup")


def install(repo, venv, how):
    """Leaves in a virtual environment what each kind of installer does."""
    repo.run(sys.executable, "-m", "venv", "--without-pip", venv)
    (site,) = venv.glob("lib/*/site-packages")
    src = repo.path / "src"
    if how == "pth":
        (site / "_app.pth").write_text(f"{src}\n")
    elif how == "finder":
        (site / "__editable___app_finder.py").write_text(f"import sys; sys.path += ['{src}']")
        (site / "__editable__.app.pth").write_text("import __editable___app_finder")
    elif how == "link":
        (site / "app").symlink_to(src / "app")
    else:
        repo.write(site / "app/__init__.py", "X = 1\n")
        repo.write(site / "app-1.dist-info/RECORD", "app/__init__.py,,\n")
        origin = {"url": repo.path.as_uri(), "dir_info": {}}
        if how == "copy":
            repo.write(site / "app-1.dist-info/direct_url.json", json.dumps(origin))
    (site / "runner.py").write_text("import app; assert app.X == 1")
    repo.write(venv / "bin/run-tests", f"#!{venv}/bin/python\nimport runner\n").chmod(0o755)
    repo.env["PATH"] = f"{venv}/bin:{os.environ['PATH']}"


@pytest.mark.parametrize(
    ("how", "place", "run"),
    [
        ("pth", "../env", "run-tests"),
        ("pth", ".venv", f"python -I {IMPORTS}"),
        ("finder", "../env", "{venv}/bin/run-tests"),
        ("link", "../env", "sh -c run-tests"),
        ("copy", ".venv", "run-tests"),
        ("release", "../env", "run-tests"),
    ],
)
def test_an_environment_that_holds_the_project_gives_the_commits_code(repo, how, place, run):
    venv = (repo.path / place).resolve()
    repo.write("pyproject.toml", "[project]\nname = 'App'\n")
    repo.write("src/app/__init__.py", "X = 1\n")
    install(repo, venv, how)
    with_checks(repo, run.format(venv=venv))
    assert runs_of(repo) == [RAN]
    commit_text(repo, "src/app/__init__.py", "X = 2\n")
    repo.write("src/app/__init__.py", "X = 1\n")
    assert runs_of(repo, code=1) == [FAILED]
    repo.git("rm", "-rq", "--cached", "src/app")
    repo.git("commit", "-qm", "Forget the package")
    assert runs_of(repo, code=1) == [FAILED]


@pytest.mark.parametrize("way", ["PATH", "PYTHONPATH", "command"])
def test_paths_into_the_work_tree_lead_to_the_checkout(repo, way):
    repo.write("bin/tool", "#!/bin/sh\nexit 1\n").chmod(0o755)
    repo.write("bin/tool.py", "exit(1)")
    repo.env[way] = f"{repo.path}/bin:{os.environ.get(way, '')}"
    run = {"PATH": "tool", "PYTHONPATH": "python -m tool", "command": f"{repo.path}/bin/tool"}
    with_checks(repo, run[way], env=["PYTHONPATH"])
    repo.write("bin/tool", "#!/bin/sh\n")
    repo.write("bin/tool.py", "")
    assert runs_of(repo, code=1) == [FAILED]


@pytest.mark.parametrize("way", ["script", "program", "link", "history"])
def test_no_way_into_the_work_tree_passes_a_check(repo, tmp_path, way):
    tool = repo.path / "tool"
    repo.write("check.sh", f"sh {tool}")
    (repo.path / "link").symlink_to(tool)
    (tmp_path / "tool").symlink_to(tool)
    repo.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    blob = repo.git("hash-object", "-w", "--stdin", stdin="Never committed.")
    run = {"script": "sh check.sh", "program": "tool", "link": "sh link"}
    with_checks(repo, run.get(way, f"git cat-file -p {blob}"))
    repo.write("tool", "#!/bin/sh\n").chmod(0o755)
    said = repo.comet("verify", code=1).text
    assert way in ("link", "history") or "tool is in the repository, which it hides" in said


def test_a_program_that_is_an_installed_copy_of_the_project_earns_no_record(repo, tmp_path):
    install(repo, tmp_path / "pipx", "copy")
    (tmp_path / "run-tests").symlink_to(tmp_path / "pipx/bin/run-tests")
    repo.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    with_checks(repo, "run-tests")
    assert "is an installed copy of this project" in repo.comet("verify", code=3).text
    assert not repo.git("for-each-ref", "refs/comet")


def test_a_check_that_met_a_closed_path_says_so_and_is_forgiven_once_it_is_open(repo):
    data = repo.write(Path.home() / "data", "")
    check, gate = f"cat {data} || {{ seq 2000; exit 1; }}", {"require_checks": True}
    with_checks(repo, check, gate=gate)
    assert "it hides ~/data. List that in sandbox.read" in repo.comet("verify", code=1).text
    with_checks(repo, check, gate=gate, sandbox={"kind": "local", "read": ["~/data"]})
    assert "failing" not in repo.comet("gate", code=1).text
    assert "failure" not in repo.comet("verify").text
    with_checks(repo, "true", gate=gate, sandbox={"kind": "local", "confine": False})
    repo.comet("verify")
    assert "it ran unconfined" in repo.comet("gate").text


def test_someone_elses_commit_gets_no_path_or_variable_that_we_did_not_give(repo):
    repo.env["KEY"] = str(repo.write(Path.home() / "key", ""))
    with_checks(repo, "true")
    checks = [{"run": f"cat {Path.home()}/key"}, {"run": 'test -n "$KEY"'}]
    theirs = with_checks(repo, *checks, env=["KEY"], sandbox={"kind": "local", "confine": False})
    repo.git("reset", "-q", "--hard", "HEAD^")
    assert runs_of(repo, "--rev", theirs, code=1) == [FAILED, FAILED]


@pytest.mark.parametrize(
    "build",
    [
        "cp src/app.txt dist/",
        "ln src/app.txt dist/",
        "mv src/app.txt dist/",
        "git show HEAD:src/app.txt > dist/app.txt",
        "git show :src/app.txt > dist/app.txt",
    ],
)
def test_a_setup_that_builds_runs_again_when_what_it_read_changes(repo, build):
    check = {"run": "grep -qx good dist/app.txt", "inputs": ["lock"]}
    with_checks(repo, check, setup={"run": f"mkdir dist && {build}", "inputs": ["lock"]})
    assert runs_of(repo) == [RAN]
    commit_text(repo, "src/app.txt", "evil\n")
    assert runs_of(repo, code=1) == [FAILED]


def test_a_new_file_in_a_folder_that_the_setup_listed_counts_and_no_other_does(repo):
    setup = {"run": "mkdir dist && cat src/* > dist/all", "inputs": ["lock"]}
    with_checks(repo, "! grep bad dist/all", setup=setup)
    assert setups(repo) == 1
    commit_text(repo, "docs/new.txt", "bad")
    assert (setups(repo), setups(repo, "--fresh")) == (0, 1)
    commit_text(repo, "src/new.txt", "bad")
    assert "again: it read src/, which changed" in repo.comet("verify", code=1).stderr


@pytest.mark.parametrize("path", ["flag", "src/flag", ".npmrc"])
def test_a_new_file_that_the_setup_had_looked_for_counts(repo, path):
    repo.write("setup.sh", "if test -e ./src/flag -o -e .npmrc; then touch broken; fi")
    setup = {"run": "sh setup.sh; test ! -e flag || touch broken", "inputs": ["lock"]}
    with_checks(repo, {"run": "test ! -e broken", "inputs": ["lock"]}, setup=setup)
    assert runs_of(repo) == [RAN]
    commit_text(repo, path, "")
    assert runs_of(repo, code=1) == [FAILED]


def test_a_version_from_git_follows_the_commit_or_on_request_only_the_tags(repo):
    setup = {"run": "git describe --tags --dirty > version", "inputs": ["lock"]}
    with_checks(repo, 'test "$(cat version)" = "$(git describe --tags)"', setup=setup)
    repo.git("tag", "v1")
    assert setups(repo) == 1
    repo.commit()
    assert setups(repo) == 1
    with_checks(repo, "grep v1- version", setup={**setup, "history": "tags"})
    assert setups(repo) == 1
    commit_text(repo, "src/app.txt", "more")
    assert setups(repo) == 0
    repo.git("tag", "-a", "-m", "Two", "v2")
    assert setups(repo, code=1) == 1


def test_a_failed_setup_shows_its_end_and_names_its_log(repo):
    with_checks(
        repo, "true", setup={"run": "echo the cause; seq 2000 >&2; sleep 0.2; echo end; exit 1"}
    )
    said = repo.comet("verify", code=3).text
    assert "2000\nend\n" in said
    assert "the cause" in Path(said.partition("full log: ")[2].split()[0]).read_text()


def test_each_check_starts_from_the_commit_and_the_setup_whatever_the_last_one_did(repo):
    clean = 'grep -x 1 dist/a dist/in/b lock && test -x dist/a && test -z "$(git status -s)"'
    clean += " && ! test -e dist/new"
    mess = "echo 2 | tee dist/a dist/new lock new; chmod -x dist/a; rm -r dist/in src .git"
    checks = [{"id": f"c{n}", "run": f"{clean} && {{ {mess}; }} # {n}"} for n in range(2)]
    make = "mkdir -p dist/in; echo 1 | tee dist/a dist/in/b; chmod +x dist/a"
    with_checks(repo, *checks, setup={"run": make, "inputs": ["lock"]})
    assert setups(repo) == 1
    commit_text(repo, "dist.txt", "")
    assert setups(repo) == 0


def test_caches_outlive_a_run_and_stale_bytecode_does_not_count(repo):
    repo.write("app.py", "X = 1\n")
    run = f"python {IMPORTS} && mkdir -p out/cache && echo >> out/cache/n && ! test -e out/x"
    checks = [{"run": f"{run} && touch out/x"}, {"run": "test $(wc -l < out/cache/n) = 1"}]
    with_checks(repo, *checks, caches=["out/cache"])
    assert runs_of(repo) == runs_of(repo, "--fresh") == [RAN, RAN]
    commit_text(repo, "other", "")
    assert runs_of(repo, code=1) == [RAN, FAILED]
    commit_text(repo, "app.py", "X = 2\n")
    assert runs_of(repo, code=1)[0] == FAILED


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_checks_that_ask_git_get_the_answers_of_a_clean_checkout(tmp_path, repo, object_format):
    repo = type(repo).create(tmp_path / "other", f"--object-format={object_format}")
    commit_text(repo, "bad.py", "def (")
    repo.git("tag", "-a", "-m", "One", "v1")
    repo.write("gen.txt", "old\n")
    commands = [
        "git ls-files '*.py' | xargs -r -n1 python3 -m py_compile",
        'echo new > gen.txt && test -z "$(git status --porcelain)"',
        "git diff-files --exit-code && git describe | grep ^v1-1- && git fsck",
    ]
    with_checks(repo, *({"run": each} for each in commands))
    assert runs_of(repo, code=1) == [FAILED, FAILED, RAN]
    repo.commit()
    assert runs_of(repo, code=1)[2] == FAILED


def test_no_git_command_of_a_check_alters_the_repository(repo):
    repo.add_remote()
    commands = "tag x; branch y; config a.b c; commit --allow-empty -m z; push origin HEAD; "
    commands += "update-ref -d HEAD; reflog expire --expire=now --all; gc --prune=now"
    run = "; ".join(f"git {each}" for each in commands.split("; "))
    with_checks(repo, f"set +e; {run}; rm -rf .git/objects/*")

    def state():
        files = (each for each in (repo.path / ".git").rglob("*") if each.is_file())
        return {each: each.read_bytes() for each in files}

    before = state()
    repo.comet("verify")
    assert before.items() <= state().items()
    refs = repo.git("for-each-ref", "--format=%(refname)").split()
    assert [ref for ref in refs if not ref.startswith("refs/comet/")] == ["refs/heads/main"]


@pytest.mark.parametrize("slip", ["scr/**", "src/**/*.{txt,js}"])
def test_a_pattern_that_names_no_file_is_named_and_keeps_no_pass(repo, slip):
    with_checks(repo, {"run": "grep -qx good src/app.txt", "inputs": [slip, "lock"]})
    assert f"{slip!r} in the inputs" in repo.comet("verify").text
    assert f"{slip!r} in the inputs" in repo.comet("doctor", code=None).text
    assert runs_of(repo) == [RAN]
    commit_text(repo, "src/app.txt", "bad")
    assert runs_of(repo, code=1) == [FAILED]


def test_what_a_link_among_the_inputs_leads_to_is_an_input(repo):
    (repo.path / "link").symlink_to("src")
    with_checks(repo, {"run": "grep -qx good link/app.txt", "inputs": ["link"]})
    assert runs_of(repo) == [RAN]
    commit_text(repo, "src/app.txt", "bad")
    assert runs_of(repo, code=1) == [FAILED]


def test_checks_run_side_by_side_and_a_failure_shows_before_the_rest_end(repo, tmp_path):
    wait = "touch {0}/{1}; until test -e {0}/{2}; do sleep 0.05; done"
    first = {"id": "first", "run": wait.format(tmp_path, "a", "b") + "; echo the end; exit 1"}
    seen = f"; until grep -q 'the end' {tmp_path}/said; do sleep 0.05; done"
    second = {"id": "second", "run": wait.format(tmp_path, "b", "a") + seen}
    with_checks(repo, *({**each, "timeout": 60} for each in (first, second)), jobs=2)
    done = repo.run("sh", "-c", f"git comet verify --json 2> {tmp_path}/said", code=1)
    assert [run["outcome"] for run in done.json["verification"]["checks"]] == ["failed", "passed"]


@pytest.mark.docker
def test_a_container_gets_the_history_too(repo, docker_engine):
    repo.commit()
    repo.git("tag", "v1")
    setup = {"run": "mkdir dist && cp src/app.txt dist", "inputs": ["lock"]}
    check = 'git fsck && git describe --tags && test -z "$(git status -s)" && grep good dist/*'
    with_checks(repo, check, setup=setup, sandbox=docker_engine.sandbox)
    assert setups(repo) == 1
    commit_text(repo, "lock.txt", "")
    assert runs_of(repo) == [RAN]
    commit_text(repo, "src/app.txt", "bad")
    assert runs_of(repo, code=1) == [FAILED]
